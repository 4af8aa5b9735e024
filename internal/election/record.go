package election

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// recordState is what the member knows of the record.
type recordState struct {
	view
	// known is set while a swap may be based on the view.
	known bool
	// stale asks for a read.
	stale  bool
	readAt time.Duration
	// watched is set if the last read asked for a notice.
	watched bool
	// swapAt delays a second swap on a revision that has just failed.
	swapAt time.Duration

	// met is set once any sign of the group has been seen.
	met bool
	// newest and longest outlive the store's data (rule 6).
	newest  format.Record
	longest time.Duration
	// longestSeen is when a seat or the record last had so long a lease.
	longestSeen time.Duration

	// steadySince is when the holder or the policy last changed.
	steadySince time.Duration

	attempts []attempt
}

// view is one swap of a member's, as first seen, under the latest policy.
type view struct {
	format.Snapshot
	since time.Duration
	// doubted is set if the revision may have come from a backup.
	doubted bool
	// lostBy is a newcomer's doubt: the latest time at which the store may have lost a later revision (rule 11).
	lostBy time.Duration
	// explained is set once the wait for either has been announced.
	explained bool
}

// unchanged reports whether nobody has written the record since the view, whatever the connection.
func (v *view) unchanged(s format.Snapshot) bool {
	return s.Revision.Epoch == v.Revision.Epoch && s.Revision.Version == v.Revision.Version
}

// attempt is a swap that would begin or extend a term, and is not yet confirmed.
type attempt struct {
	number   uint64
	sent     time.Duration
	session  uint64
	takes    bool
	previous Previous
}

func (m *Machine) planRecord() {
	if !m.ready(&m.recordLane) {
		return
	}
	r := &m.record
	if r.known && !r.stale && m.due(r.swapAt) {
		if next, ok := m.nextRecord(); ok {
			m.swap(next)
			return
		}
	}
	// Looking once per lease bounds the cost of a lost notice, and is all that
	// members far back in the line do. Work that no renewal speaks for any more
	// needs to hear sooner of a successor.
	interval := m.lease
	if m.term != nil && m.term.working && !m.term.renewable {
		interval = m.lease / 4
	}
	readAt := m.onGrid(r.readAt + interval)
	if m.recordLane.trouble != nil {
		readAt = min(readAt, r.readAt+m.standbyTimeout())
	}
	watch := m.atFront()
	if r.stale || watch && !r.watched || m.due(readAt) {
		r.stale, r.watched = false, watch
		m.send(&m.recordLane, Call{Op: OpRead, Watch: watch}, m.recordTimeout())
	}
}

// recordTimeout lets a slow store use all the time that a holder has. A store
// gives up sooner on a connection that is silent.
func (m *Machine) recordTimeout() time.Duration {
	if m.term != nil && !m.term.expired {
		return max(m.deadlines().Stop-m.now.Clock, m.lease/4)
	}
	return m.standbyTimeout()
}

// standbyTimeout is also how long a member waits before it says why it cannot join.
func (m *Machine) standbyTimeout() time.Duration {
	return min(max(m.lease/2, 3*time.Second), 5*time.Second) << m.stretch
}

