package election

import (
	"math"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

const (
	// Never is the time of something that only an event can make due.
	Never = time.Duration(math.MaxInt64)
	// longAgo comes before every reading of the clock, and leaves room to add a lease.
	longAgo = time.Duration(math.MinInt64 / 2)
	atOnce  = longAgo

	// leaveTimeout bounds the wait for a store that is out of reach. The lease and
	// the session then clean up instead.
	leaveTimeout = 2 * time.Second
)

// Config describes the member.
type Config struct {
	Self format.Member
	// StopTimeout is how long the lease is renewed for work that was told to stop.
	StopTimeout time.Duration
	// PreemptAfter, unless zero, is how long the member stands by a holder of a
	// lower priority before it asks for the role.
	PreemptAfter time.Duration
	// ReclaimDelay is the last holder's head start after an unclean end.
	ReclaimDelay time.Duration
	// Staged is set if time passes between Begin and Started.
	Staged bool
	// ProgressTimeout is the longest that a Measure takes, on any member.
	ProgressTimeout time.Duration
}

type phase int

const (
	outside phase = iota
	inside
	leaving
)

// Machine is one member's side of the election. It is not safe for concurrent use.
type Machine struct {
	Config
	lease time.Duration

	phase             phase
	joinedAt, leaveBy time.Duration
	// established is set once the member has registered. From then on it outlasts
	// any error, as a person may not be there to restart it.
	established bool
	// failure is set when the store is gone for good.
	failure error

	unhealthy, suspended, follows     bool
	backoffUntil, preemptBackoffUntil time.Duration

	calls
	record     recordState
	term       term
	candidates candidateState
	news       news
	progress   progress
	// lastMeasure numbers them, so that a late answer is not taken for a fresh one.
	lastMeasure uint64

	now     Now
	actions []Action
}

// New returns a machine that is outside its group.
func New(config Config) *Machine {
	lease := config.Self.Lease.Duration()
	return &Machine{Config: config, lease: lease, follows: format.Ranked(config.Self.Process), record: recordState{longest: lease, recovered: longAgo, returned: longAgo}}
}

// Step advances the machine. The result is valid until the next Step.
func (m *Machine) Step(now Now, event Event) []Action {
	m.now, m.actions = now, m.actions[:0]
	// Deadlines come before the event, or a late reply would revive an expired term.
	m.enforceDeadlines()
	m.apply(event)
	if m.phase == outside {
		return m.actions
	}
	m.enforceDeadlines()
	m.timeOut(&m.recordSlot)
	m.timeOut(&m.candidateSlot)
	m.forgetLongLease()
	m.updateProgress()
	if m.reached(m.explainWaitAt()) {
		m.explainWait()
	}
	if next, at := m.nextSwap(); m.reached(at) {
		m.sendSwap(next(m))
	} else if m.reached(m.readAt()) {
		m.sendRead()
	}
	if op, at := m.nextCandidateCall(); m.reached(at) {
		m.sendCandidateCall(op)
	}
	m.finishLeaving()
	return m.actions
}

// Wake returns the time at which the machine needs a Tick.
func (m *Machine) Wake() time.Duration {
	if m.phase == outside {
		return Never
	}
	_, swapAt := m.nextSwap()
	_, candidateCallAt := m.nextCandidateCall()
	return min(m.deadlineAt(), m.recordSlot.timeoutAt(), m.candidateSlot.timeoutAt(), m.explainWaitAt(), m.measureAt(),
		swapAt, m.readAt(), candidateCallAt, m.leaveBy, when(!m.reached(m.backoffUntil), m.backoffUntil))
}

func (m *Machine) apply(event Event) {
	switch event := event.(type) {
	case Join:
		m.phase, m.joinedAt, m.leaveBy, m.established, m.failure = inside, m.now.Clock, Never, false, nil
		m.recordSlot, m.candidateSlot = slot{}, slot{}
		m.candidates, m.suspended, m.progress = candidateState{steadySince: m.candidates.steadySince}, false, progress{}
		m.record.known, m.record.stale, m.record.listedAt = false, true, longAgo
	case Leave:
		m.leave()
	case Changed:
		m.notified(event.Change)
	case Abandon:
		m.expire(ErrNotRenewed)
	case Health:
		m.news.check = m.obstacleSince(m.news.check, m.unhealthy, event.Reason, 0)
		if m.unhealthy = !event.Healthy; m.unhealthy {
			m.stopWork(draining, Unhealthy(event.Reason))
		}
	case Suspend:
		m.news.suspension = m.obstacleSince(m.news.suspension, m.suspended, event.Reason, event.RetryAt)
		m.suspended = event.Suspended
	case Describe:
		m.describe(event)
	case Follow:
		m.follows = true
	case Measured:
		m.measured(event)
	case Started:
		m.term.started = true
	case Resign:
		m.stopWork(draining, event.Cause)
	case WorkEnded:
		m.workEnded(event)
	case Reply:
		m.receive(event)
	}
}

func (m *Machine) notified(change format.Change) {
	if change&format.Reconnected != 0 {
		m.recordSlot.retryAt, m.candidateSlot.retryAt = atOnce, atOnce
	}
	if change&format.PolicyChanged != 0 {
		m.candidates.overtaken, m.candidates.watching = true, nil
	}
	if change&(format.RecordChanged|format.PolicyChanged|format.Reconnected) != 0 {
		m.record.stale = true
	}
	if change&(format.MembersChanged|format.Reconnected) != 0 {
		m.candidates.invalidate()
	}
}

func (m *Machine) emit(action Action) { m.actions = append(m.actions, action) }

func (m *Machine) reached(at time.Duration) bool { return m.now.Clock >= at }

func (m *Machine) healthy() bool { return m.fit() && m.progress.failure.Reason == "" }

// fit is healthy, whatever the progress.
func (m *Machine) fit() bool { return !m.unhealthy && !m.suspended && m.reached(m.backoffUntil) }

func (m *Machine) leave() {
	if m.phase == inside {
		m.phase = leaving
		m.stopWork(draining, ErrLeaving)
	}
}

func (m *Machine) finishLeaving() {
	if m.phase != leaving || m.term.working() {
		return
	}
	m.leaveBy = min(m.leaveBy, m.now.Clock+leaveTimeout)
	settled := m.term.state == noTerm && !m.candidates.inStore && !m.mayHaveTaken()
	if settled || m.failure != nil || m.reached(m.leaveBy) {
		m.exit(m.failure)
	}
}

func (m *Machine) exit(err error) {
	m.closeTerm(false)
	m.phase, m.recordSlot, m.candidateSlot, m.record.attempts = outside, slot{}, slot{}, nil
	m.emit(Left{Err: err})
}
