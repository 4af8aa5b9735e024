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
