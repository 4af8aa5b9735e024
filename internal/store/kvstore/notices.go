package kvstore

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"time"
)

const (
	// pollInterval is for a server that cannot notify. It is what a takeover may come late by.
	pollInterval = 25 * time.Millisecond
	// Every watch fires this often, for notices that were lost, and deaths, which have none.
	minRecheck, maxRecheck = time.Second, 5 * time.Second
)

// The kinds of notice.
const (
	ofRecord = "record"
	ofPolicy = "policy"
	ofSeats  = "seats"
)

// notice tells of a change. One of seats names no process if it may concern any.
type notice struct{ group, kind, process string }

// markKey names the entry that stands for the notice where that is polled.
func (n notice) markKey() string { return n.group + ":" + n.kind }

// announce makes a write that others may be watching for.
func (l *link) announce(ctx context.Context, write Write, n notice) (bool, error) {
	if _, listens := l.Conn.(Listener); listens {
		write.Notice = n.markKey() + ":" + n.process
	} else if n.kind != ofRecord {
		write.Edits = append(write.Edits, Edit{Bucket: marks, Key: n.markKey(), Data: mark()})
	}
	return l.Write(ctx, write)
}

func (s *Store) deliver(n notice) {
	for _, g := range s.handlesOf(n.group) {
		switch {
		case n.kind == ofSeats && n.process != "":
			g.watcher.SeatChanged(n.process)
		case n.kind == ofSeats:
			g.watcher.AnySeatChanged()
		case n.kind == ofPolicy:
			g.watcher.PolicyChanged()
			fallthrough
		default:
			g.watcher.RecordChanged()
		}
	}
}

func (s *Store) fireAll() {
	s.deliver(notice{kind: ofPolicy})
	s.deliver(notice{kind: ofSeats})
}

// watch starts the notices on first use.
func (s *Store) watch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watching {
		return
	}
	s.watching = true
	s.spawn(s.recheck)
	if l := s.dialer.link; l != nil {
		s.follow(l)
	}
}

func (s *Store) recheck() {
	for s.open.Err() == nil {
		s.mu.Lock()
		pause := min(max(s.shortest, minRecheck), maxRecheck)
		s.mu.Unlock()
		sleep(s.open, pause)
		s.fireAll()
	}
}

// follow needs s.mu. Its notices end with the link, because the next may lead to another server.
func (s *Store) follow(l *link) {
	if listener, listens := l.Conn.(Listener); s.watching && listens {
		s.spawn(func() { s.listen(l, listener) })
	} else if s.watching {
		s.spawn(func() { s.poll(l) })
	}
}

func (s *Store) listen(l *link, listener Listener) {
	for pause := firstPause; l.alive.Err() == nil; pause = min(4*pause, maxRecheck) {
		// Whatever has changed before it was ready went unheard.
		_ = listener.Listen(l.alive, s.fireAll, func(text string) { // The recheck stands in meanwhile.
			if parts := strings.SplitN(text, ":", 3); len(parts) == 3 {
				s.deliver(notice{parts[0], parts[1], parts[2]})
			}
		})
		// The server may have gone, and only a call would show it.
		s.fireAll()
		sleep(l.alive, pause)
	}
}

func (s *Store) poll(l *link) {
	var seen map[notice][]byte
	for ; l.alive.Err() == nil; sleep(l.alive, pollInterval) {
		s.mu.Lock()
		groups := slices.Collect(maps.Keys(s.handles))
		s.mu.Unlock()
		if len(groups) == 0 {
			continue
		}
		found, err := call(l.alive, s, func(ctx context.Context, l *link) (map[notice][]byte, error) { return l.look(ctx, groups) })
		if err != nil {
			continue
		}
		for n, data := range found {
			if before, known := seen[n]; !known || !bytes.Equal(before, data) {
				s.deliver(n)
			}
		}
		seen = found
	}
	s.fireAll()
}

// look returns the entry that stands for each notice of the groups.
func (l *link) look(ctx context.Context, groups []string) (map[notice][]byte, error) {
	found := make(map[notice][]byte)
	var keys []string
	for _, name := range groups {
		for _, kind := range []string{ofPolicy, ofSeats} {
			n := notice{group: name, kind: kind}
			found[n], keys = nil, append(keys, n.markKey())
		}
		found[notice{group: name, kind: ofRecord}] = nil
	}
	records, err := l.Read(ctx, Records, groups)
	if err != nil {
		return nil, err
	}
	for _, entry := range records {
		found[notice{group: entry.Key, kind: ofRecord}] = entry.Data
	}
	entries, err := l.Read(ctx, marks, keys)
	for _, entry := range entries {
		group, kind, _ := strings.Cut(entry.Key, ":")
		found[notice{group: group, kind: kind}] = entry.Data
	}
	return found, err
}
