package role

import (
	"cmp"
	"errors"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
)

const (
	firstBackoff = 500 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// preemptFactor is how many times as long as its backoff a member that has failed
	// again does not preempt. Each such try costs the group an outage.
	preemptFactor = 120
)

// ErrWorkEnded is why a term stops whose work has ended by itself, or never began.
var ErrWorkEnded = errors.New("the work has ended")

// Config describes the member.
type Config struct {
	Steps
	// Finish is set if the driver wants that action in every term.
	Finish bool
	// HandsOff is set if the member can leave its service active.
	HandsOff      bool
	TakeoverDelay time.Duration
	// FirstBackoff and MaxBackoff default to 0.5 s and 30 s.
	FirstBackoff, MaxBackoff time.Duration
}

// Staged reports whether time passes between a takeover and the start of the work.
func (c Config) Staged() bool { return c.TakeoverDelay > 0 || c.Accept || c.Fence || c.Promote }

// stage is what the machine is waiting for. A term passes through them in order.
type stage int

const (
	idle stage = iota
	delaying
	accepting
	fencing
	promoting
	serving
	draining
	demoting
	finishing
	// retrying, a demotion, and following come between terms.
	retrying
	following
)

// term is the state of the present term.
type term struct {
	Begin
	began time.Duration
	// toFence is what is left of Unfenced.
	toFence []format.Holder
	// reached is the last of the stages up to serving that the term has come to.
	reached stage
	expired bool
	holds   Holds
	outcome Outcome
	// demoteFailure is the reason to store, if its demotion has failed.
	demoteFailure string
}

// Machine is one member's terms, one after another. It is not safe for concurrent use.
type Machine struct {
	Config
	stage stage
	term  term

	// pending is the token of the term whose demotion has yet to succeed, or zero.
	pending int64
	// retryAt is when that is next tried, and retryPause the last pause before a try.
	retryAt, retryPause time.Duration
	// pastSettled is set once what earlier processes have left is known, or no longer matters.
	pastSettled       bool
	leaving, handsOff bool
	follow            followState
	// backoff is the last one that followed a failed term.
	backoff time.Duration

	now     time.Duration
	actions []Action
}

// New returns a machine that waits for Join.
func New(config Config) *Machine {
	config.FirstBackoff, config.MaxBackoff = cmp.Or(config.FirstBackoff, firstBackoff), cmp.Or(config.MaxBackoff, maxBackoff)
	return &Machine{Config: config}
}

// Pending reports whether a demotion has yet to succeed, and is not put off.
func (m *Machine) Pending() bool { return m.pending != 0 && !m.handsOff }

// AwaitsPast reports whether the driver should find out what earlier processes have
// left, and say so with Inherit, whose token is zero if they have left nothing.
func (m *Machine) AwaitsPast() bool { return m.Demote && !m.pastSettled }

// Wake returns the time at which the machine needs a Tick, or election.Never.
func (m *Machine) Wake() time.Duration {
	switch {
	case m.stage == delaying:
		return m.term.began + m.TakeoverDelay
	case m.stage == idle && m.Pending() && !m.leaving:
		return m.retryAt
	case m.stage == idle:
		return m.followAt()
	}
	return election.Never
}

// Step advances the machine. The result is valid until the next Step.
func (m *Machine) Step(now time.Duration, event Event) []Action {
	m.now, m.actions = now, m.actions[:0]
	switch event := event.(type) {
	case Join:
		// The stage is not idle if the work or a hook has panicked.
		m.stage, m.leaving, m.retryAt, m.retryPause = idle, false, now, 0
		m.report(election.Join{}, election.Suspend{Suspended: m.Pending()})
	case Leave:
		m.leaving = true
	case Inherit:
		m.inherit(event.Token)
	case HandsOff:
		// During a term, its end does the reporting.
		if m.handsOff = event.On; m.stage == idle && m.pending != 0 {
			m.report(election.Suspend{Suspended: m.Pending()})
		}
	case Leader:
		m.follow.note(event)
	case Begin:
		m.follow = followState{}
		m.stage, m.term = delaying, term{Begin: event, began: now, toFence: event.Unfenced}
	case Stop:
		m.term.Stopped = event.Cause
	case Expire:
		if m.term.expired = true; m.stage == draining && m.term.holds.Open > 0 {
			m.drained()
		}
	case Done:
		m.done(event)
	case Returned:
		m.returned(event.Outcome)
	case Holds:
		if m.stage == draining {
			m.term.holds = event
			m.drained()
		}
	}
	switch due := now >= m.Wake(); {
	case m.stage == delaying && (due || m.term.Stopped != nil):
		m.prepare()
	case m.stage == idle && due && m.Pending():
		m.begin(retrying, Demote{Token: m.pending, Retry: true})
	case m.stage == idle && due:
		m.follow.called = m.follow.leader
		m.begin(following, Follow{m.follow.leader.Holder})
	}
	return m.actions
}

func (m *Machine) emit(action Action) { m.actions = append(m.actions, action) }

func (m *Machine) report(events ...election.Event) { m.emit(Report{events}) }

// begin enters the stage that waits for the answer to an action.
func (m *Machine) begin(stage stage, action Action) {
	m.stage = stage
	m.emit(action)
}

