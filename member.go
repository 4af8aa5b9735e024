package baton

import (
	"context"
	"errors"
	"time"

	"github.com/baton-ha/baton/internal/member"
)

// Config describes a member. Its zero value works.
type Config struct {
	// ID names the member to people. It defaults to the host's name, with the
	// process ID on the file store. Members that share an ID still exclude each other.
	ID string
	// Address tells others where to reach the member. baton only passes it on.
	Address string
	// Metadata is shown in the group's [Status]. It may have up to 16 KiB.
	Metadata map[string]string
	// Priority orders the standbys, higher first. It never unseats the active member.
	Priority int

	// Lease is the longest that the group goes without an active member after a
	// crash. An outage of the store shorter than half of it costs nothing. It
	// defaults to 10 s, and may be from 200 ms to an hour.
	Lease time.Duration
	// StopTimeout is how long the work may take to return once its context is
	// done. The lease is renewed for that long, and then left to run out. It
	// defaults to 10 s.
	StopTimeout time.Duration
	// OnOverrun is called, on its own goroutine, if the work is still running
	// when its stop timeout or its term ends. Another member may soon be active,
	// so a program that cannot risk that should exit here.
	OnOverrun func()
}

// Member is one candidate for a group's active role.
type Member struct {
	inner *member.Member
}

// NewMember checks config and returns a member, which joins when it is run.
func (g *Group) NewMember(config Config) (*Member, error) {
	m := new(Member)
	var err error
	m.inner, err = member.New(g.client.store, member.Config{
		Group: g.name, ID: config.ID, Address: config.Address, Metadata: config.Metadata, Priority: config.Priority,
		Lease: config.Lease, StopTimeout: config.StopTimeout, Logger: g.client.log,
		OnOverrun: func(term *member.Term) {
			m.inner.Logger().Error("the work has not returned in time, and may overlap with a successor's; it must watch its context",
				"token", term.Token())
			if config.OnOverrun != nil {
				config.OnOverrun()
			}
		},
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

// ID returns the member's ID.
func (m *Member) ID() string { return m.inner.Self().ID }

// Run joins the group and calls work, on the calling goroutine, each time that
// the member becomes active. It waits for a store that is out of reach.
//
// The context given to work is done when it must stop, and [context.Cause] says
// why. The role is released only after work has returned, so work must wait for
// any goroutines that it started.
//
// After a lost term or a handover the member stands again. Run leaves the group
// and returns when:
//
//   - work returns by itself. Run returns its error.
//   - ctx is done. Run returns nil, unless work failed while stopping.
//   - the store refuses the member or cannot be read before it has joined, or
//     the client is closed. Run returns the cause.
//
// Run may be called again after it has returned, but not concurrently.
func (m *Member) Run(ctx context.Context, work func(ctx context.Context, term *Term) error) error {
	var result error
	err := m.inner.Run(ctx, func(termCtx context.Context, term *member.Term) member.Outcome {
		err := work(termCtx, (*Term)(term))
		cause := context.Cause(termCtx)
		// The work may have watched Run's context, which ends a moment sooner.
		if cause == nil && ctx.Err() != nil {
			cause = ctx.Err()
		}
		if errors.Is(err, ctx.Err()) || cause != nil && (errors.Is(err, context.Canceled) || errors.Is(err, cause) || errors.Is(err, ErrTermLost)) {
			err = nil
		}
		outcome := member.Outcome{Clean: err == nil, Leave: cause == nil || ctx.Err() != nil}
		// The error's text is not stored: it may hold the application's secrets.
		if err != nil {
			outcome.Reason = "the work failed"
		} else if cause == nil {
			outcome.Reason = "the work finished"
		}
		if outcome.Leave {
			result = err
		} else if err != nil {
			m.inner.Logger().Warn("the work failed while stopping", "error", err)
		}
		return outcome
	})
	if result != nil {
		return result
	}
	return err
}

// Term returns the member's term if it is valid now, and otherwise nil. It is for
// code that runs on every member, such as a request handler. A release does not
// wait for such code, so work that must not overlap belongs under [Member.Run].
func (m *Member) Term() *Term { return (*Term)(m.inner.Term()) }