// nextRecord returns what the record should become now, if anything.
func (m *Machine) nextRecord() (format.Record, bool) {
	r := &m.record
	switch {
	case m.holdsRecord():
		return m.renewOrRelease()
	case m.phase != inside:
		return format.Record{}, false
	case r.Record == nil && m.newcomer():
		return m.founding(), true
	case m.dataLost():
		// The vanished holder's lease may be known only from its seat.
		lost := r.newest
		// A term may have followed a released founding unseen, which is unknown and unclean.
		lost.Clean = lost.Clean && lost.State == format.Lost
		lost.State, lost.Process, lost.Lease, lost.Serial = format.Lost, "", format.MillisOf(r.longest), lost.Serial+1
		lost.Loss = max(lost.Loss+1, m.now.Wall.UnixMilli())
		// The record that looks older may have had a holder since the loss.
		if r.Record != nil {
			lost.Unfenced = withHolders(lost.Unfenced, previousOf(*r.Record).Unfenced...)
		}
		return lost, m.listedSince(r.since)
	case m.term != nil:
	case m.myTurn():
		now, policy := format.Stamp(m.now.Wall), r.Record.Policy
		policy.Handover = format.Handover{}
		var lastServed string
		if m.Staged {
			lastServed = cmp.Or(r.Record.LastServed, r.Record.ID)
		}
		return format.Record{
			State: format.Held, ID: m.Self.ID, Process: m.Self.Process, Address: m.Self.Address, Priority: m.Self.Priority,
			Token: max(r.newest.Token+1, m.now.Wall.UnixMilli(), m.recovery.storeTime), Lease: m.Self.Lease,
			Since: now, Updated: now, Number: r.newest.Number + 1, Serial: r.newest.Serial + 1,
			Starting: m.Staged, Unfenced: previousOf(*r.Record).Unfenced, LastServed: lastServed, Policy: policy, Loss: r.Record.Loss,
		}, true
	case m.mayPreempt():
		policy := r.Record.Policy
		policy.Handover = format.Handover{Asked: true, To: m.Self.ID, Preempts: true}
		return r.Record.WithPolicy(policy, m.now.Clock-r.since), true
	}
	return format.Record{}, false
}

// newcomer reports whether the member may believe what it finds. One that has
// waited long for first contact may have been waiting while the store was wiped.
func (m *Machine) newcomer() bool {
	return !m.record.met && m.now.Clock-m.joinedAt <= m.lease
}

// dataLost reports whether the store has forgotten something that this member knows.
func (m *Machine) dataLost() bool {
	r := &m.record
	return r.Record == nil || r.Record.OlderThan(r.newest) ||
		r.Record.State == format.Lost && r.Record.Lease.Duration() < r.longest
}

// freeAt returns when the last holder is sure to have stopped (rules 5, 6 and 11).
func (m *Machine) freeAt() time.Duration {
	r := &m.record
	return max(m.freeIfComplete(), r.lostBy+r.longest)
}

// freeIfComplete is freeAt for a store that shows no sign of a loss.
func (m *Machine) freeIfComplete() time.Duration {
	r := &m.record
	switch {
	case r.doubted:
		return r.since + r.longest
	case r.Record.State == format.Released:
		return r.since
	}
	return r.since + r.Record.Lease.Duration()
}

func (m *Machine) swap(next format.Record) {
	r := &m.record
	swap := format.Swap{From: r.Snapshot, To: next}
	if !swap.UpdatesPolicy() {
		// The call's ID serves as the attempt's number.
		swap.To.Attempt = m.calls + 1
	}
	if swap.Takes() || swap.Renews() {
		r.attempts = slices.DeleteFunc(r.attempts, func(a attempt) bool { return m.now.Clock-a.sent > m.lease })
		r.attempts = append(r.attempts, attempt{
			number: swap.To.Attempt, sent: m.now.Clock, session: r.Session, takes: swap.Takes(),
			previous: previousOf(*r.Record),
		})
	}
	m.send(&m.recordLane, Call{Op: OpSwap, Swap: swap}, m.recordTimeout())
}

// mayHaveTaken reports whether a takeover's outcome is still to be read.
func (m *Machine) mayHaveTaken() bool {
	r := &m.record
	return len(r.attempts) > 0 && (m.recordLane.busy() || !r.known)
}

