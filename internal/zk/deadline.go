package zk

import (
	"context"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/zk/proto"
)

// contacts works out since when the quorum is sure to have heard of the session.
//
// A follower tells the leader of a client's requests only when it is next pinged,
// which is every half tick, and so at most a quarter of the session timeout later.
// A commit does not renew the session by itself. But it shows that the follower was
// in the quorum, and so has told of what it answered that long before.
type contacts struct {
	mu sync.Mutex
	// confirmed starts at the handshake, which the leader itself takes note of.
	confirmed  time.Duration
	unreported []contact
}

type contact struct{ sent, answered time.Duration }

// note takes in an answered request, and returns the time that a commit confirms.
func (c *contacts) note(sent, timeout time.Duration, committed bool) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	reported := 0
	for reported < len(c.unreported) && c.unreported[reported].answered <= sent-timeout/4 {
		reported++
	}
	switch {
	case reported == 0:
	case committed:
		c.confirmed, c.unreported = max(c.confirmed, c.unreported[reported-1].sent), c.unreported[reported:]
	default:
		c.unreported = c.unreported[reported-1:]
	}
	if last := len(c.unreported) - 1; last < 0 || sent-c.unreported[last].sent >= timeout/32 {
		c.unreported = append(c.unreported, contact{sent, clock.Now()})
	}
	return c.confirmed
}

// committed takes in a transaction that the quorum has applied.
func (conn *Conn) committed(sent time.Duration) {
	until := conn.contacts.note(sent, conn.Timeout, true) + conn.Timeout
	conn.session.mu.Lock()
	defer conn.session.mu.Unlock()
	// The next connection may have been granted a shorter timeout.
	if conn.session.lastOpen == conn {
		conn.session.safeUntil.Store(max(conn.session.safeUntil.Load(), int64(until)))
	}
}

// SafeUntil returns the time on the lease clock before which the session cannot
// expire. Commits on any of its connections move it, as far as earlier requests allow.
func (conn *Conn) SafeUntil() time.Duration { return time.Duration(conn.session.safeUntil.Load()) }

// Ping makes a request that a later commit can confirm.
func (conn *Conn) Ping(ctx context.Context) error {
	sent := clock.Now()
	_, err := conn.do(ctx, proto.Request{Op: proto.OpPing})
	if err == nil {
		conn.contacts.note(sent, conn.Timeout, false)
	}
	return err
}
