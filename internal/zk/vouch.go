package zk

import (
	"context"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/baton-ha/baton/internal/support/clock"
)

// contacts works out since when the quorum is sure to have heard of the session.
//
// A follower tells the leader of a client's requests only when it is next pinged,
// which is every half tick, and so at most a quarter of the session timeout later.
// A commit does not renew the session by itself. But it shows that the follower was
// in the quorum, and so has told of what it answered that long before.
type contacts struct {
	mu sync.Mutex
	// vouched starts at the handshake, which the leader itself takes note of.
	vouched time.Duration
	untold  []contact
}

type contact struct{ sent, answered time.Duration }

// note takes in an answered request, and returns the time that a commit vouches for.
func (c *contacts) note(sent, timeout time.Duration, committed bool) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	told := 0
	for told < len(c.untold) && c.untold[told].answered <= sent-timeout/4 {
		told++
	}
	switch {
	case told == 0:
	case committed:
		c.vouched, c.untold = max(c.vouched, c.untold[told-1].sent), c.untold[told:]
	default:
		c.untold = c.untold[told-1:]
	}
	if last := len(c.untold) - 1; last < 0 || sent-c.untold[last].sent >= timeout/32 {
		c.untold = append(c.untold, contact{sent, clock.Now()})
	}
	return c.vouched
}

// committed takes in a transaction that the quorum has applied.
func (l *Conn) committed(sent time.Duration) {
	until := l.contacts.note(sent, l.Timeout, true) + l.Timeout
	l.session.mu.Lock()
	defer l.session.mu.Unlock()
	// The next link may have been granted a shorter timeout.
	if l.session.lastOpen == l {
		l.session.safeUntil.Store(max(l.session.safeUntil.Load(), int64(until)))
	}
}

// SafeUntil returns the time on the lease clock before which the session cannot
// expire. Commits on any of its links move it, as far as earlier requests allow.
func (l *Conn) SafeUntil() time.Duration { return time.Duration(l.session.safeUntil.Load()) }

// Ping makes a read that a later commit can vouch for.
func (l *Conn) Ping(ctx context.Context) error {
	sent := clock.Now()
	_, err := call(ctx, l, func(conn *zk.Conn) (bool, error) {
		exists, _, err := conn.Exists(voidPath)
		return exists, err
	})
	if err == nil {
		l.contacts.note(sent, l.Timeout, false)
	}
	return err
}
