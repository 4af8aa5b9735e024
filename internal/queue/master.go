package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store/zkstore"
	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/internal/zk"
)

// maxRaces is how many races in quick succession are taken for damage, which an operator must repair.
const maxRaces = 100

// master makes a term's writes on one connection. It is for one goroutine.
type master struct {
	*Queue
	conn  *zk.Conn
	fence format.Fence
	// checks are the steps that test the term. They pass until the next renewal.
	checks []zk.Op
}

// Lead moves assignments to the workers that have room, and deletes each task when it
// has been ended for keepFor. It returns when ctx is done or a write is refused.
func (q *Queue) Lead(ctx context.Context, fence format.Fence, keepFor time.Duration) error {
	duties, ctx := errgroup.WithContext(ctx)
	cleanUp := func(m *master, ctx context.Context) error { return m.cleanUp(ctx, keepFor) }
	duties.Go(func() error { return q.perform(ctx, fence, (*master).dispatch) })
	duties.Go(func() error { return q.perform(ctx, fence, cleanUp) })
	return duties.Wait()
}

// perform starts a duty again when it loses its connection or a race. Each start reads the nodes anew.
func (q *Queue) perform(ctx context.Context, fence format.Fence, duty func(*master, context.Context) error) error {
	races, cancelled := 0, int32(0)
	giveUp := func(err error) bool {
		race := errors.Is(err, zk.ErrNoNode) || errors.Is(err, zk.ErrNodeExists) || errors.Is(err, zk.ErrNotEmpty)
		return !race || races == maxRaces
	}
	return retry.Do(ctx, retry.Backoff{First: time.Millisecond, Max: 4 * time.Millisecond}, giveUp, func() error {
		began := time.Now()
		err := q.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error {
			// A cancellation takes a batch from under the master, and any number of them is no sign of damage.
			now, err := q.cancellations(ctx, conn)
			if err != nil {
				return err
			} else if now != cancelled {
				races, cancelled = 0, now
			}
			return duty(&master{Queue: q, conn: conn, fence: fence}, ctx)
		})
		if races++; time.Since(began) > time.Minute {
			races = 0
		}
		return err
	})
}

// commit applies the steps, unless the term is over. A refusal's Step is an index into steps.
func (m *master) commit(ctx context.Context, steps ...zk.Op) (err error) {
	for {
		if m.checks == nil {
			if m.checks, err = zkstore.TermChecks(ctx, m.conn, m.group, group.FenceCheck(m.group, m.fence)); err != nil {
				return err
			}
		}
		_, err = commitPadded(ctx, m.conn, slices.Concat(m.checks, steps))
		refusal, refused := errors.AsType[*zk.Refusal](err)
		if !refused {
			return err
		}
		if refusal.Step -= len(m.checks); refusal.Step >= 0 {
			return err
		}
		if m.checks = nil; !errors.Is(err, zk.ErrBadVersion) {
			return err
		}
	}
}
