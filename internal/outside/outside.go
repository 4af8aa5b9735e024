// Package outside reaches a group without joining it. It stands behind the root
// package's Group, so that the other public packages can use one too.
package outside

import (
	"log/slog"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
)

// Group names a group in a store.
type Group struct {
	store *group.Client
	log   *slog.Logger
	name  string
}

// NewGroup does no I/O, and leaves the name unchecked.
func NewGroup(s *group.Client, log *slog.Logger, name string) *Group { return &Group{s, log, name} }

// Store returns the group's store.
func (g *Group) Store() *group.Client { return g.store }

// Logger returns its client's logger.
func (g *Group) Logger() *slog.Logger { return g.log }

// Name returns the group's name.
func (g *Group) Name() string { return g.name }

// Open returns a handle, which the caller closes. notify may be nil.
func (g *Group) Open(notify func(format.Change)) (*group.Handle, error) {
	if err := format.ValidateGroup(g.name); err != nil {
		return nil, err
	}
	return g.store.Group(g.name, group.Options{Notify: notify}), nil
}
