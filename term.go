package baton

import (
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