func (m *Machine) recordReplied(call Call, reply Reply) {
	r := &m.record
	switch {
	case reply.Err == nil && call.Op == OpRead:
		m.noteRecovery(reply.Snapshot)
		m.observe(reply.Snapshot)
	case reply.Err == nil:
		written := call.Swap.To
		if written.State == format.Lost && !isFounding(written) {
			m.emit(DataLost{Wait: written.Lease.Duration()})
		}
		// A swap fires this member's own watch, or makes a record that has none.
		r.watched = false
		m.observe(format.Snapshot{Revision: reply.Revision, Record: &written, Session: call.Swap.From.Session})
	case call.Op == OpSwap:
		if m.term != nil && call.Swap.Releases() && errors.Is(reply.Err, store.ErrConflict) {
			m.term.releases--
		}
		// Rule 3: only a read can tell what became of this or an earlier attempt.
		r.known, r.stale, r.swapAt = false, true, m.now.Clock+m.retryDelay()
	default:
		r.known, r.stale, m.recovery.missed = false, true, true
		m.recordLane.retryAt = m.now.Clock + m.retryDelay()
		if errors.Is(reply.Err, format.ErrUnreadable) {
			m.loseTerm(errRecordLost)
		}
	}
}

// observe takes in the record as read, or as just written.
func (m *Machine) observe(snapshot format.Snapshot) {
	r := &m.record
	first := r.view == view{}
	if first || snapshot.Revision != r.Revision {
		// A session can survive a restore from backup, but a connection cannot.
		// A later revision needs no doubt: its writer has had the same ones.
		broken := snapshot.Revision.Connection != r.Revision.Connection || snapshot.Revision.Epoch != r.Revision.Epoch
		// An operator has had none, so a change of policy neither ends the doubt nor restarts the wait.
		if !broken && snapshot.Record != nil && r.Record != nil && snapshot.Record.SameSwap(*r.Record) {
			r.Snapshot = snapshot
		} else {
			r.view = view{Snapshot: snapshot, since: m.now.Clock, doubted: broken && !m.newcomer(), lostBy: longAgo}
			if broken && m.newcomer() {
				r.lostBy = max(m.recovery.recovered, m.recovery.returned)
			}
		}
		r.swapAt = 0
	}
	r.known, r.readAt = true, m.now.Clock
	r.met = r.met || snapshot.Record != nil || snapshot.Remnant
	if record := snapshot.Record; record != nil {
		m.noteLease(record.Lease.Duration())
		if !record.OlderThan(r.newest) {
			if record.Token != r.newest.Token {
				m.announceHolder(*record)
			}
			m.noteUncleanEnd(*record)
			m.notePolicy(*record)
			r.newest = *record
			m.confirm(*record)
		}
	}
	m.checkTerm()
}

func (m *Machine) announceHolder(record format.Record) {
	if m.established && record.State == format.Held && record.Process != m.Self.Process {
		m.emit(Following{Record: record})
	}
}

func (m *Machine) noteLease(lease time.Duration) {
	if r := &m.record; lease >= r.longest {
		r.longest, r.longestSeen = lease, m.now.Clock
	}
}

// forgetLongLease keeps a member that left long ago from slowing every recovery.
// It needs a term that is beyond doubt, and reports whether it needs a listing too.
func (m *Machine) forgetLongLease() (needsListing bool) {
	r := &m.record
	overdue := r.longestSeen + r.longest
	if r.longest == m.lease || r.since <= overdue || r.doubted || m.dataLost() || r.Record.State != format.Held {
		return false
	}
	if !m.listedSince(overdue) {
		return true
	}
	r.longest, r.longestSeen = max(m.lease, r.Record.Lease.Duration()), m.now.Clock
	for _, seat := range m.line.seats {
		m.noteLease(seat.Lease)
	}
	return false
}

// confirm credits the one attempt that the record shows (rule 3).
func (m *Machine) confirm(record format.Record) {
	r := &m.record
	if record.State != format.Held || record.Process != m.Self.Process {
		return
	}
	i := slices.IndexFunc(r.attempts, func(a attempt) bool { return a.number == record.Attempt })
	if i < 0 {
		return
	}
	confirmed := r.attempts[i]
	r.attempts = slices.Delete(r.attempts, 0, i+1)
	if confirmed.takes {
		m.beginTerm(record.Token, confirmed)
	} else {
		m.extendTerm(record.Token, confirmed)
	}
}
