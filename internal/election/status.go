package election

import (
	"cmp"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// Status is what a member knows of its place in the group. It is never a reason to act.
type Status struct {
	// Joined is set from the first registration until the member begins to leave.
	Joined bool
	// Holding is set from a takeover until the term has ended.
	Holding                              bool
	Connected, Healthy, Cordoned, Paused bool
	// Obstacle is why the member is not healthy.
	Obstacle format.Obstacle
	Warning  string
	// StoreError is why calls to the store fail, or empty.
	StoreError string

	// Other is another member that holds the role, if HeldUntil has not passed.
	Other     format.Holder
	HeldUntil time.Duration
	// Leader is the member with another ID whose work has started, if the record shows one.
	Leader format.Holder
	// HandsOff is set while the member must not demote its service.
	HandsOff bool
}

// Informed reports whether the member will learn how a change of holder ends.
func (s Status) Informed() bool { return s.Connected && (s.Joined || s.Holding) }

// Status describes the member after the last Step.
func (m *Machine) Status() Status {
	s := Status{
		Joined: m.phase == inside && m.established, Holding: m.term.state != noTerm,
		Connected: m.phase != outside && m.established && m.recordSlot.err == nil,
		Healthy:   m.healthy(), Cordoned: m.policy().Cordons(m.Self.ID), Paused: m.policy().Paused,
		Obstacle: m.obstacle(), Warning: m.Self.Warning, HandsOff: m.handsOff(),
	}
	if err := m.storeError(); err != nil {
		s.StoreError = err.Error()
	}
	if r := m.record.Record; m.phase != outside && r != nil && r.State == format.Held && r.Process != m.Self.Process {
		s.Other, s.HeldUntil = format.Holder{ID: r.ID, Address: r.Address}, m.record.since+Validity(r.Lease.Duration())
		if !r.Starting && r.ID != m.Self.ID && !m.dataLost() {
			s.Leader = format.Holder{ID: r.ID, Address: r.Address, Token: r.Token}
		}
	}
	return s
}

func (m *Machine) storeError() error { return cmp.Or(m.recordSlot.err, m.candidateSlot.err) }

// TimeLeft returns how long an inspected term is valid unless it is renewed.
func TimeLeft(seen format.Inspection) time.Duration {
	if r := seen.Record; r != nil && r.State == format.Held && seen.Age >= 0 {
		return max(Validity(r.Lease.Duration())-seen.SinceRenewal(), 0)
	}
	return 0
}

func (m *Machine) reportChanges(last, next *format.Record) {
	if next.Token != last.Token {
		m.reportHolder(next)
	}
	if was, is := last.Policy, next.Policy; is.Paused != was.Paused || is.Cordons(m.Self.ID) != was.Cordons(m.Self.ID) {
		m.emit(PolicyChanged{Policy: is})
	}
}

func (m *Machine) reportHolder(record *format.Record) {
	if m.established && record.State == format.Held && record.Process != m.Self.Process {
		m.emit(Following{Record: *record})
	}
}

// explainWaitAt returns when to say why a takeover waits longer than the record suggests.
func (m *Machine) explainWaitAt() time.Duration {
	r := &m.record
	recovering := !m.reached(r.lostBy + r.longest)
	if r.explained || !r.unverified && !recovering || !m.mayContend() || m.safeAt() == Never {
		return Never
	}
	if r.unverified {
		// A live holder renews sooner than this, which verifies the record.
		return when(r.Record.State != format.Lost, max(m.swapReadyAt(), r.since+r.Record.Lease.Duration()/2))
	}
	return when(r.Record.State != format.Held, m.swapReadyAt())
}

func (m *Machine) explainWait() {
	r, wait := &m.record, max(m.freeAt()-m.now.Clock, 0).Round(time.Millisecond)
	r.explained = true
	switch {
	case r.unverified:
		m.emit(Unverified{Wait: wait})
	case r.lostBy == r.returned:
		m.emit(Recovering{Cause: WasDown, Wait: wait})
	case r.guessed:
		m.emit(Recovering{Cause: AgeUnknown, Wait: wait})
	default:
		m.emit(Recovering{Cause: Restarted, Wait: wait})
	}
}
