package election

import (
	"cmp"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// previousOf returns what the taker of a record is told. A holder whose work
// never started passes on what it was told itself, or nobody would fence the
// member that did the damage.
func previousOf(r format.Record) Previous {
	last, unfenced := format.Holder{ID: r.ID, Address: r.Address, Token: r.Token}, Unfenced(r, false)
	if !isFounding(r) && (r.State != format.Released || !r.Clean && !r.Idle) {
		unfenced = withHolders(unfenced, last)
	}
	if len(unfenced) == 0 {
		return Previous{Holder: last, Clean: true, Loss: r.Loss}
	}
	return Previous{Holder: unfenced[len(unfenced)-1], Unfenced: unfenced, Loss: r.Loss}
}

// Unfenced returns the holders that may have left work running. Unless r's own term is
// over, those are the ones before it.
func Unfenced(r format.Record, over bool) []format.Holder {
	if over {
		return previousOf(r).Unfenced
	}
	holders := slices.Clone(r.Unfenced)
	for i := range holders {
		// Too high a token only voids an operator's mark.
		holders[i].Token = cmp.Or(holders[i].Token, r.Token-1)
	}
	return holders
}

// withHolders has no bound, as any of them may be the one whose work runs on. The list
// grows only while no work starts, and only by a crash under a new name.
func withHolders(holders []format.Holder, more ...format.Holder) []format.Holder {
	holders = slices.Clone(holders)
	for _, added := range more {
		if i := slices.IndexFunc(holders, func(h format.Holder) bool { return h.ID == added.ID && h.Address == added.Address }); i >= 0 {
			added.Token = max(added.Token, holders[i].Token)
			holders = slices.Delete(holders, i, i+1)
		}
		holders = append(holders, added)
	}
	return holders
}

func (m *Machine) policy() format.Policy { return m.record.newest.Policy }

func (m *Machine) notePolicy(next format.Record) {
	r, was, is := &m.record, m.policy(), next.Policy
	if next.Token != r.newest.Token || !is.Equal(was) {
		r.steadySince = m.now.Clock
	}
	if is.Paused != was.Paused || is.Cordons(m.Self.ID) != was.Cordons(m.Self.ID) {
		m.emit(PolicyChanged{Policy: is})
	}
}

// obeyPolicy makes a holder step down if it has been told to.
func (m *Machine) obeyPolicy() {
	switch policy := m.policy(); {
	case policy.Cordons(m.Self.ID):
		m.stopWork(errCordoned)
	case policy.Handover.Preempts:
		m.stopWork(errPreempted)
	case policy.Handover.Asked:
		m.stopWork(ErrHandover)
	}
}

func (m *Machine) fit() bool { return !m.unhealthy && !m.benched && m.due(m.restUntil) }

func (m *Machine) eligible() bool { return m.fit() && m.policy().Admits(m.line.own.Registration) }

func (m *Machine) heldLast() bool { return m.record.newest.ID == m.Self.ID }

// servedLast keeps a paused group from being stuck with a holder that cannot start.
func (m *Machine) servedLast() bool { return m.record.newest.LastServed == m.Self.ID }

func (m *Machine) isTarget() bool { return m.policy().Handover.To == m.Self.ID }

// myTurn reports whether the record is free, and those ahead have had their time.
func (m *Machine) myTurn() bool {
	if !m.inLine() || !m.eligible() {
		return false
	}
	if m.policy().Paused && !m.heldLast() && !m.servedLast() && !m.isTarget() {
		return false
	}
	r, free := &m.record, m.freeAt()
	if r.doubted && !m.listedSince(r.since) {
		return false
	}
	// A live holder renews sooner than this, which ends the doubt.
	if r.doubted && !r.explained && r.Record.State != format.Lost && m.due(r.since+r.Record.Lease.Duration()/2) {
		r.explained = true
		m.emit(Unverified{Wait: max(free-m.now.Clock, 0).Round(time.Millisecond)})
	}
	if !m.due(free) {
		m.announceRecovery(free)
		return false
	}
	if m.isTarget() {
		return true
	}
	open, reclaiming := m.openAt(free)
	if reclaiming {
		return true
	}
	var ahead time.Duration
	if !m.policy().Paused {
		ahead = time.Duration(len(m.ahead()))
	}
	// Those ahead may have died unannounced. The pause keeps the listing out of
	// the way of an heir that is alive.
	if relistAt := open + min(m.lease/16, 20*time.Millisecond); ahead > 0 && m.due(relistAt) {
		m.listedSince(relistAt)
	}
	return m.due(open + ahead*m.lease/4)
}

// openAt returns when a free record is no longer kept for one member, and
// whether it is kept for this one.
func (m *Machine) openAt(free time.Duration) (open time.Duration, mine bool) {
	r, policy := &m.record, m.policy()
	switch target := policy.Handover.To; {
	case target != "":
		present := slices.ContainsFunc(m.line.seats, func(s format.Registration) bool { return s.ID == target && policy.Admits(s) })
		if present || !m.listedSince(r.steadySince) {
			return max(free, r.steadySince) + r.Record.Lease.Duration(), false
		}
	case policy.Handover.Asked, policy.Paused, policy.Cordons(r.Record.ID):
	case m.ReclaimDelay > 0 && !r.Record.HistoryEntry().Clean:
		return free + m.ReclaimDelay, m.heldLast()
	}
	return free, false
}

// mayPreempt reports whether the member should ask a lesser holder for the role.
func (m *Machine) mayPreempt() bool {
	r, policy := &m.record, m.policy()
	if m.PreemptAfter == 0 || !m.inLine() || !m.eligible() || policy.Paused || policy.Handover.Asked ||
		r.Record.State != format.Held || r.Record.Priority >= m.Self.Priority || m.heldLast() {
		return false
	}
	return m.due(max(r.steadySince, m.line.seatedAt, m.meekUntil) + m.PreemptAfter + time.Duration(len(m.ahead()))*m.lease/4)
}
