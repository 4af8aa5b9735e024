package baton

import (
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/election"
)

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
	// HandsOff is set while the member must leave its service active; see [Group.PauseHandsOff].
	HandsOff bool
	// Reason says why the member is not healthy. It, its times and Warning are as in [MemberStatus].
	Reason         string
	Since, NextTry time.Time
	Warning        string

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
	s, changed := m.state.read()
	state := State{
		Term: m.serving(), Joined: s.Joined, Holding: s.Holding, Connected: s.Connected,
		Healthy: s.Healthy, Cordoned: s.Cordoned, Paused: s.Paused, HandsOff: s.HandsOff,
		Reason: s.Obstacle.Reason, Since: s.Obstacle.Since, NextTry: s.Obstacle.NextTry, Warning: s.Warning,
		Terms: s.terms, UncleanEnds: s.uncleanEnds, HookFailures: s.hookFailures, Renewal: s.renewal, Changed: changed,
	}
	if m.clock.quick() < s.HeldUntil {
		state.Other = &Candidate{ID: s.Other.ID, Address: s.Other.Address}
	}
	term := m.term.Load()
	if term != nil {
		state.Holds = term.holds.state().Open
	}
	state.Switching = state.Term == nil && state.Other == nil && (s.Informed() || term.Check() == nil)
	return state
}

// Follow keeps [State.Other] up to date from now on, at the cost of one read for each
// renewal. Otherwise a standby behind the first three reads the group once in a lease.
func (m *Member) Follow() { m.follow() }

// HookFailed logs that a hook has failed, and counts it in [State.HookFailures]. The
// member does so for the hooks of its Config, and an extension may for its own.
func (m *Member) HookFailed(hook string, err error) {
	m.log.Error("a hook failed", "hook", hook, "error", err)
	m.state.update(func(s *memberState) { s.hookFailures++ })
}

// memberState is the part of a State that does not depend on the clock.
type memberState struct {
	election.Status
	terms, uncleanEnds, hookFailures int
	// rises counts the times that the health check has begun to pass.
	rises   int
	renewal time.Duration
}

// publishedState shows a member's state to other goroutines.
type publishedState struct {
	mu    sync.Mutex
	state memberState
	// changed is nil while nobody waits.
	changed chan struct{}
}

func (p *publishedState) read() (memberState, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	return p.state, p.changed
}

func (p *publishedState) update(change func(*memberState)) {
	p.mu.Lock()
	before := p.state
	change(&p.state)
	same := before == p.state
	p.mu.Unlock()
	if !same {
		p.notify()
	}
}

func (p *publishedState) notify() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}
