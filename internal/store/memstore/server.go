// Package memstore is a store in memory that can be broken on purpose. It is
// deterministic, so the simulator and users' tests share it.
package memstore

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// Server holds the data that its clients share.
type Server struct {
	now func() time.Duration

	mu      sync.Mutex
	groups  map[string]*groupData
	clients []*Client
	// unique numbers versions and registrations. Like randomness, it survives a restore.
	unique int
	// crashed is set if the server has restarted without its last writes, at crashedAt.
	crashed   bool
	crashedAt time.Duration
}

type groupData struct {
	record  store.Blob
	version string
	written time.Duration
	marker  *owner
	members []registration
	entries map[entryName][]byte
}

type entryName struct{ folder, name string }

// owner is one session of one client.
type owner struct {
	client  *Client
	session uint64
}

type registration struct {
	format.Registration
	member format.Member
	owner  owner
}

// NewServer returns an empty store whose clock is now.
func NewServer(now func() time.Duration) *Server {
	return &Server{now: now, groups: make(map[string]*groupData)}
}

func (s *Server) nextUnique() string {
	s.unique++
	return strconv.Itoa(s.unique)
}

// data returns a group's data, made anew if it has none.
func (s *Server) data(group string) *groupData {
	if s.groups[group] == nil {
		s.groups[group] = &groupData{entries: make(map[entryName][]byte)}
	}
	return s.groups[group]
}

func (s *Server) notify(group string, n store.Notification) {
	for _, c := range s.clients {
		if c.down == nil {
			c.watches.Notify(group, n)
		}
	}
}

func (s *Server) removeMarker(group string) {
	if data := s.groups[group]; data != nil && data.marker != nil {
		data.marker = nil
		s.notify(group, store.Notification{Change: format.MembersChanged, Process: store.Marker.Process})
	}
}

func (s *Server) unregister(group string, doomed func(registration) bool) {
	if data := s.groups[group]; data != nil {
		data.members = slices.DeleteFunc(data.members, func(r registration) bool {
			if !doomed(r) {
				return false
			}
			s.notify(group, store.Notification{Change: format.MembersChanged, Process: r.Process})
			return true
		})
	}
}

func (s *Server) endSession(ended owner) {
	for _, group := range slices.Sorted(maps.Keys(s.groups)) {
		s.unregister(group, func(r registration) bool { return r.owner == ended })
		if marker := s.groups[group].marker; marker != nil && *marker == ended {
			s.removeMarker(group)
		}
	}
}

// DeleteMarker asks the holder to step down, as an operator would.
func (s *Server) DeleteMarker(group string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removeMarker(group)
}

// DeleteMembers removes the registrations of the members with an ID.
func (s *Server) DeleteMembers(group, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unregister(group, func(r registration) bool { return r.member.ID == id })
}

// DeleteRecord removes the record and leaves the rest of the group.
func (s *Server) DeleteRecord(group string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if data := s.groups[group]; data != nil {
		data.record, data.version = nil, ""
		s.notify(group, store.Notification{Change: format.RecordChanged})
	}
}

// DeleteGroup removes every trace of a group.
func (s *Server) DeleteGroup(group string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deleteGroup(group)
}

func (s *Server) deleteGroup(group string) {
	s.unregister(group, func(registration) bool { return true })
	s.removeMarker(group)
	delete(s.groups, group)
	s.notify(group, store.Notification{Change: format.RecordChanged})
}

// Backup is a copy of a server's data. Its zero value is an empty store.
type Backup map[string]groupData

// Backup copies the data.
func (s *Server) Backup() Backup {
	s.mu.Lock()
	defer s.mu.Unlock()
	backup := make(Backup)
	for name, data := range s.groups {
		copied := *data
		copied.members, copied.entries = slices.Clone(data.members), maps.Clone(data.entries)
		backup[name] = copied
	}
	return backup
}

// Restore replaces the data, and drops the registrations of sessions that have ended.
// The caller must break every client's connection, as a real restore would.
func (s *Server) Restore(backup Backup) { s.restart(backup, false) }

// Crash is Restore for a server that says that it may have lost writes, as one
// does that has restarted without syncing them, or been promoted.
func (s *Server) Crash(backup Backup) { s.restart(backup, true) }

func (s *Server) recovery() format.Recovery {
	if !s.crashed {
		return format.Recovery{}
	}
	return format.Recovery{Lossy: true, Ago: s.now() - s.crashedAt}
}

func (s *Server) restart(backup Backup, crashed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.crashed, s.crashedAt = crashed, s.now()
	clear(s.groups)
	for name, data := range backup {
		data.members = slices.DeleteFunc(slices.Clone(data.members), func(r registration) bool {
			return r.owner != r.owner.client.owner()
		})
		data.entries = maps.Clone(data.entries)
		s.groups[name] = &data
	}
}
