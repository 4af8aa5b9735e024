package outside

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/spelling"
)

// NoGroupError means that a store has no sign of a group.
type NoGroupError struct {
	Store, Group string
	// Nearest is empty if the store has no groups.
	Nearest string
}

func (e *NoGroupError) Error() string {
	if e.Nearest == "" {
		return fmt.Sprintf("%s has no group %q, nor any other; check the store, or start a member", e.Store, e.Group)
	}
	return fmt.Sprintf("%s has no group %q; did you mean %q?", e.Store, e.Group, e.Nearest)
}

// CheckExists returns a *NoGroupError unless the group has a record, or had one, or has tasks.
func (g *Group) CheckExists(ctx context.Context) error {
	handle, err := g.Open(nil)
	if err != nil {
		return err
	}
	defer handle.Close()
	seen, err := group.Retry(ctx, g.store, func() (format.Snapshot, error) { return handle.Read(ctx, false) })
	if err != nil || seen.Record != nil || seen.Remnant {
		return err
	}
	names, err := group.Retry(ctx, g.store, func() ([]string, error) { return g.store.Groups(ctx) })
	// Credentials for one group may not be enough to list them all.
	if errors.Is(err, store.ErrRefused) || err == nil && slices.Contains(names, g.name) {
		return nil
	} else if err != nil {
		return err
	}
	return &NoGroupError{g.store.Name(), g.name, spelling.Nearest(g.name, names)}
}
