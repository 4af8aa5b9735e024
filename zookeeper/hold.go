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
	// ErrHoldLost matches the reasons for which a hold ends, its release too.
	ErrHoldLost = errors.New("the hold is lost")
	// ErrLocked means that [Mutex.TryLock] found another in the line.
	ErrLocked = errors.New("the mutex is held")

	errUnconfirmed = fmt.Errorf("%w: the quorum has not confirmed the session in time", ErrHoldLost)
	errSessionOver = fmt.Errorf("%w: the session has ended", ErrHoldLost)
	errDeleted     = fmt.Errorf("%w: its node was deleted", ErrHoldLost)
	errReleased    = fmt.Errorf("%w: it was released", ErrHoldLost)
)

// Hold is one spell as leader, or in a mutex. Release it even after it is lost, or its
// node may block the line. It is safe for concurrent use.
type Hold struct {
	place *place
	ctx   context.Context
	stop  context.CancelCauseFunc
	// ended is why the hold is invalid. Once set, it stays.
	ended    atomic.Pointer[error]
	unwatch  context.CancelFunc
	released sync.Once
}

func newHold(p *place) *Hold {
	h := &Hold{place: p}
	h.ctx, h.stop = context.WithCancelCause(context.Background())
	var watching context.Context
	watching, h.unwatch = context.WithCancel(p.client.life)
	p.client.spawn(func() { h.watch(watching) })
	return h
}

func (h *Hold) end(cause error) {
	h.ended.CompareAndSwap(nil, &cause)
	h.stop(*h.ended.Load())
}

// watch ends the hold's context. It never waits for the server, so that it meets its deadline.
func (h *Hold) watch(ctx context.Context) {
	p := h.place
	deadline := clock.NewAlarm()
	defer deadline.Stop()
	for h.Check() == nil {
		at := p.stopAt()
		if at <= clock.Now() || h.ctx.Err() != nil {
			h.stop(errUnconfirmed)
			at = p.expireAt()
		}
		deadline.Set(at)
		select {
		case <-deadline.C:
		case <-p.woken:
			// Writing to the node, as Curator does to ask for a mutex, spends its watch.
			if p.touched.Load() {
				p.client.spawn(func() { h.watchAgain(ctx) })
			}
		case <-p.link.SessionOver():
			h.end(errSessionOver)
		case <-ctx.Done():
			h.end(fmt.Errorf("%w: %w", ErrHoldLost, ErrClosed))
		}
	}
}

func (h *Hold) watchAgain(ctx context.Context) {
	err := h.place.client.repeat(ctx, func(ctx context.Context, link *zk.Conn) error { return h.place.watchOwn(ctx, link) })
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
	if h.place.deleted.Load() {
		h.end(errDeleted)
	} else if clock.Quick() >= h.place.expireAt() {
		h.end(errUnconfirmed)
	}
	if cause := h.ended.Load(); cause != nil {
		return *cause
	}
	return nil
}

// Left returns how long until the context ends, and until the check fails, unless the
// quorum confirms the session again.
func (h *Hold) Left() (untilStop, untilLost time.Duration) {
	if h.Check() != nil {
		return 0, 0
	}
	now := clock.Now()
	return max(h.place.stopAt()-now, 0), max(h.place.expireAt()-now, 0)
}

// Token returns the node's czxid, which is higher than that of every earlier holder,
// in Java too. It falls if the ensemble is wiped or restored, and may exceed 2^53.
func (h *Hold) Token() int64 { return h.place.token }

// Path returns that of the hold's node.
func (h *Hold) Path() string { return h.place.node }

// Release ends the hold and deletes its node. If ctx is done first, the client goes on
// trying. Later calls do nothing.
func (h *Hold) Release(ctx context.Context) (err error) {
	h.released.Do(func() {
		h.end(errReleased)
		h.unwatch()
		err = h.place.leave(ctx)
	})
	return err
}
