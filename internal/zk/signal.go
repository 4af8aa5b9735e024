package zk

import (
	"context"
	"sync"
	"time"
)

// Signal wakes one goroutine, and never blocks the sender.
type Signal chan struct{}

// NewSignal returns a signal that remembers one Send.
func NewSignal() Signal { return make(Signal, 1) }

// Send does nothing if the last one has not been received.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Await returns nil once it is woken or timeUp fires, which may be nil. It fails if
// the connection is lost or ctx is done.
func (s Signal) Await(ctx context.Context, conn *Conn, timeUp <-chan time.Time) error {
	select {
	case <-s:
	case <-timeUp:
	case <-conn.Dead():
		return ErrLinkLost
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// NewWatcher returns a watcher, and the signal that it sends.
func NewWatcher() (*Watcher, Signal) {
	woken := NewSignal()
	return &Watcher{Fire: woken.Send}, woken
}

// Changes is a watcher of many nodes, which remembers the watches that have fired.
type Changes struct {
	*Watcher
	Signal
	mu    sync.Mutex
	fired map[Change]bool
}

// NewChanges returns one that watches nothing yet.
func NewChanges() *Changes {
	c := &Changes{Signal: NewSignal(), fired: make(map[Change]bool)}
	c.Watcher = &Watcher{Tell: func(change Change) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.fired[Change{Path: change.Path, Children: change.Children}] = true
		c.Send()
	}}
	return c
}

// Take returns the changes since the last call. Their Created and Deleted are never set.
func (c *Changes) Take() (fired map[Change]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fired, c.fired = c.fired, make(map[Change]bool)
	return fired
}
