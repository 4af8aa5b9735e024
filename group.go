package baton

import (
	"context"
	"fmt"
	"time"

	"github.com/baton-ha/baton/internal/store"
)

// Group is a set of members of which one is active.
type Group struct {
	client *Client
	name   string
}

// Name returns the group's name.
func (g *Group) Name() string { return g.name }

// open returns a handle for a call that does not join.
func (g *Group) open(notify func(store.Change)) (store.Group, error) {
	if err := store.ValidateGroup(g.name); err != nil {
		return nil, err
	}
	return g.client.store.Group(g.name, store.GroupOptions{Notify: notify}), nil
}

// observe repeats a read that a passing fault cut short.
func observe[T any](ctx context.Context, c *Client, read func() (T, error)) (T, error) {
	var cause error
	for {
		value, err := read()
		if err == nil {
			return value, nil
		}
		// The last try may know only that the time is up.
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		if store.Permanent(err) {
			return value, fmt.Errorf("%s: %w", c.Store(), err)
		}
		select {
		case <-ctx.Done():
			return value, fmt.Errorf("%s: %w (%w)", c.Store(), cause, ctx.Err())
		case <-time.After(50 * time.Millisecond):
		}
	}
}
