package election

import (
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// termState only moves down this list, until closeTerm goes back to noTerm.
type termState int

const (
	noTerm    termState = iota
	running             // The work runs, and the lease is renewed.
	draining            // The work has been told to stop, and the lease is still renewed.
	lost                // Renewals have ended. The work may use what is left of the lease.
	overrun             // The work has also outlasted its stop timeout.
	expired             // The term is invalid, and the work has still not ended.
	releasing           // The work has ended, and the record is to be released.
	unused              // The takeover came too late to start work, and the record is to be released.
)

// term lasts from a confirmed takeover until the work has ended and the record
// is released or past saving.
type term struct {
	state   termState
	token   int64
	session uint64
	// began is when the takeover was sent, and confirmed when the last confirmed swap was.
	began, confirmed time.Duration
	// started and ending are what the driver has said of the work. They only go into the record.
	started bool
	ending  WorkEnded
	// cause is why the work was told to stop, and stopBy its time limit.
	cause  error
	stopBy time.Duration
	// releases counts those that may have been applied, all sent over releaseConnection.
	releases          int
	releaseConnection uint64
}

func (t *term) working() bool   { return t.state >= running && t.state <= expired }
func (t *term) renewable() bool { return t.state == running || t.state == draining }
func (t *term) valid() bool     { return t.state != noTerm && t.state != expired }

// Validity returns how long a term lasts from the sending of a swap (rule 2).
func Validity(lease time.Duration) time.Duration { return lease * 9 / 10 }

func (m *Machine) deadlines() Deadlines {
	return Deadlines{Stop: m.term.confirmed + m.lease*3/4, Expire: m.term.confirmed + Validity(m.lease)}
}

// deadlineAt returns when time alone next changes the term's state (rules 2 and 4).
func (m *Machine) deadlineAt() time.Duration {
	switch t := &m.term; t.state {
	case noTerm, expired:
		return Never
	case running:
		return m.deadlines().Stop
	case draining, lost:
		return min(t.stopBy, m.deadlines().Expire)
	}
	return m.deadlines().Expire
}

func (m *Machine) enforceDeadlines() {
	for t := &m.term; m.reached(m.deadlineAt()); {
		switch {
		case t.state == running:
			m.stopWork(draining, ErrNotRenewed)
		case t.state < overrun && m.reached(t.stopBy):
			m.stopWork(overrun, t.cause)
		default:
			m.expire(ErrNotRenewed)
		}
	}
}

func (m *Machine) beginTerm(token int64, taken attempt) {
	if m.term.state != noTerm {
		return
	}
	m.term = term{state: running, token: token, session: taken.session, began: taken.sent, confirmed: taken.sent}
	m.candidates.invalidate()
	if m.phase != inside || !m.healthy() || taken.session != m.record.Session || m.reached(m.deadlines().Stop) {
		m.term.state, m.term.ending = unused, WorkEnded{Clean: true, Idle: true, Reason: "the term never began"}
		return
	}
	previous := previousOf(*taken.takes)
	if recovered := m.record.recovered; recovered != longAgo {
		previous.Recovered = m.now.Wall.Add(recovered - m.now.Clock).Round(0)
	}
	m.emit(Begin{Token: token, Previous: previous, Deadlines: m.deadlines()})
}

func (m *Machine) extendTerm(token int64, renewed attempt) {
	if t := &m.term; t.valid() && t.token == token {
		t.confirmed = renewed.sent
		if t.working() {
			m.emit(Extend{Deadlines: m.deadlines()})
		}
	}
}

// holdsRecord reports whether the view shows this member's valid term. Only then may it
// renew or release. After the term has expired, a record that shows it may be from a
// backup, and a release would let a third member in beside the successor.
func (m *Machine) holdsRecord() bool {
	t, r := &m.term, &m.record
	// The same goes for a release whose reply was lost, if a restore may have undone it since.
	mayBeUndone := t.releases > 0 && r.Revision.Connection != t.releaseConnection
	return t.valid() && !mayBeUndone && !m.dataLost() && r.Record.HeldBy(m.Self.Process, t.token)
}

// checkTerm compares the term with a new view.
func (m *Machine) checkTerm() {
	t, record, policy, holds := &m.term, m.record.Record, m.policy(), m.holdsRecord()
	switch {
	case t.state == noTerm:
	case !holds && !t.working():
		m.closeTerm(record != nil && record.Token == t.token && record.State == format.Released)
	case !holds && record != nil && record.State == format.Held && record.Process != m.Self.Process:
		m.expire(errSuperseded)
	case !holds:
		m.stopWork(lost, errRecordLost)
	case m.record.Session != t.session:
		m.stopWork(lost, errSessionLost)
	case policy.Cordons(m.Self.ID):
		m.stopWork(draining, errCordoned)
	case policy.Handover.Preempts:
		m.stopWork(draining, errPreempted)
	case policy.Handover.Asked:
		m.stopWork(draining, ErrHandover)
	}
}

// stopWork moves a term whose work runs on to a later state, and tells the driver of each step that it passes.
func (m *Machine) stopWork(to termState, cause error) {
	t, from := &m.term, m.term.state
	if !t.working() || to <= from {
		return
	}
	t.state = to
	if to == expired {
		m.emit(Expire{Cause: cause})
	}
	if from == running {
		t.cause, t.stopBy = cause, m.now.Clock+m.StopTimeout
		m.emit(Stop{Cause: cause})
	}
	if from < overrun && to >= overrun {
		m.emit(Overrun{})
	}
}

func (m *Machine) expire(cause error) {
	if m.term.working() {
		m.stopWork(expired, cause)
	} else {
		m.closeTerm(false)
	}
}

// workEnded is the only way from a working state to a release (rule 4).
func (m *Machine) workEnded(ending WorkEnded) {
	t := &m.term
	if !t.working() {
		return
	}
	t.ending = ending
	t.ending.Clean = ending.Clean && t.state < overrun && !m.policy().LeftActive
	m.explainEnd()
	m.backoffUntil, m.preemptBackoffUntil = m.now.Clock+ending.Backoff, m.now.Clock+ending.PreemptBackoff
	if m.holdsRecord() {
		t.state = releasing
	} else {
		m.closeTerm(false)
	}
}

func (m *Machine) closeTerm(released bool) {
	t := m.term
	if t.state == noTerm {
		return
	}
	m.term, m.record.attempts = term{}, nil
	m.requeue(released)
	if t.state != unused {
		t.ending.Clean = t.ending.Clean && released
		m.emit(Ended{Token: t.token, Released: released, WorkEnded: t.ending})
	}
}
