package election

import (
	"errors"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// Now is the member's clocks at one moment.
type Now struct {
	// Clock is monotonic. All times in this package are readings of it.
	Clock time.Duration
	// Wall goes only into tokens and into times that people read.
	Wall time.Time
}

// Event is something that happened to the member.
type Event interface{ event() }

type (
	// Tick says only that time has passed.
	Tick struct{}
	// Join enters the group. It may follow Left.
	Join struct{}
	// Leave stops the work, releases the record and unregisters. Left follows.
	Leave struct{}
	// Changed is a notification from the store.
	Changed struct{ Change format.Change }
	// Abandon makes the term invalid at once, with no release. It is for work that
	// may still be running unseen, or that has already been told that its term expired.
	Abandon struct{}
	// Health says whether the member is healthy. It starts out healthy.
	Health struct {
		Healthy bool
		Reason  string
	}
	// Suspend keeps a healthy member from taking the role.
	Suspend struct {
		Suspended bool
		Reason    string
		// RetryAt, unless zero, is when the driver next tries to end the suspension.
		RetryAt time.Duration
	}
	// Describe changes what the member's registration says of it. The machine keeps Metadata.
	Describe struct {
		Metadata map[string]string
		Warning  string
	}
	// Follow makes the member watch the record wherever it is among the candidates.
	Follow struct{}
	// Measured answers the Measure with the same ID, with a value or the reason why there is none.
	Measured struct {
		ID      uint64
		Value   int64
		Failure string
	}
	// Started says that the earlier holders are fenced and the hooks have succeeded.
	Started struct{}
	// Resign stops the present term's work.
	Resign struct{ Cause error }
	// WorkEnded says that the work of the present term has stopped entirely.
	WorkEnded struct {
		Clean  bool
		Reason string
		// Idle is set if it never started.
		Idle bool
		// Failed is set if a hook or the work failed.
		Failed bool
		// Backoff is how long the member counts as unhealthy afterwards, and
		// PreemptBackoff how long it does not preempt.
		Backoff, PreemptBackoff time.Duration
	}
	// Reply answers the Call with the same ID, in the field for its Op. The machine
	// keeps Candidates and the record, which may be shared, and never changes them.
	Reply struct {
		ID         uint64
		Err        error
		Snapshot   format.Snapshot
		Revision   format.Revision
		Registered format.Registered
		Candidates []format.Registration
		Presence   format.Presence
	}
)

func (Tick) event()      {}
func (Join) event()      {}
func (Leave) event()     {}
func (Changed) event()   {}
func (Abandon) event()   {}
func (Health) event()    {}
func (Suspend) event()   {}
func (Describe) event()  {}
func (Follow) event()    {}
func (Measured) event()  {}
func (Started) event()   {}
func (Resign) event()    {}
func (WorkEnded) event() {}
func (Reply) event()     {}

// Op names a method of *group.Handle.
type Op string

// The store's methods that the election calls.
const (
	OpRead       Op = "read"
	OpSwap       Op = "swap"
	OpRegister   Op = "register"
	OpUnregister Op = "unregister"
	OpCandidates Op = "candidates"
	OpWatch      Op = "watch"
)

// Action is something that the driver must do.
type Action interface{ action() }

type (
	// Call asks for a call to the store, with the arguments that its Op takes.
	// A reply after the deadline is ignored.
	Call struct {
		ID           uint64
		Op           Op
		Deadline     time.Duration
		Watch        bool
		Swap         format.Swap
		Member       format.Member
		Registration format.Registration
		Targets      format.Targets
		// News is set if a registration replaces a valid one, only to say something else.
		News bool
	}
	// Measure asks for the member's progress. Measured must follow within the ProgressTimeout.
	Measure struct{ ID uint64 }
	// Begin starts the work. WorkEnded must follow.
	Begin struct {
		Token     int64
		Previous  Previous
		Deadlines Deadlines
	}
	// Extend moves the term's deadlines.
	Extend struct{ Deadlines Deadlines }
	// Stop tells the work to stop, once per term. The term is still valid.
	Stop struct{ Cause error }
	// Expire says that the term is invalid while its work still runs.
	Expire struct{ Cause error }
	// Overrun says, once per term, that the work has outlasted its stop timeout
	// or its term.
	Overrun struct{}
	// Ended says that a term that began is over, and whether it was released.
	Ended struct {
		Token    int64
		Released bool
		WorkEnded
	}
	// Joined says that the member has registered for the first time since Join.
	Joined struct{}
	// Following names the holder, each time a new one is seen.
	Following struct{ Record format.Record }
	// DataLost says that the member has replaced a record that vanished.
	DataLost struct{ Wait time.Duration }
	// Unverified says that a takeover waits only because of a new connection.
	Unverified struct{ Wait time.Duration }
	// Recovering says that a takeover waits only because the store may have lost writes.
	Recovering struct {
		Cause Suspicion
		Wait  time.Duration
	}
	// PolicyChanged says that the policy has changed, other than by a handover.
	PolicyChanged struct{ Policy format.Policy }
	// Duplicate names another process that has this member's ID. No further one is
	// named until that one has gone.
	Duplicate struct{ Registration format.Registration }
	// StoreError says that calls have begun to fail, or fail in a new way. With no
	// error, it says that they work again.
	StoreError struct{ Err error }
	// Left says that the member is out of the group: as asked, or for Err.
	Left struct{ Err error }
)

func (Call) action()          {}
func (Measure) action()       {}
func (Begin) action()         {}
func (Extend) action()        {}
func (Stop) action()          {}
func (Expire) action()        {}
func (Overrun) action()       {}
func (Ended) action()         {}
func (Joined) action()        {}
func (Following) action()     {}
func (DataLost) action()      {}
func (Unverified) action()    {}
func (Recovering) action()    {}
func (PolicyChanged) action() {}
func (Duplicate) action()     {}
func (StoreError) action()    {}
func (Left) action()          {}

// Suspicion says, in an operator's words, why a store may have lost writes.
type Suspicion string

// The suspicions.
const (
	Restarted  Suspicion = "it has just been started without syncing each write, or promoted"
	WasDown    Suspicion = "it was out of reach a moment ago"
	AgeUnknown Suspicion = "its age cannot be seen: it has been promoted, or is a Redis that denies the command INFO"
)

// Previous describes the term before this one. The first term of a group has a
// clean one with no ID.
type Previous struct {
	format.Holder
	Clean bool
	// Unfenced are the holders, this one last, that may have left work running.
	Unfenced []format.Holder
	// Loss is that of the record that was taken.
	Loss int64
	// Recovered, unless zero, is when the store was last started or promoted in a way that
	// may have lost writes, by this member's wall clock. It may be long ago.
	Recovered time.Time
}

// Deadlines say when the work is told to stop and the term expires, unless it is renewed.
type Deadlines struct {
	Stop, Expire time.Duration
}

// Why work is told to stop.
var (
	ErrLeaving   = errors.New("the member is leaving the group")
	ErrHandover  = errors.New("the member was asked to hand over")
	ErrUnhealthy = errors.New("the member is unhealthy")
	ErrTermLost  = errors.New("the term is lost")

	ErrNotRenewed error = cause{ErrTermLost, "the lease could not be renewed in time"}

	errSessionLost = cause{ErrTermLost, "the session with the store ended"}
	errRecordLost  = cause{ErrTermLost, "the group's record was deleted, damaged or rolled back"}
	errSuperseded  = cause{ErrTermLost, "another member holds the record"}
	errCordoned    = cause{ErrHandover, "the member was cordoned"}
	errPreempted   = cause{ErrHandover, "a member with a higher priority took over"}
)

// cause has its own text, and matches a more general error.
type cause struct {
	kind error
	text string
}

func (c cause) Error() string        { return c.text }
func (c cause) Is(target error) bool { return target == c.kind }
