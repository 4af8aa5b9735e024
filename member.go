package baton

import (
	"context"
	"errors"
	"log/slog"

	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/outside"
)

// ErrNotActive means that the member is not serving, so a job was not started.
var ErrNotActive = errors.New("this member is not active")

const reasonFinished, reasonFailed = "the work finished", "the work failed"

// Member is one candidate for a group's active role.
type Member member.Member

func (m *Member) inner() *member.Member { return (*member.Member)(m) }

// NewMember checks config and returns a member, which joins when it is run.
func (g *Group) NewMember(config Config) (*Member, error) {
	m, err := g.newMember(config, false)
	return (*Member)(m), err
}

func (g *Group) newMember(config Config, once bool) (m *member.Member, err error) {
	settings := config.settings(func() *member.Member { return m })
	settings.Group, settings.Logger, settings.Once = g.Name(), g.inner().Logger(), once
	return member.New(g.store(), settings)
}

// Group returns the member's group.
func (m *Member) Group() *Group {
	config := m.inner().Config()
	return (*Group)(outside.NewGroup(m.inner().Store(), config.Logger, config.Group))
}

// ID returns the member's ID.
func (m *Member) ID() string { return m.inner().Self().ID }

// Process returns the random name that tells the member from others with its ID.
func (m *Member) Process() string { return m.inner().Self().Process }

// Config returns the member's settings, with the defaults of its ID and times filled in.
func (m *Member) Config() Config {
	c := m.inner().Config()
	return Config{
		ID: c.ID, Address: c.Address, Metadata: m.inner().Self().Metadata, Lease: c.Lease, StopTimeout: c.StopTimeout,
		Priority: c.Priority, PreemptAfter: c.PreemptAfter, ReclaimDelay: c.ReclaimDelay, TakeoverDelay: c.TakeoverDelay,
	}
}

// Logger returns a logger that names the member and its group, and never blocks.
func (m *Member) Logger() *slog.Logger { return m.inner().Logger() }

// Run joins the group and calls work, on the calling goroutine, each time that
// the member becomes active. It waits for a store that is out of reach.
//
// The context given to work is done when it must stop, and [context.Cause] says
// why. The role is released only after work has returned, so work must wait for
// any goroutines that it started.
//
// After a lost term, a handover or a failed hook the member stands again. Run
// leaves the group and returns when:
//
//   - work returns by itself. Run returns its error.
//   - ctx is done. Run returns nil, unless work failed while stopping.
//   - the store refuses the member or cannot be read before it has joined, or
//     the client is closed. Run returns the cause.
//
// If [Config.OnStandby] has not succeeded by then, Run returns an error. Run may be
// called again after it has returned, but not concurrently, and repeats that hook first.
func (m *Member) Run(ctx context.Context, work func(ctx context.Context, term *Term) error) error {
	var result error
	err := m.inner().Run(ctx, func(termCtx context.Context, term *member.Term) member.Outcome {
		err := work(termCtx, (*Term)(term))
		if o, ok := errors.AsType[Outcome](err); ok {
			return member.Outcome{Clean: o.Clean, Reason: o.Reason, Leave: o.Leave, Rest: o.Backoff, Unsure: o.NoRelease}
		}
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
			outcome.Reason = reasonFailed
		} else if cause == nil {
			outcome.Reason = reasonFinished
		}
		if outcome.Leave {
			result = err
		} else if err != nil {
			m.inner().Logger().Warn("the work failed while stopping", "error", err)
		}
		return outcome
	})
	switch {
	case result == nil:
		return err
	case errors.Is(err, member.ErrDemotionOwed):
		return errors.Join(result, member.ErrDemotionOwed)
	}
	return result
}

// Term returns the member's term if its work has started and it is valid now, and
// otherwise nil. A release does not wait for code that only asks; use [Member.Hold]
// for a job that must not overlap with a successor.
func (m *Member) Term() *Term { return (*Term)(m.inner().Term()) }

// Hold runs job, on the calling goroutine, if the member is active and has not
// begun to stop; otherwise it returns [ErrNotActive]. It is for code that runs on
// every member, such as a timer or a consumer.
//
// The release waits for job as it does for the work, within the same stop timeout.
// The job's context is done when ctx is, or when the work is told to stop.
func (m *Member) Hold(ctx context.Context, job func(ctx context.Context, term *Term) error) error {
	hold, ok := m.inner().Hold()
	if !ok {
		return ErrNotActive
	}
	finished := false
	defer func() { hold.Done(finished) }()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(hold.Context(), func() { cancel(context.Cause(hold.Context())) })()
	err := job(ctx, (*Term)(hold.Term))
	finished = true
	return err
}
