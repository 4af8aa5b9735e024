package zookeeper

import (
	"context"
	"errors"
	"path"

	"github.com/baton-ha/baton/internal/zk"
)

// Election chooses a leader, in order of arrival. Keep nothing else below its path, and
// do not mix latches and selectors there.
type Election struct{ queue waitQueue }

// LeaderLatch returns an election that Curator's LeaderLatch can take part in. id names
// this participant to the others.
func (c *Client) LeaderLatch(path, id string) *Election {
	return &Election{waitQueue{client: c, path: path, kind: latchKind, payload: []byte(id)}}
}

// LeaderSelector returns an election that Curator's LeaderSelector can take part in.
func (c *Client) LeaderSelector(path, id string) *Election {
	return &Election{waitQueue{client: c, path: path, kind: lockKind, payload: []byte(id)}}
}

// Lead joins the queue and waits to be first, through lost connections and sessions.
// ctx bounds only the wait. After an error, it has left the queue.
func (e *Election) Lead(ctx context.Context) (*Hold, error) { return e.queue.acquire(ctx, true) }

// Run calls work each time that this participant leads, and releases the hold when work
// has returned. The context given to work is done when ctx is, or when the hold is lost.
//
// After a lost hold Run joins the queue again. It returns work's error if work returns by
// itself, and nil if ctx is done, unless work then fails.
func (e *Election) Run(ctx context.Context, work func(ctx context.Context, hold *Hold) error) error {
	for {
		hold, err := e.Lead(ctx)
		if err != nil {
			return ignore(err, ctx.Err())
		}
		lost, err := runHeld(ctx, hold, work)
		if ctx.Err() != nil {
			return ignore(ignore(ignore(err, ctx.Err()), context.Canceled), ErrHoldLost)
		} else if !lost {
			return err
		}
		if err != nil && !errors.Is(err, context.Canceled) && !errors.Is(err, ErrHoldLost) {
			e.queue.client.log.Warn("the work failed while stopping", "path", e.queue.path, "error", err)
		}
	}
}

func runHeld(ctx context.Context, hold *Hold, work func(context.Context, *Hold) error) (lost bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(hold.ctx, func() { cancel(context.Cause(hold.ctx)) })()
	defer func() {
		leaving, cancel := context.WithTimeout(context.Background(), hold.contender.conn.Timeout/4)
		defer cancel()
		_ = hold.Release(leaving) // It goes on in the background.
	}()
	err = work(ctx, hold)
	return hold.ctx.Err() != nil && !errors.Is(context.Cause(hold.ctx), errReleased), err
}

// Participants returns the IDs in the queue, the leader's first. Only a [Hold] can justify acting.
func (e *Election) Participants(ctx context.Context) (ids []string, err error) {
	q := e.queue
	err = q.client.read(ctx, q.path, func(ctx context.Context, conn *zk.Conn) error {
		names, err := q.list(ctx, conn, nil)
		ids = nil
		for i := 0; i < len(names) && err == nil; i++ {
			var node zk.Node
			if node, err = conn.Get(ctx, path.Join(q.path, names[i]), nil); err == nil {
				ids = append(ids, string(node.Data))
			}
			err = ignore(err, ErrNoNode)
		}
		return err
	})
	return ids, err
}
