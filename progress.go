package baton

import (
	"context"
	"fmt"
	"slices"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/panics"
)

// measure answers a Measure, in time even if Config.Progress ignores its context.
func (e *elector) measure(id uint64) {
	timeout := e.election.ProgressTimeout
	ctx, cancel := context.WithTimeoutCause(e.alive, timeout, PublicError(fmt.Sprint("no answer within ", timeout)))
	defer cancel()
	var value int64
	answer := make(chan error, 1)
	e.background.Go(func() {
		answer <- panics.Call(func() (err error) { value, err = e.config.Progress(ctx); return err })
	})
	var err error
	select {
	case err = <-answer:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err == nil {
		e.log.Info("the role is free, so comparing progress", "progress", value)
		e.send(election.Measured{ID: id, Value: value})
		return
	}
	reason := format.ProgressReason(err)
	if e.alive.Err() == nil && e.State().Reason != reason {
		e.log.Warn("not taking over, as the progress is not known", "error", err)
	}
	e.send(election.Measured{ID: id, Failure: reason})
}

// refuseOutdated keeps a member with a progress from joining one that would take the role without comparing.
func (e *elector) refuseOutdated(ctx context.Context) error {
	if e.config.Progress == nil || e.State().Joined {
		return nil
	}
	others, err := e.handle.Candidates(ctx, false)
	if i := slices.IndexFunc(others, func(r format.Registration) bool { return format.Outdated(r.Process) }); i >= 0 {
		return fmt.Errorf("joining with a progress was %w: %s runs an older baton, which takes the role however far behind it is; upgrade every member first",
			store.ErrRefused, others[i].ID)
	}
	return err
}
