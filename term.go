package baton

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/election"
)

// The causes with which a term's context ends. Test for them with [errors.Is].
var (
	// ErrTermLost means that the lease could not be kept. Little time is left.
	ErrTermLost = election.ErrTermLost
	// ErrHandover means that a handover, a cordon or a preemption is moving the
	// role. The work has the stop timeout to finish.
	ErrHandover = election.ErrHandover
	// ErrUnhealthy means that the health check has failed. The work has the stop
	// timeout to finish.
	ErrUnhealthy = election.ErrUnhealthy
	// ErrLeaving means that the context given to [Member.Run] is done. The work
	// has the stop timeout to finish.
	ErrLeaving = election.ErrLeaving
)

// Term is one period as a group's active member. It is safe for concurrent use.
type Term struct {
	elector  *elector
	token    int64
	previous election.Previous

	// ctx is the work's. valid is done, with the cause, when the term is over.
	ctx, valid       context.Context
	stop, invalidate context.CancelCauseFunc
	// validity changes by compare-and-swap, so that a renewal cannot undo an end
	// that someone has already seen.
	validity atomic.Pointer[validity]

	started atomic.Bool
	holds   holds
	// writing has a value while a write to a Space is under way.
	writing chan struct{}
}

type validity struct {
	deadlines election.Deadlines
	// ended is why the term is over, or nil.
	ended error
}

var (
	errTermOver = fmt.Errorf("%w: its work has returned", ErrTermLost)
	errResigned = errors.New("the member has resigned")
)

func (e *elector) newTerm(begin election.Begin) *Term {
	t := &Term{elector: e, token: begin.Token, previous: begin.Previous, holds: holds{extensions: e.extensions}, writing: make(chan struct{}, 1)}
	t.ctx, t.stop = context.WithCancelCause(e.alive)
	t.valid, t.invalidate = context.WithCancelCause(context.WithoutCancel(e.alive))
	t.validity.Store(&validity{deadlines: begin.Deadlines})
	return t
}

// Token returns a number that is higher than that of every earlier term of the
// group. It is below 2^53, so it survives JSON.
func (t *Term) Token() int64 { return t.token }

// Check returns nil if the term is valid at this instant, and otherwise an error
// that matches [ErrTermLost]. It reads the clock, and neither allocates nor does
// I/O, so call it before every act. A term that has failed a check is over for
// good. A nil term fails, so member.Term().Check() is safe.
func (t *Term) Check() error {
	if t == nil {
		return ErrTermLost
	}
	for {
		v := t.validity.Load()
		if v.ended != nil {
			// Whoever has ended it may not have got as far as the context.
			t.stop(v.ended)
			return v.ended
		}
		if t.elector.clock.quick() < v.deadlines.Expire {
			return nil
		}
		t.tryEnd(v, election.ErrNotRenewed)
	}
}

// Previous returns the ID of the member that held the term before, and whether
// its work stopped in time and without an error. If not, it may have left things
// half done. A term whose work never started does not hide an unclean one before
// it. A group's first term follows a clean one with no ID.
func (t *Term) Previous() (id string, clean bool) { return t.previous.ID, t.previous.Clean }

// Takeover is what a member knew of the past when its term began.
type Takeover struct {
	// PreviousAddress is that of the member that [Term.Previous] names.
	PreviousAddress string
	// Loss changes each time that the group finds that its store has lost data. It is zero until then.
	Loss int64
	// Recovered, unless zero, is when the store was last started or promoted in a way
	// that may have lost writes, by this host's clock. It may be long ago.
	Recovered time.Time
}

// Takeover describes how the term began.
func (t *Term) Takeover() Takeover {
	return Takeover{PreviousAddress: t.previous.Address, Loss: t.previous.Loss, Recovered: t.previous.Recovered}
}

// Context returns the context of the term's work. It is done when that must stop.
func (t *Term) Context() context.Context { return t.ctx }

// Done is closed when the term is over, which is when [Term.Check] begins to fail.
func (t *Term) Done() <-chan struct{} { return t.valid.Done() }

// Left returns how long it is, unless the lease is renewed, until the work is told to
// stop and until the term is over.
func (t *Term) Left() (untilStop, untilLost time.Duration) {
	v, now := t.validity.Load(), t.elector.clock.now()
	if v.ended != nil {
		return 0, 0
	}
	return max(v.deadlines.Stop-now, 0), max(v.deadlines.Expire-now, 0)
}

// Resign tells the work to stop, with a cause for its context and for the history. The
// member stands again once the work has returned. It does nothing to a later term.
func (t *Term) Resign(cause error) { t.elector.resign(t, cmp.Or(cause, errResigned)) }

// Drain returns a context for jobs that may go on after stop is done. It is done a limit
// later, or as soon as the lease is in danger. Cancel it when the jobs have ended.
func (t *Term) Drain(stop context.Context, limit time.Duration) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(stop))
	unwatch := context.AfterFunc(stop, func() { cancel(t.awaitDrain(ctx, context.Cause(stop), limit)) })
	return ctx, func(cause error) { unwatch(); cancel(cause) }
}

func (t *Term) awaitDrain(ctx context.Context, cause error, limit time.Duration) error {
	timeUp, rings := time.After(min(limit, forever)), make(chan struct{}, 1)
	alarm := t.elector.clock.newAlarm(func() { signal(rings) })
	defer alarm.Stop()
	for !errors.Is(cause, ErrTermLost) {
		// The term's context is done already, so it cannot bring this news.
		stopAt := t.deadlines().Stop
		if t.elector.clock.now() >= stopAt {
			return election.ErrNotRenewed
		}
		alarm.Set(stopAt)
		select {
		case <-rings:
		case <-t.Done():
			return t.Check()
		case <-timeUp:
			return cause
		case <-ctx.Done():
			return nil
		}
	}
	return cause
}

func (t *Term) deadlines() election.Deadlines { return t.validity.Load().deadlines }

// extend reports false if the term was found to have lapsed first.
func (t *Term) extend(deadlines election.Deadlines) bool {
	v := t.validity.Load()
	return v.ended == nil && t.validity.CompareAndSwap(v, &validity{deadlines: deadlines}) || t.returned()
}

// returned reports whether the term was ended by its runner, and did not lapse.
func (t *Term) returned() bool {
	return t.validity.Load().ended == errTermOver //nolint:errorlint // Its own sentinel, never wrapped.
}

func (t *Term) end(cause error) {
	for v := t.validity.Load(); v.ended == nil; v = t.validity.Load() {
		t.tryEnd(v, cause)
	}
	t.elector.state.notify()
}

func (t *Term) tryEnd(v *validity, cause error) {
	if t.validity.CompareAndSwap(v, &validity{deadlines: v.deadlines, ended: cause}) {
		t.stop(cause)
		t.invalidate(cause)
	}
}
