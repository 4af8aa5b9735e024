package kvstore

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

const (
	// A session is as long as the lease, within the limits of a stock ZooKeeper.
	minTimeout, maxTimeout = 4 * time.Second, 40 * time.Second
	// closeTimeout bounds the wait for a server that is out of reach. The session then runs out instead.
	closeTimeout = 500 * time.Millisecond
)

// heartbeat is a session's entry. The session lives until that is older than its timeout.
type heartbeat struct {
	Timeout format.Millis `json:"timeout_ms"`
}

func (h heartbeat) Validate() error {
	if h.Timeout <= 0 {
		return errors.New("it has no timeout")
	}
	return nil
}

func isAlive(session Entry) bool {
	var h heartbeat
	// One of a later format is not this release's to judge.
	return format.Decode(session.Key, session.Data, &h) != nil || session.Age < h.Timeout.Duration()
}

// beginSession starts the heartbeat if need be, and returns one beat.
func (s *Store) beginSession(lease time.Duration) Edit {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timeout == 0 {
		s.spawn(s.beat)
		s.spawn(s.watchHosts)
	}
	s.timeout = min(max(s.timeout, lease, minTimeout), maxTimeout)
	return Edit{Bucket: sessions, Key: s.session, Data: format.Encode(heartbeat{format.MillisOf(s.timeout)})}
}

func (s *Store) beat() {
	swept, failed := false, false
	for {
		s.mu.Lock()
		pause := s.timeout / 3
		s.mu.Unlock()
		if failed {
			pause = minPatience
		}
		sleep(s.open, pause)
		failed = do(s.open, s, func(ctx context.Context, l *link) (err error) {
			if s.leaving.Load() {
				return nil
			}
			edits := []Edit{s.beginSession(0)}
			if !swept {
				if edits, err = s.sweep(ctx, l, edits); err != nil {
					return err
				}
			}
			_, err = l.Write(ctx, Write{Edits: edits})
			return err
		}) != nil
		if s.open.Err() != nil {
			// The requests may still be reading swept.
			return
		}
		swept = swept || !failed
	}
}

// sweep adds the deletion of dead sessions. Each client does so once, which is as often as they arise.
func (s *Store) sweep(ctx context.Context, l *link, edits []Edit) ([]Edit, error) {
	entries, err := l.Read(ctx, sessions, nil)
	for _, entry := range entries {
		if entry.Key != s.session && !isAlive(entry) {
			edits = append(edits, Edit{Bucket: sessions, Key: entry.Key})
		}
	}
	return edits, err
}

// living tells which of the sessions are. This client's is, even if its heartbeat is late.
func (s *Store) living(ctx context.Context, l *link, ids []string) (map[string]bool, error) {
	alive := map[string]bool{s.session: true}
	if ids = slices.DeleteFunc(ids, func(id string) bool { return alive[id] }); len(ids) == 0 {
		return alive, nil
	}
	entries, err := l.Read(ctx, sessions, ids)
	for _, entry := range entries {
		alive[entry.Key] = isAlive(entry)
	}
	return alive, err
}

func (s *Store) endSession() {
	s.mu.Lock()
	begun := s.timeout > 0 && s.dialer.link != nil && s.dialer.link.alive.Err() == nil
	s.mu.Unlock()
	if s.leaving.Swap(true) || !begun {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = do(ctx, s, func(ctx context.Context, l *link) error {
		_, err := l.Write(ctx, Write{Edits: []Edit{{Bucket: sessions, Key: s.session}}})
		return err
	})
}
