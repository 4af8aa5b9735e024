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

// declareFence tells the group that this member has a fence, so that one without cannot
// skip it. It does so after each registration, since the store may have lost its data.
func (l *loop) declareFence() {
	warned := false
	for {
		select {
		case <-l.registered:
		case <-l.alive.Done():
			return
		}
		_, err := group.Retry(l.alive, l.group.store, func() (none struct{}, err error) {
			return none, l.handle.Fences().Require(l.alive, format.Holder{ID: l.config.ID})
		})
		if err != nil && l.alive.Err() == nil && !warned {
			warned = true
			l.log.Error("cannot record that this group has a fence, so a member without one could skip it", "error", err)
		}
	}
}

// refuseUnfenced fails the takeover of a member that has no fence while one is owed, and
// suspends the member until none is. A term that it gave up again would hold up those
// who can fence, and would tell watchers that it is active.
func (l *loop) refuseUnfenced(ctx context.Context, takeover format.Swap) error {
	owed, err := l.handle.Fences().Owed(ctx, takeover.To.Unfenced)
	if len(owed) == 0 {
		return err
	}
	if l.awaitingFence.CompareAndSwap(false, true) {
		l.log.Error("not taking over: this group requires a fence, one is owed, and this member has none; give it one, or make the host safe and say so with baton fenced",
			"unfenced", holderIDs(owed))
		l.setFencePending(true)
		l.background.Go(func() {
			l.awaitFence(owed, takeover.From.Record.Serial)
			l.setFencePending(false)
			l.awaitingFence.Store(false)
		})
	}
	return store.ErrConflict
}

func (l *loop) setFencePending(pending bool) {
	l.state.update(func(s *memberState) { s.fencePending = pending })
	l.send(suspendForFence{election.Suspend{Suspended: pending}})
}

// awaitFence returns once none of the holders is owed a fence. They were found in a record with the given serial.
func (l *loop) awaitFence(holders []format.Holder, serial int64) {
	handle := l.group.store.Group(l.group.name, group.Options{})
	defer handle.Close()
	for len(holders) > 0 {
		if !retry.Sleep(l.alive, min(l.config.Lease/4, time.Second)) {
			return
		}
		seen, err := handle.Read(l.alive, false)
		if err != nil {
			continue
		}
		var unfenced []format.Holder
		if r := seen.Record; r != nil {
			unfenced = election.Unfenced(*r, r.State != format.Held || r.Serial == serial)
		}
		unfenced = slices.DeleteFunc(unfenced, func(h format.Holder) bool { return !slices.Contains(holders, h) })
		if owed, err := handle.Fences().Owed(l.alive, unfenced); err == nil {
			holders = owed
		}
	}
	l.log.Info("the fence is no longer owed")
}

// markedSafe reports whether an operator has marked a holder as safe. If that cannot
// be read, fencing one too many is the lesser harm.
func (l *loop) markedSafe(term *Term, holder format.Holder) bool {
	unmarked, _, err := l.handle.Fences().Unmarked(term.ctx, []format.Holder{holder})
	if err != nil || len(unmarked) > 0 {
		return false
	}
	l.log.Info("not fencing those that an operator has marked as safe", "previous", []string{holder.ID})
	return true
}

func holderIDs(holders []format.Holder) (ids []string) {
	for _, h := range holders {
		ids = append(ids, h.ID)
	}
	return ids
}
