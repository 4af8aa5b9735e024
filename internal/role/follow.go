package role

import (
	"time"

	"github.com/baton-ha/baton/internal/election"
)

// followState is the member's progress at following the active one.
type followState struct {
	// leader is whom to follow, called is for whom the hook last ran, and done for whom it has succeeded.
	leader, called, done Leader
	retryAt, retryPause  time.Duration
}

func (f *followState) note(leader Leader) {
	if leader != f.leader {
		f.leader, f.retryAt, f.retryPause = leader, 0, 0
	}
}

// followAt keeps the hook behind any demotion, which would undo it.
func (m *Machine) followAt() time.Duration {
	f := &m.follow
	if !m.Follow || f.leader.Token == 0 || f.leader == f.done || m.pending != 0 || m.AwaitsPast() || m.leaving {
		return election.Never
	}
	return f.retryAt
}

func (m *Machine) followed(result Done) {
	f := &m.follow
	if m.stage = idle; result.Err == nil {
		f.done = f.called
		return
	}
	if f.done = (Leader{}); f.called == f.leader {
		f.retryPause = m.longer(f.retryPause)
		f.retryAt = m.now + f.retryPause
	}
	m.emit(Failed{Hook: HookFollow, Err: result.Err})
}
