package baton

import (
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/outside"
)

// Group is a set of members of which one is active.
type Group outside.Group

func (g *Group) inner() *outside.Group { return (*outside.Group)(g) }

func (g *Group) store() *group.Client { return g.inner().Store() }

// Name returns the group's name.
func (g *Group) Name() string { return g.inner().Name() }

// Driver returns the driver of the group's store, for a package that needs what only one
// kind of store can do, as package tasks does. Its type is not part of the API.
func (g *Group) Driver() any { return g.store().Driver() }
