package election

import (
	"cmp"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// attempt is a swap that would begin or extend a term, and is not yet confirmed.
type attempt struct {
	number, session uint64
	sent            time.Duration
	// takes is the record that a takeover replaces. A renewal has none.
	takes *format.Record
}

// nextSwap returns what the member will write next, and when. It decides every swap.
func (m *Machine) nextSwap() (next func(*Machine) format.Record, at time.Duration) {
	r, ready, holds := &m.record, m.swapReadyAt(), m.holdsRecord()
	switch {
	case holds && m.term.working():
		return (*Machine).renewal, max(ready, m.renewAt())
	case holds:
		return (*Machine).release, ready
	case m.phase != inside || ready == Never:
		return nil, Never
	case r.Record == nil && m.newcomer():
		return (*Machine).founding, ready
	case m.dataLost():
		// The vanished holder's lease may be known only from its registration.
		return (*Machine).lossRecord, when(m.listedSince(r.since), ready)
	case !m.mayContend():
		return nil, Never
	}
	// This is all the say that the order of candidates has: it can delay a takeover, or ask for a handover.
	take := max(m.safeAt(), m.turnAt())
	preempt := when(r.Record.State == format.Held && !m.policy().Paused && !m.policy().Handover.Asked, m.preemptAt())
	if take > max(preempt, m.now.Clock) {
		return (*Machine).preemption, max(ready, preempt)
	}
	return (*Machine).takeover, max(ready, take)
}

// swapReadyAt returns when a swap may be based on the view.
func (m *Machine) swapReadyAt() time.Duration {
	r := &m.record
	return when(r.known && !r.stale, max(r.retryAt, m.recordSlot.readyAt()))
}

// renewAt is rule 1. That the work has started is written at once, so that no successor fences earlier holders again.
func (m *Machine) renewAt() time.Duration {
	t := &m.term
	hasNews := t.started && m.record.Record.Starting || m.mustAnswerHandsOff(m.record.Record.Policy)
	return when(t.renewable(), min(m.onGrid(t.confirmed+m.lease/4), when(hasNews, atOnce)))
}

// mayContend reports whether the member may want the role, and the operator allows it (rule 10).
func (m *Machine) mayContend() bool {
	return m.isCandidate() && !m.dataLost() && m.eligible() && m.allowed()
}

// allowed reports whether a pause lets the member take the role (rules 10 and 13).
func (m *Machine) allowed() bool {
	return (!m.policy().Paused || m.exemptFromPause()) && (!m.policy().LeftActive || m.ownsRecord())
}

func (m *Machine) policy() *format.Policy { return &m.record.newest.Policy }

func (m *Machine) eligible() bool {
	return m.healthy() && m.policy().Admits(m.candidates.own.Registration)
}

// exemptFromPause includes the member that served last, or a paused group could be stuck with a holder that cannot start.
func (m *Machine) exemptFromPause() bool {
	last := &m.record.newest
	return last.ID == m.Self.ID || last.LastServed == m.Self.ID || last.Policy.Handover.To == m.Self.ID
}

// safeAt returns the earliest time for a takeover. A record from a backup may hide a
// holder with a longer lease, which only a new listing can show.
func (m *Machine) safeAt() time.Duration {
	return when(!m.record.unverified || m.listedSince(m.record.since), m.freeAt())
}

func (m *Machine) takeover() format.Record {
	r, now, last := &m.record, format.Stamp(m.now.Wall), m.record.Record.Retire()
	next := format.Record{
		State: format.Held, ID: m.Self.ID, Process: m.Self.Process, Address: m.Self.Address, Priority: m.Self.Priority,
		// Rule 7. The clocks keep tokens rising after a loss that nobody remembers.
		Token: max(r.newest.Token+1, m.now.Wall.UnixMilli(), r.storeTime),
		Lease: m.Self.Lease, Since: now, Updated: now, Number: last.Number, Serial: r.newest.Serial + 1,
		Unfenced: previousOf(*r.Record).Unfenced, Policy: r.Record.Policy, Loss: r.Record.Loss,
		Failures: last.Failures, Lock: m.Self.Lock, Chosen: m.chosen(),
	}
	next.Policy.Handover = format.Handover{}
	if m.Staged {
		next.Starting, next.LastServed = true, cmp.Or(r.Record.LastServed, r.Record.ID)
	}
	return next
}

// held returns the holder's record. Once the work has started, the earlier holders have been fenced.
func (m *Machine) held() format.Record {
	held := *m.record.Record
	if m.term.started {
		held.Starting, held.Unfenced, held.LastServed = false, nil, ""
	}
	if m.mustAnswerHandsOff(held.Policy) {
		held.Policy.LeftActive = !held.Policy.LeftActive
	}
	return held
}

func (m *Machine) renewal() format.Record { return m.held().Renew(m.now.Wall) }

func (m *Machine) release() format.Record {
	next := m.held().Release(m.now.Wall, m.term.ending.Clean, m.term.ending.Reason)
	next.Idle, next.Failed = m.term.ending.Idle && !next.Policy.LeftActive, m.term.ending.Failed
	return next
}

func (m *Machine) preemption() format.Record {
	r, policy := &m.record, m.record.Record.Policy
	policy.Handover = format.Handover{Asked: true, To: m.Self.ID, Preempts: true}
	return r.Record.WithPolicy(policy, m.now.Clock-r.since)
}

// founding returns a group's first record. Others can see a server's age for
// themselves, but not that it was down, so that goes into the record (rule 11).
func (m *Machine) founding() format.Record {
	first := format.Record{State: format.Released, Lease: m.Self.Lease, Clean: true}
	if !m.reached(m.record.returned + m.lease) {
		first.State = format.Lost
	}
	return first
}

// lossRecord returns the record that replaces lost data (rule 6).
func (m *Machine) lossRecord() format.Record {
	r, next := &m.record, m.record.newest
	// A term may have followed a released founding unseen, and counts as unclean.
	next.Clean = next.Clean && next.State == format.Lost
	next.State, next.Process, next.Lease, next.Serial = format.Lost, "", format.MillisOf(r.longest), next.Serial+1
	next.Loss = max(next.Loss+1, m.now.Wall.UnixMilli())
	// The record that looks older may have had a holder since the loss.
	if r.Record != nil {
		next.Unfenced = withHolders(next.Unfenced, previousOf(*r.Record).Unfenced...)
	}
	return next
}

func (m *Machine) sendSwap(next format.Record) {
	r := &m.record
	swap := format.Swap{From: r.Snapshot, To: next}
	if !swap.UpdatesPolicy() {
		// The call's ID serves as the attempt's number.
		swap.To.Attempt = m.lastID + 1
	}
	if swap.Releases() {
		m.term.releases, m.term.releaseConnection = m.term.releases+1, r.Revision.Connection
	} else if swap.Takes() || swap.Renews() {
		sent := attempt{number: swap.To.Attempt, session: r.Session, sent: m.now.Clock}
		if swap.Takes() {
			sent.takes = r.Record
		}
		r.attempts = append(slices.DeleteFunc(r.attempts, func(a attempt) bool { return m.now.Clock-a.sent > m.lease }), sent)
	}
	r.recheck = false
	m.send(&m.recordSlot, Call{Op: OpSwap, Swap: swap})
}

// mayHaveTaken reports whether a takeover's outcome is still to be read.
func (m *Machine) mayHaveTaken() bool {
	return len(m.record.attempts) > 0 && (m.recordSlot.busy() || !m.record.known)
}

// confirm credits the one attempt of this process that the record shows (rules 3 and 9).
func (m *Machine) confirm(record *format.Record) {
	r := &m.record
	i := slices.IndexFunc(r.attempts, func(a attempt) bool { return a.number == record.Attempt })
	if i < 0 || record.State != format.Held || record.Process != m.Self.Process {
		return
	}
	confirmed := r.attempts[i]
	r.attempts = slices.Delete(r.attempts, 0, i+1)
	if confirmed.takes != nil {
		m.beginTerm(record.Token, confirmed)
	} else {
		m.extendTerm(record.Token, confirmed)
	}
}
