package tasks

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/queue"
	"github.com/baton-ha/baton/internal/support/retry"
)

// maxRaces is how many races in quick succession are taken for damage, which an operator must repair.
const maxRaces = 100

// lead is the master's work: it assigns tasks and deletes old ones until ctx is done.
func (w *Worker) lead(ctx context.Context, term *baton.Term) error {
	fence := format.Fence{Process: w.member.Process(), Token: term.Token()}
	duties, working := errgroup.WithContext(ctx)
	duties.Go(func() error { return retryRaces(working, func() error { return w.nodes.Dispatch(working, fence) }) })
	duties.Go(func() error {
		return retryRaces(working, func() error { return w.nodes.CleanUp(working, fence, w.config.KeepFor) })
	})
	if err := duties.Wait(); ctx.Err() == nil {
		w.member.Logger().Error("cannot go on as the master", "error", err)
		return baton.Outcome{Reason: "the master's work failed", Backoff: true}
	}
	return baton.Outcome{Clean: true}
}

// retryRaces starts a duty again when it loses a race. Each start reads the nodes anew.
func retryRaces(ctx context.Context, duty func() error) error {
	races := 0
	giveUp := func(err error) bool { return !queue.IsRace(err) || races == maxRaces }
	return retry.Do(ctx, retry.Backoff{First: time.Millisecond, Max: 4 * time.Millisecond}, giveUp, func() error {
		began := time.Now()
		err := duty()
		if races++; time.Since(began) > time.Minute {
			races = 0
		}
		return err
	})
}
