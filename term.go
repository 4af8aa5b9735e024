package baton

import (
	"context"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/member"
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

// Term is one spell as a group's active member. It is safe for concurrent use.
type Term member.Term

// Token returns a number that is higher than that of every earlier term of the
// group. It is below 2^53, so it survives JSON.
func (t *Term) Token() int64 { return (*member.Term)(t).Token() }

// Check returns nil if the term is valid at this instant, and otherwise an error
// that matches [ErrTermLost]. It reads the clock, and neither allocates nor does
// I/O, so call it before every act. A term that has failed a check is over for
// good. A nil term fails, so member.Term().Check() is safe.
func (t *Term) Check() error {
	if t == nil {
		return ErrTermLost
	}
	return (*member.Term)(t).Check()
}

// Previous returns the ID of the member that held the term before, and whether
// its work stopped in time and without an error. If not, it may have left things
// half done. A term whose work never started does not hide an unclean one before
// it. A group's first term follows a clean one with no ID.
func (t *Term) Previous() (id string, clean bool) {
	previous := (*member.Term)(t).Previous()
	return previous.ID, previous.Clean
}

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
	previous := (*member.Term)(t).Previous()
	return Takeover{PreviousAddress: previous.Address, Loss: previous.Loss, Recovered: previous.Recovered}
}

// Context returns the context of the term's work. It is done when that must stop.
func (t *Term) Context() context.Context { return (*member.Term)(t).Context() }

// Done is closed when the term is over, which is when [Term.Check] begins to fail.
func (t *Term) Done() <-chan struct{} { return (*member.Term)(t).Over() }

// Left returns how long it is, unless the lease is renewed, until the work is told to
// stop and until the term is over.
func (t *Term) Left() (untilStop, untilLost time.Duration) {
	inner := (*member.Term)(t)
	deadlines, left := inner.Deadlines(), inner.Left()
	return max(left-(deadlines.Expire-deadlines.Stop), 0), left
}

// Resign tells the work to stop, with a cause for its context and for the history. The
// member stands again once the work has returned. It does nothing to a later term.
func (t *Term) Resign(cause error) {
	if t.Check() == nil {
		(*member.Term)(t).Resign(cause)
	}
}

// Drain returns a context for jobs that may go on after stop is done. It is done a limit
// later, or as soon as the lease is in danger. Cancel it when the jobs have ended.
func (t *Term) Drain(stop context.Context, limit time.Duration) (context.Context, context.CancelCauseFunc) {
	return (*member.Term)(t).Drain(stop, limit)
}
