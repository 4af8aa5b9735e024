package member

import (
	"context"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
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
		_, err := group.Retry(l.alive, l.store, func() (none struct{}, err error) {
			return none, l.group.Fences().Require(l.alive, format.Holder{ID: l.config.ID})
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
	owed, err := l.group.Fences().Owed(ctx, takeover.To.Unfenced)
	if len(owed) == 0 {
		return err
	}
	if l.awaitingFence.CompareAndSwap(false, true) {
		l.log.Error("not taking over: this group requires a fence, one is owed, and this member has none; give it one, or make the host safe and say so with baton fenced",
			"unfenced", holderIDs(owed))
		l.board.update(func(s *State) { s.FenceOwed = true })
		l.send(suspension(forFence, true))
		l.calls.Go(func() {
			l.awaitFence(owed, takeover.From.Record.Serial)
			l.board.update(func(s *State) { s.FenceOwed = false })
			l.send(suspension(forFence, false))
			l.awaitingFence.Store(false)
		})
	}
	return store.ErrConflict
}

// awaitFence returns once none of the holders is owed a fence. They were found in a record with the given serial.
func (l *loop) awaitFence(holders []format.Holder, serial int64) {
	handle := l.store.Group(l.config.Group, group.Options{})
	defer handle.Close()
	for len(holders) > 0 {
		select {
		case <-time.After(min(l.config.Lease/4, time.Second)):
		case <-l.alive.Done():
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

// toFence returns the earlier holders that no operator has marked as safe. If that cannot
// be read, fencing one too many is the lesser harm.
func (l *loop) toFence(term *Term) []format.Holder {
	all := term.previous.Unfenced
	if len(all) == 0 {
		return nil
	}
	unmarked, _, err := l.group.Fences().Unmarked(term.ctx, all)
	if err != nil {
		return all
	}
	if marked := slices.DeleteFunc(slices.Clone(all), func(h format.Holder) bool { return slices.Contains(unmarked, h) }); len(marked) > 0 {
		l.log.Info("not fencing those that an operator has marked as safe", "previous", holderIDs(marked))
	}
	return unmarked
}

func holderIDs(holders []format.Holder) (ids []string) {
	for _, h := range holders {
		ids = append(ids, h.ID)
	}
	return ids
}
