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
	handles []*handle
	// unique numbers epochs and seats. Like randomness, it survives a restore.
	unique int
	// crashed is set if the server has restarted without its last writes, at crashedAt.
	crashed   bool
	crashedAt time.Duration
}

type groupData struct {
	record  *format.Record
	epoch   string
	version int64
	written time.Duration
	marker  *owner
	seats   []seat
	history map[string]format.HistoryEntry
	values  map[valueKey][]byte
}

// owner is one session of one client.
type owner struct {
	client  *Client
	session uint64
}

type seat struct {
	key    string
	member format.Member
	owner  owner
	taker  *handle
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
		s.groups[group] = &groupData{history: make(map[string]format.HistoryEntry), values: make(map[valueKey][]byte)}
	}
	return s.groups[group]
}

func (s *Server) tell(group string, tell func(*store.Watcher)) {
	for _, h := range s.handles {
		if h.name == group && h.client.down == nil {
			tell(&h.watcher)
		}
	}
}

// markerKey lets a Watcher treat the marker as one more seat.
const markerKey = "marker"

func (s *Server) removeMarker(group string) {
	if data := s.groups[group]; data != nil && data.marker != nil {
		data.marker = nil
		s.tell(group, func(w *store.Watcher) { w.SeatChanged(markerKey) })
	}
}

func (s *Server) removeSeats(group string, doomed func(seat) bool) {
	if data := s.groups[group]; data != nil {
		data.seats = slices.DeleteFunc(data.seats, func(candidate seat) bool {
			if !doomed(candidate) {
				return false
			}
			s.tell(group, func(w *store.Watcher) { w.SeatChanged(candidate.key) })
			return true
		})
	}
}

func (s *Server) endSession(ended owner) {
	for _, group := range slices.Sorted(maps.Keys(s.groups)) {
		s.removeSeats(group, func(candidate seat) bool { return candidate.owner == ended })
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

// DeleteSeats removes the seats of the members with an ID.
func (s *Server) DeleteSeats(group, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removeSeats(group, func(candidate seat) bool { return candidate.member.ID == id })
}

// DeleteRecord removes the record and leaves the rest of the group.
func (s *Server) DeleteRecord(group string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if data := s.groups[group]; data != nil {
		data.record, data.epoch, data.version = nil, "", 0
		s.tell(group, (*store.Watcher).RecordChanged)
	}
}

// DeleteGroup removes every trace of a group.
func (s *Server) DeleteGroup(group string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removeSeats(group, func(seat) bool { return true })
	s.removeMarker(group)
	delete(s.groups, group)
	s.tell(group, (*store.Watcher).RecordChanged)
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
		copied.seats, copied.history, copied.values = slices.Clone(data.seats), maps.Clone(data.history), maps.Clone(data.values)
		backup[name] = copied
	}
	return backup
}

// Restore replaces the data, and drops the seats of sessions that have ended.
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
		data.seats = slices.DeleteFunc(slices.Clone(data.seats), func(candidate seat) bool {
			return candidate.owner != candidate.owner.client.owner()
		})
		data.history, data.values = maps.Clone(data.history), maps.Clone(data.values)
		s.groups[name] = &data
	}
}
