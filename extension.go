package baton

import (
	"context"
	"time"

	"github.com/baton-ha/baton/internal/member"
)

// Extension is what a package that works for a member adds to it, as package cron
// does. Any field may be left out.
type Extension struct {
	// Metadata is added to [Config.Metadata]. Its keys must be new.
	Metadata map[string]string
	// Overtime is how much longer than the stop timeout the lease is renewed for
	// work that is stopping. That of several extensions adds up.
	Overtime time.Duration
	// Run is called on its own goroutine for each [Member.Run], and must return
	// when ctx is done, which is when the member has left the group.
	Run func(ctx context.Context)
}

// Extend adds an extension to a member that is not running.
func (m *Member) Extend(e Extension) error {
	if e.Run == nil {
		e.Run = func(context.Context) {}
	}
	return m.inner().Extend(member.Attachment{Metadata: e.Metadata, Overtime: e.Overtime, Beside: e.Run})
}

// HookFailed logs that a hook of an extension has failed, and counts it in [State.HookFailures].
func (m *Member) HookFailed(hook string, err error) { m.inner().HookFailed(hook, err) }
