package election

import (
	"errors"
	"math"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// Never is the wake-up time of a machine that waits only for events.
const Never = time.Duration(math.MaxInt64)

// leaveTimeout bounds the wait for a store that is out of reach. The lease and
// the session then clean up instead.
const leaveTimeout = 2 * time.Second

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
	// Ordered is set if the driver sorts each line itself.
	Ordered bool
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

	phase    phase
	joinedAt time.Duration
	leaveBy  time.Duration
	// established is set once the member has been seated. From then on it
	// outlasts any error, as a person may not be there to restart it.
	established bool
	// failure is set when the store is gone for good.
	failure error

	// The two lanes keep a slow listing from delaying a renewal.
	recordLane, seatLane lane
	calls                uint64
	// stretch doubles a standby's timeouts while writes use them up. Making a
	// group takes many round trips, and on a slow link would never finish.
	stretch int

	unhealthy, benched, follows bool
	restUntil, meekUntil        time.Duration

	record   recordState
	recovery recoveryState
	line     lineState
	term     *term

	now     Now
	wake    time.Duration
	actions []Action
}

// New returns a machine that is outside its group.
func New(config Config) *Machine {
	lease := config.Self.Lease.Duration()
	return &Machine{
		Config: config, lease: lease, wake: Never,
		record: recordState{longest: lease}, recovery: recoveryState{recovered: longAgo, returned: longAgo},
	}
}

// Wake returns the time at which the machine needs a Tick.
func (m *Machine) Wake() time.Duration { return m.wake }

// Step advances the machine. The result is valid until the next Step.
func (m *Machine) Step(now Now, event Event) []Action {
	m.now, m.actions = now, m.actions[:0]
	// Deadlines come before the event, or a late reply would revive a lapsed term.
	m.enforceDeadlines()
	m.apply(event)
	m.wake = Never
	if m.phase != outside {
		m.enforceDeadlines()
		m.expireCall(&m.recordLane)
		m.expireCall(&m.seatLane)
		m.planRecord()
		m.planSeat()
		m.finishLeaving()
	}
	return m.actions
}

func (m *Machine) apply(event Event) {
	switch event := event.(type) {
	case Join:
		m.phase, m.joinedAt, m.established, m.failure = inside, m.now.Clock, false, nil
		m.recordLane, m.seatLane = lane{}, lane{}
		m.line, m.benched = lineState{}, false
		m.record.known, m.record.stale = false, true
	case Leave:
		m.leave()
	case Changed:
		m.noticeChange(event.Change)
	case Abandon:
		m.expire(ErrNotRenewed)
	case Health:
		if m.unhealthy = !event.Healthy; m.unhealthy {
			m.stopWork(ErrUnhealthy)
		}
	case Suspend:
		m.benched = event.Suspended
	case Follow:
		m.follows = true
	case Started:
		if m.term != nil {
			m.term.started = true
		}
	case Resign:
		m.stopWork(event.Cause)
	case WorkEnded:
		m.workEnded(event)
	case Reply:
		m.receive(event)
	}
}

func (m *Machine) noticeChange(change format.Change) {
	if change&format.Reconnected != 0 {
		m.recordLane.retryAt, m.seatLane.retryAt = 0, 0
	}
	if change&format.PolicyChanged != 0 {
		m.line.changes++
		m.line.watching = nil
	}
	if change&(format.RecordChanged|format.PolicyChanged|format.Reconnected) != 0 {
		m.record.stale = true
	}
	if change&(format.MembersChanged|format.Reconnected) != 0 {
		m.line.invalidate()
	}
}

func (m *Machine) emit(action Action) { m.actions = append(m.actions, action) }

// due reports whether the time has come, and otherwise asks to be woken then.
func (m *Machine) due(at time.Duration) bool {
	if m.now.Clock >= at {
		return true
	}
	m.wake = min(m.wake, at)
	return false
}

// onGrid rounds a time down to a multiple of L/100. The machines of a process share
// a clock, so their periodic calls fall due together and the client can batch them.
// The step divides L/4, so a machine keeps its place and renews no more often.
func (m *Machine) onGrid(at time.Duration) time.Duration { return at.Truncate(m.lease / 100) }

