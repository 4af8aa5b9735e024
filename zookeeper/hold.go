package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/zk"
)

var (
	// ErrHoldLost matches every cause with which a hold ends, including its release.
	ErrHoldLost = errors.New("the hold is lost")
	// ErrLocked means that a call such as [Mutex.TryLock] would have had to wait.
	ErrLocked = errors.New("it is held by others")

	errUnconfirmed = fmt.Errorf("%w: the quorum has not confirmed the session in time", ErrHoldLost)
	errSessionOver = fmt.Errorf("%w: the session has ended", ErrHoldLost)
	errDeleted     = fmt.Errorf("%w: its node was deleted", ErrHoldLost)
	errReleased    = fmt.Errorf("%w: it was released", ErrHoldLost)
)

// Hold is one period as the leader of an election, or as a holder of a lock or of a semaphore's lease.
// Release it even after it is lost, or its node may block the queue. It is safe for concurrent use.
type Hold struct {
	contender *contender
	ctx       context.Context
	stop      context.CancelCauseFunc
	// ended is why the hold is invalid. Once set, it stays.
	ended    atomic.Pointer[error]
	unwatch  context.CancelFunc
	released sync.Once
}

func newHold(c *contender) *Hold {
	h := &Hold{contender: c}
	h.ctx, h.stop = context.WithCancelCause(context.Background())
	var watching context.Context
	watching, h.unwatch = context.WithCancel(c.client.life)
	c.client.spawn(func() { h.watch(watching) })
	return h
}

func (h *Hold) end(cause error) {
	h.ended.CompareAndSwap(nil, &cause)
	h.stop(*h.ended.Load())
}

// watch ends the hold's context. It never waits for the server, so that it meets its deadline.
func (h *Hold) watch(ctx context.Context) {
	c := h.contender
	deadline := clock.NewAlarm()
	defer deadline.Stop()
	for h.Check() == nil {
		at := c.stopAt()
		if at <= clock.Now() || h.ctx.Err() != nil {
			h.stop(errUnconfirmed)
			at = c.expireAt()
		}
		deadline.Set(at)
		select {
		case <-deadline.C:
		case <-c.woken:
			// Writing to the node, as Curator does to ask for a mutex, uses up its watch.
			if c.touched.Load() {
				c.client.spawn(func() { h.watchAgain(ctx) })
			}
		case <-c.conn.SessionOver():
			h.end(errSessionOver)
		case <-ctx.Done():
			h.end(fmt.Errorf("%w: %w", ErrHoldLost, ErrClosed))
		}
	}
}

func (h *Hold) watchAgain(ctx context.Context) {
	err := h.contender.client.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error { return h.contender.watchOwn(ctx, conn) })
	if err != nil && ctx.Err() == nil {
		h.end(errDeleted)
	}
}

// Context is done when the work must stop, with a cause that matches [ErrHoldLost].
// If the quorum is out of reach, [Hold.Check] fails 0.15 of the session timeout later.
func (h *Hold) Context() context.Context { return h.ctx }

// Check returns nil if the hold is valid at this instant. It reads the clock, and does
// no I/O, so call it before every act. Once it has failed, it always fails.
func (h *Hold) Check() error {
	if h.contender.deleted.Load() {
		h.end(errDeleted)
	} else if clock.Quick() >= h.contender.expireAt() {
		h.end(errUnconfirmed)
	}
	if cause := h.ended.Load(); cause != nil {
		return *cause
	}
	return nil
}

// Left returns the time until [Hold.Context] ends and the time until [Hold.Check] fails,
// if the quorum does not confirm the session again.
func (h *Hold) Left() (untilStop, untilLost time.Duration) {
	if h.Check() != nil {
		return 0, 0
	}
	now := clock.Now()
	return max(h.contender.stopAt()-now, 0), max(h.contender.expireAt()-now, 0)
}

// Token returns the node's czxid. That of a leader, a mutex's holder or a writer is higher than
// that of every earlier holder, in Java too. A reader's is between those of the writers before and after it.
// Readers, and holders of leases, act side by side with different tokens, so a resource must not refuse
// one of them for having seen another's.
//
// Tokens fall if the ensemble is wiped or restored, and may exceed 2^53.
func (h *Hold) Token() int64 { return h.contender.token }

// Path returns the path of the hold's node.
func (h *Hold) Path() string { return h.contender.node }

// Release ends the hold and deletes its node. If ctx is done first, the client goes on
// trying. Later calls do nothing.
func (h *Hold) Release(ctx context.Context) (err error) {
	h.released.Do(func() {
		h.end(errReleased)
		h.unwatch()
		err = h.contender.leave(ctx)
	})
	return err
}
