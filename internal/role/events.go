package role

import (
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
)

// Outcome says how a term has ended. Its fields are those of baton.Outcome.
type Outcome struct {
	Reason                           string
	Clean, Leave, Backoff, NoRelease bool
}

// Event is something that happened to the member.
type Event interface{ event() }

type (
	// Tick says only that time has passed.
	Tick struct{}
	// Join comes first, and again each time that the member returns to its group.
	Join struct{}
	// Leave says that the member is on its way out, so no demotion is retried any more.
	Leave struct{}
	// Inherit says that an earlier process has left the demotion of a term undone.
	Inherit struct{ Token int64 }

	// Begin says that the election has granted a term. It must wait while a Demote or a Follow is under way.
	Begin struct {
		Token    int64
		Unfenced []format.Holder
		// Stopped is set if the term was told to stop while it waited.
		Stopped error
	}
	// Stop says that the term's work must stop.
	Stop struct{ Cause error }
	// Expire says that the term is invalid. It follows a Stop.
	Expire struct{}

	// HandsOff says whether demotions are put off.
	HandsOff struct{ On bool }
	// Leader says whom to follow, or nobody if it has no token. The hook runs again if any field changes.
	Leader struct {
		format.Holder
		// Recoveries counts how often this member's service has come back, perhaps from a restart.
		Recoveries int
	}
	// Done answers Accept, Fence, Promote, Demote and Follow. Of the error, only a format.Storable is stored.
	Done struct{ Err error }
	// Returned answers Serve and Finish.
	Returned struct{ Outcome Outcome }
	// Holds answers Drain at once and, if any was open, again when none is.
	Holds struct {
		Open int
		// Unfinished is set if the job of any hold in the term did not finish.
		Unfinished bool
	}
)

func (Tick) event()     {}
func (Join) event()     {}
func (Leave) event()    {}
func (Inherit) event()  {}
func (Begin) event()    {}
func (Stop) event()     {}
func (Expire) event()   {}
func (HandsOff) event() {}
func (Leader) event()   {}
func (Done) event()     {}
func (Returned) event() {}
func (Holds) event()    {}

// Action is something that the driver must do. One that takes an answer is the last of its Step.
type Action interface{ action() }

type (
	// Accept calls the role's Accept.
	Accept struct{}
	// Follow calls the role's Follow.
	Follow struct{ Holder format.Holder }
	// Fence calls the role's Fence.
	Fence struct{ Holder format.Holder }
	// Promote calls the role's Promote, if it has one. A demotion is pending from now on.
	Promote struct{}
	// Serve runs the work, and lets holds be taken. If Announce is set, the driver first
	// gives the election Started. Otherwise the record has nothing to learn.
	Serve struct{ Announce bool }
	// Drain lets no more holds be taken.
	Drain struct{}
	// Demote calls the role's Demote for the term with a token. A retry comes between terms.
	Demote struct {
		Token int64
		Retry bool
	}
	// Finish lets the driver clean up after the term, and amend its outcome.
	Finish struct{ Outcome Outcome }
	// End makes the term invalid.
	End struct {
		// Withheld is the reason, if the term is not to be released.
		Withheld string
	}
	// Report gives events to the election, with no other between them.
	Report struct{ Events []election.Event }
	// Failed says that a hook has failed by its own fault.
	Failed struct {
		Hook string
		Err  error
		// RetryAt is set for a demotion.
		RetryAt time.Duration
	}
	// Inherited says that the member has taken on an earlier process's demotion.
	Inherited struct{ Token int64 }
	// Demoted says that a retry has succeeded.
	Demoted struct{}
)

func (Accept) action()    {}
func (Follow) action()    {}
func (Fence) action()     {}
func (Promote) action()   {}
func (Serve) action()     {}
func (Drain) action()     {}
func (Demote) action()    {}
func (Finish) action()    {}
func (End) action()       {}
func (Report) action()    {}
func (Failed) action()    {}
func (Inherited) action() {}
func (Demoted) action()   {}