func (m *Machine) leave() {
	if m.phase == inside {
		m.phase, m.leaveBy = leaving, Never
		m.stopWork(ErrLeaving)
	}
}

func (m *Machine) finishLeaving() {
	if m.phase != leaving || m.term != nil && m.term.working {
		return
	}
	m.leaveBy = min(m.leaveBy, m.now.Clock+leaveTimeout)
	settled := m.term == nil && !m.line.registered && !m.mayHaveTaken()
	if settled || m.failure != nil || m.due(m.leaveBy) {
		m.exit(m.failure)
	}
}

func (m *Machine) exit(err error) {
	m.closeTerm(false)
	m.phase, m.wake = outside, Never
	m.recordLane, m.seatLane = lane{}, lane{}
	m.record.attempts = nil
	m.emit(Left{Err: err})
}

// lane carries one call at a time, so that its replies come in order.
type lane struct {
	// call has ID zero when the lane is free.
	call    Call
	sent    time.Duration
	retryAt time.Duration
	trouble error
	// failing is the kind of call that trouble came from, last at failedAt.
	failing  Op
	failedAt time.Duration
}

func (l *lane) busy() bool { return l.call.ID != 0 }

func (m *Machine) ready(l *lane) bool { return !l.busy() && m.due(l.retryAt) }

func (m *Machine) send(l *lane, call Call, timeout time.Duration) {
	m.calls++
	call.ID, call.Deadline = m.calls, m.now.Clock+timeout
	l.call, l.sent = call, m.now.Clock
	m.due(call.Deadline)
	m.emit(call)
}

// retryDelay keeps a failing store from being called in a tight loop.
func (m *Machine) retryDelay() time.Duration { return min(m.lease/32, 500*time.Millisecond) }

func (m *Machine) expireCall(l *lane) {
	if l.busy() && m.due(l.call.Deadline) {
		m.receive(Reply{ID: l.call.ID, Err: errNoAnswer})
	}
}

func (m *Machine) receive(reply Reply) {
	l, handle := &m.recordLane, m.recordReplied
	if reply.ID == m.seatLane.call.ID {
		l, handle = &m.seatLane, m.seatReplied
	}
	if !l.busy() || reply.ID != l.call.ID {
		return
	}
	call := l.call
	l.call = Call{}
	if store.Permanent(reply.Err) && !m.established {
		m.exit(reply.Err)
		return
	}
	if errors.Is(reply.Err, store.ErrClosed) {
		m.failure = reply.Err
		m.loseTerm(errSessionLost)
		m.leave()
	}
	if call.Op == OpSwap || call.Op == OpRegister {
		if reply.Err == nil {
			m.stretch = 0
		} else if m.term == nil && m.now.Clock-l.sent > (call.Deadline-l.sent)*3/4 {
			m.stretch = min(m.stretch+1, 3)
		}
	}
	m.reportTrouble(l, call.Op, reply)
	handle(call, reply)
}

// reportTrouble tells of the start and the end of an outage, not of each retry.
func (m *Machine) reportTrouble(l *lane, op Op, reply Reply) {
	err := reply.Err
	if errors.Is(err, store.ErrConflict) {
		err = nil
	}
	wasFine := m.recordLane.trouble == nil && m.seatLane.trouble == nil
	if err != nil {
		if wasFine || store.Permanent(err) && !store.Permanent(l.trouble) {
			m.emit(StoreError{Err: err})
		}
		l.trouble, l.failing, l.failedAt = err, op, m.now.Clock
		return
	}
	// That reads work says nothing of a refusal to write.
	if store.Permanent(l.trouble) && l.failing != op {
		return
	}
	// Nor of a full disk, unless another's swap has succeeded or the write is no longer being tried.
	unwritten := l.failing == OpRegister || l.failing == OpSwap && m.record.unchanged(reply.Snapshot)
	if unwritten && l.failing != op && m.now.Clock < l.failedAt+m.standbyTimeout() {
		return
	}
	l.trouble = nil
	if !wasFine && m.recordLane.trouble == nil && m.seatLane.trouble == nil {
		m.emit(StoreError{})
	}
}
