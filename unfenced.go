package baton

import (
	"context"
	"fmt"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
)

// Unfenced is a member whose term ended unclean, and whose work may still be running.
type Unfenced struct {
	// ID is empty if the store has lost it.
	ID      string `json:"id"`
	Address string `json:"address"`
}

// MarkFenced says that an operator has made sure that a member of [Status.Unfenced] can do no
// more harm, so that no [Config.Fence] need succeed for it. If that is wrong, two members
// may act at once. It covers no later term of that member. It also takes the ID in [Status.HandsOff].
func (g *Group) MarkFenced(ctx context.Context, id string) error {
	seen, err := g.inspectForChange(ctx)
	if err == nil && seen.Record.Policy.LeftActive && seen.Record.ID == id {
		if err = g.releaseHandsOff(ctx, id); err == nil {
			seen, err = g.inspectForChange(ctx)
		}
	}
	if err != nil {
		return err
	}
	unfenced := seen.unfenced()
	safe := slices.DeleteFunc(slices.Clone(unfenced), func(h format.Holder) bool { return h.ID != id })
	if len(safe) == 0 {
		return refuse("no fence is owed for %q in %s; check the ID in the status", id, g.Name())
	}
	return g.changeFences(ctx, func(fences group.Fences) error { return fences.Mark(ctx, safe, unfenced) })
}

// ForgetFence lets members without a [Config.Fence] take over after an unclean end again, for
// a group that has stopped using one. A member that still has one undoes this when it
// next joins, or ends a term.
func (g *Group) ForgetFence(ctx context.Context) error {
	if _, err := g.inspectForChange(ctx); err != nil {
		return err
	}
	return g.changeFences(ctx, func(fences group.Fences) error { return fences.Forget(ctx) })
}

func (g *Group) changeFences(ctx context.Context, change func(group.Fences) error) error {
	if _, err := observe(ctx, g, func(h *group.Handle) (any, error) { return nil, change(h.Fences()) }); err != nil {
		return fmt.Errorf("the change may not have been made: %w", err)
	}
	return nil
}
