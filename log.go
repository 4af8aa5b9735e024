package baton

import (
	"errors"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/role"
)

// logAction logs each change of role and its reason. An idle member logs nothing.
func (m *Member) logAction(action election.Action) {
	routine := m.log.Info
	if m.config.Once {
		routine = m.log.Debug
	}
	switch action := action.(type) {
	case election.Joined:
		routine("joined", "store", m.group.Store(), "lease", m.config.Lease)
	case election.Following:
		routine("standing by", "active", action.Record.ID, "token", action.Record.Token)
	case election.Begin:
		news := "active"
		if m.life.Staged() {
			news = "taking over"
		}
		routine(news, "token", action.Token, "previous", action.Previous.ID, "previous_clean", action.Previous.Clean)
	case election.Stop:
		if !errors.Is(action.Cause, role.ErrWorkEnded) {
			routine("stopping the work", "reason", action.Cause)
		}
	case election.PolicyChanged:
		routine("the operator's policy has changed", "paused", action.Policy.Paused, "cordoned", action.Policy.Cordons(m.config.ID))
	case election.Ended:
		routine("no longer active", "token", action.Token, "reason", action.Reason, "clean", action.Clean, "released", action.Released)
		if action.Backoff > 0 {
			routine("rejoining at the back of the line", "after", action.Backoff)
		}
	case election.DataLost:
		m.log.Warn("the group's record is missing or older than one seen, so data may have been lost; waiting until no earlier term can be valid", "wait", action.Wait)
	case election.Unverified:
		routine("the record has not changed since reconnecting, and could be from a backup; waiting before it may be taken", "wait", action.Wait)
	case election.Recovering:
		m.log.Warn("the store may have lost writes, so an earlier term could still be valid; waiting until none can be", "cause", action.Cause, "wait", action.Wait)
	case election.Duplicate:
		if !m.config.Once {
			m.log.Warn("duplicate ID: another process has joined under it, or was killed moments ago; give each member its own",
				"other_process", action.Registration.Process)
		}
	case election.StoreError:
		if action.Err != nil {
			m.log.Warn("cannot take part in the election; trying again", "store", m.group.Store(), "error", action.Err)
		} else {
			routine("in touch with the store again")
		}
	}
}
