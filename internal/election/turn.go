package election

import (
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// watchers is how many candidates watch the record, and how many registrations
// each of the others watches.
const watchers = 3

// turnAt returns when the candidates ahead of this one have had their time (rule 8).
func (m *Machine) turnAt() time.Duration {
	open, ahead, _ := m.turn()
	return max(open+ahead*m.lease/4, m.rankAt())
}

// turn returns when the first candidate may try, and how many try before this one by rule 8.
// contested is false if the role is meant for this member.
func (m *Machine) turn() (open, ahead time.Duration, contested bool) {
	r, policy, steady := &m.record, m.policy(), m.candidates.steadySince
	open = m.freeAt()
	switch target := policy.Handover.To; {
	case policy.Handover.Preempts && m.candidates.ranked:
		// Progress ranks before the priority that has asked for this.
	case target == m.Self.ID:
		return open, 0, false
	case target != "":
		// The role is kept for a lease, unless the target is known to be absent.
		if !m.listedSince(steady) || m.targetListed() {
			open = max(open, steady) + r.Record.Lease.Duration()
		}
	case policy.Handover.Asked, policy.Paused, policy.Cordons(r.Record.ID):
		// The operator's word comes before a reclaim.
	case m.ReclaimDelay > 0 && !r.Record.HistoryEntry().Clean:
		if m.heldLast() {
			return open, 0, false
		}
		open += m.ReclaimDelay
	}
	if policy.Paused || m.ranked() {
		return open, 0, !policy.Paused
	}
	_, count := m.ahead()
	return open, time.Duration(count), true
}

// relistAt returns when a contender lists the candidates again, in case it waits for one that has gone.
func (m *Machine) relistAt() time.Duration {
	if to := m.policy().Handover.To; to != "" && to != m.Self.ID && !m.listedSince(m.candidates.steadySince) && !m.targetListed() {
		return m.freeAt()
	}
	// The pause keeps the listing out of the way of a successor that is alive.
	open, ahead, _ := m.turn()
	at := open + min(m.lease/16, 20*time.Millisecond)
	return when(ahead > 0 && !m.listedSince(at), at)
}

// preemptAt returns when a contender asks a holder of a lower priority for the role.
func (m *Machine) preemptAt() time.Duration {
	c := &m.candidates
	if m.PreemptAfter == 0 || m.record.Record.Priority >= m.Self.Priority || m.heldLast() || m.record.Record.Chosen {
		return Never
	}
	_, ahead := m.ahead()
	return max(c.steadySince, c.registeredAt, m.preemptBackoffUntil) + m.PreemptAfter + time.Duration(ahead)*m.lease/4
}

// chosen reports whether a takeover by this member would complete an operator's handover.
func (m *Machine) chosen() bool {
	r := m.record.Record
	switch handover := r.Policy.Handover; {
	case handover.Preempts:
		return false
	case handover.To != "":
		return handover.To == m.Self.ID
	case handover.Asked:
		return !m.heldLast()
	}
	// The removal of the marker shows only in the reason.
	return r.State == format.Released && r.Reason == ErrHandover.Error() && !m.heldLast()
}

// watchesRecord reports whether the member is among the first to try. The last holder
// is until it has a successor, because only then is its real place known.
func (m *Machine) watchesRecord() bool {
	if !m.isCandidate() || !m.eligible() {
		return m.isCandidate() && m.follows
	}
	policy := m.policy()
	_, ahead := m.ahead()
	return m.follows || ahead < watchers || m.record.newest.Process == m.Self.Process ||
		policy.Handover.To == m.Self.ID || policy.Paused && m.exemptFromPause() || m.heldLast() && m.ReclaimDelay > 0
}

// ahead returns the nearest few eligible candidates before this one. The record's
// holder is not a candidate. If that is this member, it comes last.
func (m *Machine) ahead() (nearest [watchers]*format.Registration, count int) {
	c, holder := &m.candidates, ""
	if m.record.Record != nil {
		holder = m.record.Record.Process
	}
	end := c.position
	if holder == m.Self.Process {
		end = len(c.list)
	}
	for i := end - 1; i >= 0 && count < watchers; i-- {
		if other := &c.list[i]; other.Process != holder && other.Process != m.Self.Process && m.policy().Admits(*other) {
			nearest[count] = other
			count++
		}
	}
	return nearest, count
}

func (m *Machine) heldLast() bool { return m.record.newest.ID == m.Self.ID }

func (m *Machine) targetListed() bool {
	policy := m.policy()
	return slices.ContainsFunc(m.candidates.list, func(c format.Registration) bool { return c.ID == policy.Handover.To && policy.Admits(c) })
}
