package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/zk"
)

// maxConflicts in quick succession are no race, but damage that a person must hear of.
const maxConflicts = 100

// reign is a master's means to write, for one goroutine.
type reign struct {
	*Queue
	fence format.Fence
	// checks hold until the next renewal.
	checks []zk.Op
}

// commit has the server refuse the steps once the term is over. A refusal counts steps from the first given.
func (r *reign) commit(ctx context.Context, link *zk.Conn, steps []zk.Op) (err error) {
	for {
		if r.checks == nil {
			if r.checks, err = r.store.TermChecks(ctx, link, r.group, r.fence); err != nil {
				return err
			}
		}
		_, err = commitPadded(ctx, link, slices.Concat(r.checks, steps))
		refusal, refused := errors.AsType[*zk.Refusal](err)
		if !refused {
			return err
		}
		if refusal.Step -= len(r.checks); refusal.Step >= 0 {
			return err
		}
		if r.checks = nil; !errors.Is(err, zk.ErrBadVersion) {
			return err
		}
	}
}

// lead is a member's work: it assigns tasks and drops old ones until ctx is done.
func (w *Worker) lead(ctx context.Context, term *member.Term) member.Outcome {
	fence := format.Fence{Process: w.member.Self().Process, Token: term.Token()}
	duties, ctx := errgroup.WithContext(ctx)
	for _, duty := range []func(context.Context, *zk.Conn, *reign) error{dispatch, w.cleanUp} {
		duties.Go(func() error {
			r := &reign{Queue: w.Queue, fence: fence}
			for conflicts := 1; ; conflicts++ {
				began := time.Now()
				// Each try starts from what is stored, so a view that has gone wrong is simply dropped.
				err := w.repeat(ctx, func(ctx context.Context, link *zk.Conn) error { return duty(ctx, link, r) })
				if !errors.Is(err, zk.ErrNoNode) && !errors.Is(err, zk.ErrNodeExists) && !errors.Is(err, zk.ErrNotEmpty) {
					return err
				}
				if time.Since(began) > time.Minute {
					conflicts = 0
				} else if conflicts == maxConflicts {
					return err
				}
				time.Sleep(time.Millisecond)
			}
		})
	}
	if err := duties.Wait(); term.Context().Err() == nil {
		w.log.Error("cannot go on as the master", "error", err)
		return member.Outcome{Reason: "the master's work failed", Rest: true}
	}
	return member.Outcome{Clean: true}
}