// prepare takes the next step towards the work.
func (m *Machine) prepare() {
	switch t := &m.term; {
	case t.Stopped != nil:
		m.windUp(Outcome{Clean: true})
	case m.Accept && t.reached < accepting:
		t.reached = accepting
		m.begin(accepting, Accept{})
	case m.Fence && len(t.toFence) > 0:
		m.begin(fencing, Fence{t.toFence[0]})
		t.toFence = t.toFence[1:]
	case t.reached < promoting && (m.Promote || m.Demote):
		// This term's demotion will also undo whatever an earlier one has left.
		t.reached, m.pastSettled = promoting, true
		if m.Demote {
			m.pending = t.Token
		}
		m.begin(promoting, Promote{})
	default:
		t.reached = serving
		m.begin(serving, Serve{Announce: m.Staged() || m.HandsOff || len(t.Unfenced) > 0})
	}
}

func (m *Machine) done(result Done) {
	switch m.stage {
	case accepting:
		if result.Err == nil || m.term.Stopped != nil {
			m.prepare()
		} else {
			m.windUp(Outcome{Clean: true, Reason: format.DeclineReason(result.Err), Backoff: true})
		}
	case following:
		m.followed(result)
	case fencing:
		m.prepared(HookFence, result)
	case promoting:
		m.prepared(HookPromote, result)
	case demoting:
		if !m.demoted(result) {
			m.term.demoteFailure = format.FailureReason(HookDemote, result.Err)
		}
		m.finish()
	case retrying:
		if m.stage = idle; m.demoted(result) {
			m.emit(Demoted{})
			m.report(election.Suspend{})
		}
	default:
	}
}

func (m *Machine) prepared(hook string, result Done) {
	switch cause := m.term.Stopped; {
	case result.Err == nil:
		m.prepare()
	case cause != nil:
		m.windUp(Outcome{Reason: "the " + hook + " hook was cut short: " + cause.Error()})
	default:
		m.emit(Failed{Hook: hook, Err: result.Err})
		m.windUp(Outcome{Reason: format.FailureReason(hook, result.Err), Backoff: true})
	}
}

func (m *Machine) returned(outcome Outcome) {
	if m.stage == serving {
		m.windUp(outcome)
	} else {
		m.term.outcome = outcome
		m.end()
	}
}

// windUp starts on the end of a term whose work has returned, or will not start.
func (m *Machine) windUp(outcome Outcome) {
	m.term.outcome = outcome
	m.begin(draining, Drain{})
}

func (m *Machine) drained() {
	t := &m.term
	open := t.holds.Open > 0
	demote := m.Demote && t.reached >= promoting
	if t.Stopped == nil && (open || demote || m.Finish) {
		// This starts the stop timeout, so that what follows cannot keep the term for ever.
		t.Stopped = ErrWorkEnded
		m.report(election.Resign{Cause: ErrWorkEnded})
		if m.handsOff {
			// Until now the election could let others take the role again. Any news of that comes before the answer.
			m.begin(draining, Drain{})
			return
		}
	}
	if open && !t.expired {
		return
	}
	if open || t.holds.Unfinished {
		t.outcome.Clean, t.outcome.Reason = false, "a hold was still open when its time was up"
	}
	if m.retryPause = 0; m.handsOff {
		t.outcome.Clean, t.outcome.Reason = false, format.ReasonHandsOff
		m.finish()
	} else if demote {
		m.begin(demoting, Demote{Token: t.Token})
	} else {
		m.finish()
	}
}

// demoted reports whether a demotion has succeeded, and otherwise plans the next try.
func (m *Machine) demoted(result Done) bool {
	if result.Err == nil {
		m.pending = 0
		return true
	}
	m.retryPause = m.longer(m.retryPause)
	m.retryAt = m.now + m.retryPause
	m.emit(Failed{HookDemote, result.Err, m.retryAt})
	return false
}

func (m *Machine) finish() {
	if m.Finish {
		m.begin(finishing, Finish{m.term.outcome})
	} else {
		m.end()
	}
}

// end gives the term's outcome to the election, which may then release it.
func (m *Machine) end() {
	t, outcome := m.term, m.term.outcome
	if t.demoteFailure != "" {
		outcome.Clean, outcome.Reason = false, t.demoteFailure
	}
	if t.reached == serving && m.now-t.began > m.MaxBackoff {
		m.backoff = 0
	}
	// All of these come before WorkEnded, after which the member could release and stand again.
	events := []election.Event{election.Suspend{Suspended: m.Pending()}}
	var end End
	if outcome.NoRelease {
		events, end.Withheld = append(events, election.Abandon{}), cmp.Or(outcome.Reason, "the work may not have stopped")
	}
	ended := election.WorkEnded{Clean: outcome.Clean, Reason: outcome.Reason, Idle: t.reached < promoting}
	byItself := t.Stopped == nil || errors.Is(t.Stopped, ErrWorkEnded)
	ended.Failed = outcome.Backoff || t.demoteFailure != "" || byItself && !outcome.Clean
	if outcome.Leave {
		m.leaving, events = true, append(events, election.Leave{})
	} else if outcome.Backoff {
		m.backoff = m.longer(m.backoff)
		ended.Backoff, ended.PreemptBackoff = m.backoff, preemptFactor*(m.backoff-m.FirstBackoff)
	}
	m.begin(idle, end)
	m.report(append(events, ended)...)
}

func (m *Machine) inherit(token int64) {
	if m.AwaitsPast() && token != 0 {
		m.pending, m.retryAt = token, m.now
		m.emit(Inherited{token})
		m.report(election.Suspend{Suspended: m.Pending()})
	}
	m.pastSettled = true
}

func (m *Machine) longer(last time.Duration) time.Duration {
	return min(max(2*last, m.FirstBackoff), m.MaxBackoff)
}
