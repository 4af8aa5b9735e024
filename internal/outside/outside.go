// Package outside reaches a group without joining it. It stands behind the root
// package's Group, so that the other public packages can use one too.
package outside

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// Group names a group in a store.
type Group struct {
	store store.Store
	log   *slog.Logger
	name  string
}

// NewGroup does no I/O, and leaves the name unchecked.
func NewGroup(s store.Store, log *slog.Logger, name string) *Group { return &Group{s, log, name} }

// Store returns the group's store.
func (g *Group) Store() store.Store { return g.store }

// Logger returns its client's logger.
func (g *Group) Logger() *slog.Logger { return g.log }

// Name returns the group's name.
func (g *Group) Name() string { return g.name }

// Open returns a handle, which the caller closes. notify may be nil.
func (g *Group) Open(notify func(format.Change)) (store.Group, error) {
	if err := format.ValidateGroup(g.name); err != nil {
		return nil, err
	}
	return g.store.Group(g.name, store.GroupOptions{Notify: notify}), nil
}

// Repeat makes a call until it is not cut short by a passing fault, or ctx is done.
func Repeat[T any](ctx context.Context, s store.Store, call func() (T, error)) (T, error) {
	var cause error
	for {
		value, err := call()
		if err == nil {
			return value, nil
		}
		// The last try may know only that the time is up.
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		if store.Permanent(err) {
			return value, fmt.Errorf("%s: %w", s.Name(), err)
		}
		select {
		case <-ctx.Done():
			if errors.Is(cause, ctx.Err()) {
				return value, fmt.Errorf("%s: %w", s.Name(), cause)
			}
			return value, fmt.Errorf("%s: %w (%w)", s.Name(), cause, ctx.Err())
		case <-time.After(50 * time.Millisecond):
		}
	}
}
