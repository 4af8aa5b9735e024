package election

import (
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// yield is how long a member leaves the store to its heir after a release.
const yield = 5 * time.Millisecond

// term lasts from a confirmed takeover until the work has ended and the record
// is released or past saving.
type term struct {
	token   int64
	session uint64
	// confirmed is when the last confirmed swap was sent.
	confirmed time.Duration

	began     bool
	started   bool
	working   bool
	renewable bool
	expired   bool
	overran   bool
	// cause is why the work was told to stop, and stopBy its time limit.
	cause  error
	stopBy time.Duration
	ending WorkEnded
	// releases counts those that may have been applied, all sent over releaseLink.
	releases    int
	releaseLink uint64
}

// Validity returns how long a term lasts from the sending of a swap (rule 2).
func Validity(lease time.Duration) time.Duration { return lease * 9 / 10 }

// TimeLeft returns how long an inspected term is valid unless it is renewed.
func TimeLeft(seen format.Inspection) time.Duration {
	if r := seen.Record; r != nil && r.State == format.Held && seen.Age >= 0 {
		return max(Validity(r.Lease.Duration())-seen.SinceRenewal(), 0)
	}
	return 0
}

func (m *Machine) deadlines() Deadlines {
	return Deadlines{Stop: m.term.confirmed + m.lease*3/4, Expire: m.term.confirmed + Validity(m.lease)}
}

func (m *Machine) beginTerm(token int64, taken attempt) {
	if m.term != nil {
		return
	}
	t := &term{token: token, session: taken.session, confirmed: taken.sent}
	m.term = t
	m.line.invalidate()
	if m.phase != inside || !m.fit() || taken.session != m.record.Session || m.now.Clock >= m.deadlines().Stop {
		// The record is ours but of no use. Hand it on.
		t.ending = WorkEnded{Clean: true, Idle: true, Reason: "the term never began"}
		return
	}
	t.began, t.working, t.renewable = true, true, true
	taken.previous.Recovered = m.recoveredAt()
	m.emit(Begin{Token: token, Previous: taken.previous, Deadlines: m.deadlines()})
}

func (m *Machine) extendTerm(token int64, renewed attempt) {
	t := m.term
	if t == nil || t.token != token || t.expired {
		return
	}
	t.confirmed = renewed.sent
	if t.working {
		m.emit(Extend{Deadlines: m.deadlines()})
	}
}

// holdsRecord reports whether the view shows this member's valid term.
func (m *Machine) holdsRecord() bool {
	t := m.term
	if t == nil || t.expired || m.dataLost() {
		return false
	}
	// A release whose reply was lost may have let a successor in, before a restore
	// brought the held record back. Releasing that again would let in a second.
	if t.releases > 0 && m.record.Revision.Connection != t.releaseLink {
		return false
	}
	return m.record.Record.HeldBy(m.Self.Process, t.token)
}

// renewOrRelease is the holder's next swap (rules 1 and 4). A term that has
// expired is never released: the record that shows it may be from a backup, and
// its release would vouch for a successor's work.
func (m *Machine) renewOrRelease() (format.Record, bool) {
	t, next := m.term, *m.record.Record
	announce := t.started && next.Starting
	if t.started {
		next.Starting, next.Unfenced, next.LastServed = false, nil, ""
	}
	if !t.working {
		t.releases, t.releaseLink = t.releases+1, m.record.Revision.Connection
		next.Idle = t.ending.Idle
		return next.Release(m.now.Wall, t.ending.Clean, t.ending.Reason), true
	}
	return next.Renew(m.now.Wall), t.renewable && (announce || m.due(m.onGrid(t.confirmed+m.lease/4)))
}

// checkTerm compares the term with a new view.
func (m *Machine) checkTerm() {
	t, record := m.term, m.record.Record
	switch {
	case t == nil:
	case m.holdsRecord():
		if m.record.Session != t.session {
			m.loseTerm(errSessionLost)
		}
		m.obeyPolicy()
	case !t.working:
		m.closeTerm(record != nil && record.Token == t.token && record.State == format.Released)
	case record != nil && record.State == format.Held && record.Process != m.Self.Process:
		m.expire(errSuperseded)
	default:
		m.loseTerm(errRecordLost)
	}
}

func (m *Machine) enforceDeadlines() {
	t := m.term
	if t == nil {
		return
	}
	if t.working && t.cause == nil && m.due(m.deadlines().Stop) {
		m.stopWork(ErrNotRenewed)
	}
	if t.working && t.cause != nil && !t.overran && m.due(t.stopBy) {
		m.overrun()
	}
	if !t.expired && m.due(m.deadlines().Expire) {
		m.expire(ErrNotRenewed)
	}
}

func (m *Machine) stopWork(cause error) {
	if t := m.term; t != nil && t.working && t.cause == nil {
		t.cause, t.stopBy = cause, m.now.Clock+m.StopTimeout
		m.emit(Stop{Cause: cause})
	}
}

// loseTerm stops the work, which may use what is left of the lease to drain.
func (m *Machine) loseTerm(cause error) {
	if m.term != nil {
		m.term.renewable = false
		m.stopWork(cause)
	}
}

func (m *Machine) overrun() {
	if t := m.term; !t.overran {
		t.overran, t.renewable = true, false
		m.emit(Overrun{})
	}
}

func (m *Machine) expire(cause error) {
	t := m.term
	if t == nil || t.expired {
		return
	}
	t.expired = true
	if !t.working {
		m.closeTerm(false)
		return
	}
	m.emit(Expire{Cause: cause})
	m.loseTerm(cause)
	m.overrun()
}

func (m *Machine) workEnded(ending WorkEnded) {
	t := m.term
	if t == nil || !t.working {
		return
	}
	ending.Clean = ending.Clean && !t.overran
	if ending.Reason == "" && t.cause != nil {
		ending.Reason = t.cause.Error()
	}
	t.working, t.ending = false, ending
	m.restUntil, m.meekUntil = m.now.Clock+ending.Backoff, m.now.Clock+ending.PreemptBackoff
	if !m.holdsRecord() {
		m.closeTerm(false)
	}
}

// closeTerm forgets the term and sends the member to the back of the line.
func (m *Machine) closeTerm(released bool) {
	t := m.term
	if t == nil {
		return
	}
	m.term = nil
	m.record.attempts = nil
	m.line.unseat()
	// The store commits in order, so giving up the seat now would delay the heir.
	if released {
		m.seatLane.retryAt = m.now.Clock + yield
	}
	if t.began {
		t.ending.Clean = t.ending.Clean && released
		m.emit(Ended{Token: t.token, Released: released, WorkEnded: t.ending})
	}
}
