package store

import (
	"sync"
	"time"
)

// Heartbeats tracks whether a client's own heartbeats, three in each session, are getting through. The zero value is ready.
type Heartbeats struct {
	mu            sync.Mutex
	session       time.Duration
	last, resumed time.Time
}

// Note records a heartbeat that the store has taken, or the start of a session.
func (h *Heartbeats) Note(session time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.overdue() {
		h.resumed = time.Now()
	}
	h.last, h.session = time.Now(), session
}

// Steady reports whether none has been missed for a session. After an outage every client looks dead to
// the first that is back. Had it removed their registrations, one of them could take over and lose its term at once.
func (h *Heartbeats) Steady() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.overdue() && time.Since(h.resumed) > h.session
}

func (h *Heartbeats) overdue() bool { return h.session > 0 && time.Since(h.last) > h.session*2/3 }
