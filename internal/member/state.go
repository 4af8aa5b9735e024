package member

import (
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/election"
)

// State is what a member knows of itself and its group.
type State struct {
	election.Status
	// OtherActive is set if Other's term may still be valid.
	OtherActive bool
	Holds       int
	// FenceOwed is set while the member does not stand, because it has no fence and one is owed.
	FenceOwed bool

	Terms, UncleanEnds, HookFailures int
	// Renewal is how long the last renewal took.
	Renewal time.Duration

	// Changed is closed when the state may have changed.
	Changed <-chan struct{}
}

// State returns the member's state now.
func (m *Member) State() State {
	state := m.board.read()
	state.OtherActive = m.quick() < state.HeldUntil
	if term := m.term.Load(); term != nil {
		state.Holds = term.holds.count()
	}
	return state
}

// board publishes a State to other goroutines.
type board struct {
	mu    sync.Mutex
	state State
	// changed is nil while nobody waits.
	changed chan struct{}
}

func (b *board) read() State {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.changed == nil {
		b.changed = make(chan struct{})
	}
	state := b.state
	state.Changed = b.changed
	return state
}

func (b *board) update(change func(*State)) {
	b.mu.Lock()
	before := b.state
	change(&b.state)
	same := before == b.state
	b.mu.Unlock()
	if !same {
		b.wake()
	}
}

func (b *board) wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.changed != nil {
		close(b.changed)
		b.changed = nil
	}
}
