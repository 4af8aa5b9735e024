package baton

import "time"

// State is what a member knows of itself and its group. Only its Term can justify acting.
type State struct {
	// Term is set while the member serves: its work has started, and has not been told to stop.
	Term *Term
	// Other is set while another member's term may be valid. It has only an ID and an address.
	Other *Candidate
	// Switching is set while neither is, if the member will hear who is active next.
	Switching bool

	// Joined is set from the member's first registration until it begins to leave.
	Joined bool
	// Holding is set from a takeover until the term is released or lost.
	Holding bool
	// Connected is set while the store answers.
	Connected bool
	// Healthy is false while the member fails its check, or backs off after a failure.
	Healthy          bool
	Cordoned, Paused bool

	// Holds is how many calls of [Member.Hold] are under way.
	Holds int
	// Terms, UncleanEnds and HookFailures count from the making of the member.
	Terms, UncleanEnds, HookFailures int
	// Renewal is how long the last renewal took.
	Renewal time.Duration

	// Changed is closed when the state may have changed.
	Changed <-chan struct{}
}

// State returns the member's state now. It does no I/O.
func (m *Member) State() State {
	s := m.inner().State()
	state := State{
		Term: (*Term)(m.inner().Serving()), Joined: s.Joined, Holding: s.Holding, Connected: s.Connected,
		Healthy: s.Healthy, Cordoned: s.Cordoned, Paused: s.Paused, Holds: s.Holds,
		Terms: s.Terms, UncleanEnds: s.UncleanEnds, HookFailures: s.HookFailures, Renewal: s.Renewal, Changed: s.Changed,
	}
	if s.OtherActive {
		state.Other = &Candidate{ID: s.Other.ID, Address: s.Other.Address}
	}
	state.Switching = state.Term == nil && state.Other == nil && (s.Informed() || m.Term() != nil)
	return state
}

// Follow keeps [State.Other] up to date from now on, at the cost of one read for each
// renewal. Otherwise a standby behind the first three reads the group once in a lease.
func (m *Member) Follow() { m.inner().Follow() }
