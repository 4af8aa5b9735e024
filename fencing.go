package baton

import (
	"context"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

const reasonNoFence = "a fence is owed, and it has no fence hook"

// declareFence tells the group that this member has a fence, so that one without cannot
// skip it. It does so after each registration, since the store may have lost its data.
func (e *elector) declareFence() {
	warned := false
	for {
		select {
		case <-e.registered:
		case <-e.alive.Done():
			return
		}
		_, err := group.Retry(e.alive, e.group.store, func() (none struct{}, err error) {
			return none, e.handle.Fences().Require(e.alive, format.Holder{ID: e.config.ID})
		})
		if err != nil && e.alive.Err() == nil && !warned {
			warned = true
			e.log.Error("cannot record that this group has a fence, so a member without one could skip it", "error", err)
		}
	}
}

// refuseUnfenced fails the takeover of a member that has no fence while one is owed, and
// suspends the member until none is. A term that it gave up again would hold up those
// who can fence, and would tell watchers that it is active.
func (e *elector) refuseUnfenced(ctx context.Context, takeover format.Swap) error {
	owed, err := e.handle.Fences().Owed(ctx, takeover.To.Unfenced)
	if len(owed) == 0 {
		return err
	}
	if e.fencePending.CompareAndSwap(false, true) {
		var ids []string
		for _, h := range owed {
			ids = append(ids, h.ID)
		}
		e.log.Error("not taking over: this group requires a fence, one is owed, and this member has none; give it one, or make the host safe and say so with baton fenced",
			"unfenced", ids)
		e.updateSuspension()
		e.background.Go(func() {
			e.awaitFence(owed, takeover.From.Record.Serial)
			e.fencePending.Store(false)
			e.updateSuspension()
		})
	}
	return store.ErrConflict
}

// updateSuspension tells the election of a change to fencePending, which step adds to each Suspend.
func (e *elector) updateSuspension() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sendLocked(e.demotion)
}

// awaitFence returns once none of the holders is owed a fence. They were found in a record with the given serial.
func (e *elector) awaitFence(holders []format.Holder, serial int64) {
	handle := e.group.store.Group(e.group.name, group.Options{})
	defer handle.Close()
	for len(holders) > 0 {
		if !retry.Sleep(e.alive, min(e.config.Lease/4, time.Second)) {
			return
		}
		seen, err := handle.Read(e.alive, false)
		if err != nil {
			continue
		}
		var unfenced []format.Holder
		if r := seen.Record; r != nil {
			unfenced = election.Unfenced(*r, r.State != format.Held || r.Serial == serial)
		}
		unfenced = slices.DeleteFunc(unfenced, func(h format.Holder) bool { return !slices.Contains(holders, h) })
		if owed, err := handle.Fences().Owed(e.alive, unfenced); err == nil {
			holders = owed
		}
	}
	e.log.Info("the fence is no longer owed")
}

// markedSafe reports whether an operator has marked a holder as safe. If that cannot
// be read, fencing one too many is the lesser harm.
func (e *elector) markedSafe(term *Term, holder format.Holder) bool {
	unmarked, err := e.handle.Fences().Unmarked(term.ctx, []format.Holder{holder})
	if err != nil || len(unmarked) > 0 {
		return false
	}
	e.log.Info("not fencing those that an operator has marked as safe", "previous", []string{holder.ID})
	return true
}
