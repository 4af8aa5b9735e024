package baton

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/spelling"
)

// Group is a set of members of which one is active.
type Group struct {
	store *group.Client
	log   *slog.Logger
	name  string
}

// Name returns the group's name.
func (g *Group) Name() string { return g.name }

// Store names the group's store, without any credentials.
func (g *Group) Store() string { return g.store.Name() }

// Driver returns the driver of the group's store, for a package that needs what only one
// kind of store can do, as package tasks does. Its type is not part of the API.
func (g *Group) Driver() any { return g.store.Driver() }

// open returns an observer's handle, which the caller closes. It signals changed, which may be nil.
func (g *Group) open(changed chan<- struct{}) (*group.Handle, error) {
	if err := format.ValidateGroup(g.name); err != nil {
		return nil, err
	}
	return g.store.Group(g.name, group.Options{Notify: func(format.Change) { signal(changed) }}), nil
}

// observe makes a call on a handle of its own, until it is not cut short by a passing fault.
func observe[T any](ctx context.Context, g *Group, call func(*group.Handle) (T, error)) (value T, err error) {
	handle, err := g.open(nil)
	if err != nil {
		return value, err
	}
	defer handle.Close()
	return group.Retry(ctx, g.store, func() (T, error) { return call(handle) })
}

// NoGroupError means that a store has no sign of a group.
type NoGroupError struct {
	Store, Group string
	// Nearest is empty if the store has no groups.
	Nearest string
	// Stale is set if a server without a quorum has answered, as in [Status].
	Stale bool
}

func (e *NoGroupError) Error() string {
	if e.Stale {
		return fmt.Sprintf("%s has no group %q, but the server has no quorum, so that may be stale", e.Store, e.Group)
	}
	if e.Nearest == "" {
		return fmt.Sprintf("%s has no group %q, nor any other; check the store, or start a member", e.Store, e.Group)
	}
	return fmt.Sprintf("%s has no group %q; did you mean %q?", e.Store, e.Group, e.Nearest)
}

// CheckExists returns a *NoGroupError unless the group has a record, or had one, or has tasks.
func (g *Group) CheckExists(ctx context.Context) error {
	return g.checkExists(g.store.AllowStale(ctx))
}

func (g *Group) checkExists(ctx context.Context) error {
	seen, err := observe(ctx, g, func(h *group.Handle) (format.Snapshot, error) { return h.Read(ctx, false) })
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
	return &NoGroupError{g.store.Name(), g.name, spelling.Nearest(g.name, names), store.IsStale(ctx)}
}
