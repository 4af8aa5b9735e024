package zookeeper

import (
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/internal/zk"
)

// State is the state of a client's connection.
type State string

// The states.
const (
	// Connecting lasts until the first connection.
	Connecting State = "connecting"
	Connected  State = "connected"
	// Suspended means that the connection is gone, but the session may survive.
	Suspended State = "suspended"
	// Reconnected follows Suspended with the same session, and Lost with a new one.
	Reconnected State = "reconnected"
	// Lost means that the session has expired, or has been out of reach for its timeout.
	Lost State = "lost"
	// ReadOnly comes only with [WithReadOnly], during Connecting, Suspended or Lost. Reads then come from
	// a server without a quorum, and all else waits. If that server goes too, the state before comes again.
	ReadOnly State = "read-only"
)

// maxUnread is how many states are kept for a slow reader before older ones are dropped.
const maxUnread = 16

type states struct {
	mu      sync.Mutex
	now     State
	readers map[*stateReader]bool
}

type stateReader struct {
	unread []State
	woken  zk.Signal
}

func (s *states) set(state State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now = state
	for r := range s.readers {
		if len(r.unread) >= maxUnread {
			r.unread = slices.Compact(slices.DeleteFunc(r.unread, func(s State) bool { return s != Lost }))
		}
		r.unread = append(r.unread, state)
		r.woken.Send()
	}
}

// State returns the state now.
func (c *Client) State() State {
	c.states.mu.Lock()
	defer c.states.mu.Unlock()
	return c.states.now
}

// States yields the state now and each change, until ctx is done or the client is
// closed. A reader that falls far behind skips some, but still learns of a loss.
func (c *Client) States(ctx context.Context) iter.Seq[State] {
	return func(yield func(State) bool) {
		s, r := &c.states, &stateReader{woken: zk.NewSignal()}
		s.mu.Lock()
		s.readers[r], r.unread = true, []State{s.now}
		s.mu.Unlock()
		defer func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.readers, r)
		}()
		for {
			s.mu.Lock()
			unread := r.unread
			r.unread = nil
			s.mu.Unlock()
			for _, state := range unread {
				if ctx.Err() != nil || !yield(state) {
					return
				}
			}
			select {
			case <-r.woken:
			case <-ctx.Done():
				return
			case <-c.life.Done():
				return
			}
		}
	}
}

// trackState follows the connection for the client's life.
func (c *Client) trackState() {
	conn, err := c.awaitQuorum(c.life, Connecting)
	for state := Connected; err == nil; state = Reconnected {
		c.states.set(state)
		c.heartbeat(conn)
		if c.life.Err() != nil {
			return
		}
		c.states.set(Suspended)
		conn, err = c.reconnect(conn)
	}
}

// heartbeat finds a silent server sooner than the session's own pings would. While anyone
// holds or waits, it goes through the quorum, and so extends their holds.
func (c *Client) heartbeat(conn *zk.Conn) {
	ticks := time.NewTicker(conn.Timeout / 6)
	defer ticks.Stop()
	for {
		// The session leaves a server that is silent for a fifth of this.
		ctx, cancel := context.WithTimeout(c.life, conn.Timeout*5/8)
		if c.contenders.Load() > 0 {
			_ = conn.Touch(ctx) // The holds run out by themselves.
		} else {
			_ = conn.Ping(ctx)
		}
		cancel()
		select {
		case <-ticks.C:
		case <-conn.Dead():
			return
		case <-c.life.Done():
			return
		}
	}
}

func (c *Client) reconnect(last *zk.Conn) (*zk.Conn, error) {
	ctx, cancel := context.WithCancel(c.life)
	defer cancel()
	go func() {
		defer cancel()
		select {
		case <-last.SessionOver():
		case <-ctx.Done():
		}
	}()
	if conn, err := c.awaitQuorum(ctx, Suspended); err == nil && conn.Session == last.Session || c.life.Err() != nil {
		return conn, context.Cause(c.life)
	}
	c.states.set(Lost)
	return c.awaitQuorum(c.life, Lost)
}

// awaitQuorum fails only when ctx is done. Until it returns, the state is meanwhile or ReadOnly.
func (c *Client) awaitQuorum(ctx context.Context, meanwhile State) (*zk.Conn, error) {
	for {
		conn, err := c.session.Reader(ctx)
		// The session goes on trying, and the servers may yet be set up to take it.
		if errors.Is(err, ErrDenied) && retry.Sleep(ctx, 100*time.Millisecond) {
			continue
		}
		if err != nil || !conn.ReadOnly {
			return conn, err
		}
		c.states.set(ReadOnly)
		select {
		case <-conn.Dead():
		case <-conn.SessionOver():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		select {
		case <-conn.SessionOver(): // The quorum is back.
		default:
			c.states.set(meanwhile)
		}
	}
}
