package baton

import (
	"context"

	"github.com/baton-ha/baton/internal/role"
)

// configRole is the role that a Config's functions make up.
type configRole struct{ config *Config }

func (r configRole) Steps() role.Steps {
	c := r.config
	return role.Steps{Fence: c.Fence != nil, Promote: c.OnActive != nil, Demote: c.OnStandby != nil, Check: c.Health.Check != nil}
}

func (r configRole) Fence(ctx context.Context, term *Term, id, address string) error {
	return r.limited(ctx, term, func(ctx context.Context, term *Term) error { return r.config.Fence(ctx, term, id, address) })
}

func (r configRole) Promote(ctx context.Context, term *Term) error {
	return r.limited(ctx, term, r.config.OnActive)
}

func (r configRole) Demote(ctx context.Context, term *Term) error {
	return r.limited(ctx, term, r.config.OnStandby)
}

func (r configRole) Check(ctx context.Context) error { return r.config.Health.Check(ctx) }

func (r configRole) limited(ctx context.Context, term *Term, hook func(context.Context, *Term) error) error {
	ctx, cancel := context.WithTimeout(ctx, r.config.HookTimeout)
	defer cancel()
	return hook(ctx, term)
}

// HookFailed logs that a hook has failed, and counts it in [State.HookFailures]. The
// member does so for the hooks of its Config, and an extension may for its own.
func (m *Member) HookFailed(hook string, err error) {
	m.log.Error("a hook failed", "hook", hook, "error", err)
	m.state.update(func(s *memberState) { s.hookFailures++ })
}
