package store

import (
	"sync"

	"github.com/baton-ha/baton/internal/format"
)

// Watcher remembers what one handle asked to watch. It serves stores that hear
// of every change in a group, and must pass on only those.
type Watcher struct {
	Notify func(format.Change)

	mu     sync.Mutex
	record bool
	line   bool
	policy bool
	seats  map[string]bool
}

// WatchRecord arms the watch on the record. Arm before reading, or a change in
// between is missed.
func (w *Watcher) WatchRecord() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.record = true
}

// WatchLine arms the watch on all seats.
func (w *Watcher) WatchLine() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.line = true
}

// WatchSeats arms the watches on the policy and on single seats, and reports
// whether those all exist. It only adds, because an abandoned call may run after
// a later one.
func (w *Watcher) WatchSeats(seats []format.Registration, exists func(key string) bool) bool {
	w.mu.Lock()
	w.policy = true
	w.mu.Unlock()
	for _, seat := range seats {
		w.setSeat(seat.Key, true)
		if !exists(seat.Key) {
			w.setSeat(seat.Key, false)
			return false
		}
	}
	return true
}

func (w *Watcher) setSeat(key string, armed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seats == nil {
		w.seats = make(map[string]bool)
	}
	if armed {
		w.seats[key] = true
	} else {
		delete(w.seats, key)
	}
}

// RecordChanged fires the watch on the record.
func (w *Watcher) RecordChanged() { w.fire(&w.record, format.RecordChanged) }

// PolicyChanged fires the watch on the policy.
func (w *Watcher) PolicyChanged() { w.fire(&w.policy, format.PolicyChanged) }

func (w *Watcher) fire(watch *bool, change format.Change) {
	w.mu.Lock()
	armed := *watch
	*watch = false
	w.mu.Unlock()
	if armed {
		w.Tell(change)
	}
}

// SeatChanged fires the watches that cover the seat.
func (w *Watcher) SeatChanged(key string) {
	w.mu.Lock()
	armed := w.line || w.seats[key]
	w.line = false
	delete(w.seats, key)
	w.mu.Unlock()
	if armed {
		w.Tell(format.MembersChanged)
	}
}

// AnySeatChanged fires the watches on the line and on all single seats.
func (w *Watcher) AnySeatChanged() {
	w.mu.Lock()
	armed := w.line || len(w.seats) > 0
	w.line, w.seats = false, nil
	w.mu.Unlock()
	if armed {
		w.Tell(format.MembersChanged)
	}
}

// Tell notifies whether or not a watch is armed.
func (w *Watcher) Tell(change format.Change) {
	if w.Notify != nil {
		w.Notify(change)
	}
}
