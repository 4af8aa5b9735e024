package election

import (
	"cmp"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// Standing is what a member knows of its place in the group. It justifies no act.
type Status struct {
	// Joined is set from the first seat until the member begins to leave.
	Joined bool
	// Holding is set from a takeover until the term has ended.
	Holding                              bool
	Connected, Healthy, Cordoned, Paused bool
	// Trouble is why calls to the store fail, or empty.
	StoreError string

	// Other is another member that holds the role, if HeldUntil has not passed.
	Other     format.Holder
	HeldUntil time.Duration
}

// Informed reports whether the member will hear how a switch ends.
func (s Status) Informed() bool { return s.Connected && (s.Joined || s.Holding) }

// Standing describes the member after the last Step.
func (m *Machine) Status() Status {
	s := Status{
		Joined: m.phase == inside && m.established, Holding: m.term != nil,
		Connected: m.phase != outside && m.established && m.recordLane.trouble == nil,
		Healthy:   !m.unhealthy && !m.benched && m.now.Clock >= m.restUntil,
		Cordoned:  m.policy().Cordons(m.Self.ID), Paused: m.policy().Paused,
	}
	if err := cmp.Or(m.recordLane.trouble, m.seatLane.trouble); err != nil {
		s.StoreError = err.Error()
	}
	if r := m.record.Record; m.phase != outside && r != nil && r.State == format.Held && r.Process != m.Self.Process {
		s.Other, s.HeldUntil = format.Holder{ID: r.ID, Address: r.Address}, m.record.since+Validity(r.Lease.Duration())
	}
	return s
}
