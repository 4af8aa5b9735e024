//go:build linux || darwin

package cli

import (
	"context"
	"errors"

	"github.com/baton-ha/baton"
)

// requireGroup keeps a mistyped name from looking like an outage or an empty list.
// It also reports a store that is out of reach at once, whatever the wait that follows.
func requireGroup(ctx context.Context, group *baton.Group) error {
	_, err := ask(ctx, func(ctx context.Context) (any, error) { return nil, group.CheckExists(ctx) })
	return err
}

// allowNewGroup is requireGroup for a command that may come before the group's first member.
func allowNewGroup(ctx context.Context, group *baton.Group) error {
	err := requireGroup(ctx, group)
	missing, ok := errors.AsType[*baton.NoGroupError](err)
	if !ok {
		return err
	}
	if missing.Nearest != "" {
		warn("the group %q is new to %s; did you mean %q?", missing.Group, missing.Store, missing.Nearest)
	}
	return nil
}
