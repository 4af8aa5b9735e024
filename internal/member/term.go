package member

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

var errTermOver = fmt.Errorf("%w: its work has returned", election.ErrTermLost)

// Term is one spell as the active member.
type Term struct {
	token    int64
	previous election.Previous

	ctx  context.Context
	stop context.CancelCauseFunc
	now  func() time.Duration
	// newAlarm gives an alarm on the clock of now.
	newAlarm func() (alarm, <-chan struct{})
	send     func(...election.Event)
	// state changes by compare-and-swap, so that an extension cannot undo an
	// end that someone has already seen.
	state atomic.Pointer[termState]
	// valid is done, with the cause, when the term is over.
	valid      context.Context
	invalidate context.CancelCauseFunc

	values  store.Values
	fence   format.Fence
	writing chan struct{}

	started   atomic.Bool
	inherited bool
	holds     holds
}

type termState struct {
	deadlines election.Deadlines
	// ended is why the term is invalid, or nil.
	ended error
}

func (l *loop) newTerm(begin election.Begin) *Term {
	t := &Term{
		token: begin.Token, previous: begin.Previous, now: l.quick, newAlarm: l.newAlarm, send: l.send,
		values: l.group, fence: format.Fence{Process: l.Self().Process, Token: begin.Token}, writing: make(chan struct{}, 1),
	}
	t.holds.onChange = l.config.OnHold
	t.ctx, t.stop = context.WithCancelCause(l.alive)
	t.valid, t.invalidate = context.WithCancelCause(context.WithoutCancel(l.alive))
	t.state.Store(&termState{deadlines: begin.Deadlines})
	return t
}

// Check returns nil if the term is valid by the clock. Once it has failed, it
// always fails, and the work's context is done.
func (t *Term) Check() error {
	for {
		state := t.state.Load()
		if state.ended != nil {
			t.stop(state.ended)
			return state.ended
		}
		if t.now() < state.deadlines.Expire {
			return nil
		}
		t.finish(state, election.ErrNotRenewed)
	}
}

// Token returns the fencing token.
func (t *Term) Token() int64 { return t.token }

// Previous describes the term before.
func (t *Term) Previous() election.Previous { return t.previous }

// Deadlines returns what follows unless the term is renewed.
func (t *Term) Deadlines() election.Deadlines { return t.state.Load().deadlines }

// Context is done when the work must stop.
func (t *Term) Context() context.Context { return t.ctx }

// Resign ends the term's context with a cause. Only the work may call it, or it
// could hit a later term.
func (t *Term) Resign(cause error) { t.send(election.Resign{Cause: cause}) }

// Over is closed when the term is invalid.
func (t *Term) Over() <-chan struct{} { return t.valid.Done() }

// extend reports false if the term was found to have lapsed first.
func (t *Term) extend(deadlines election.Deadlines) bool {
	state := t.state.Load()
	if state.ended == nil && t.state.CompareAndSwap(state, &termState{deadlines: deadlines}) {
		return true
	}
	return t.returned()
}

func (t *Term) returned() bool {
	return t.state.Load().ended == errTermOver //nolint:errorlint // Its own sentinel, never wrapped.
}

func (t *Term) end(cause error) {
	for state := t.state.Load(); state.ended == nil; state = t.state.Load() {
		t.finish(state, cause)
	}
}

func (t *Term) finish(state *termState, cause error) {
	if t.state.CompareAndSwap(state, &termState{deadlines: state.deadlines, ended: cause}) {
		t.stop(cause)
		t.invalidate(cause)
	}
}
