package queue

import (
	"context"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/zk"
)

// maxShard bounds a listing of tasks, and so a group to about a million of them, results included.
const maxShard = 4000

// estimate is the backlog as last counted, and what has been added from here since. It spares
// a run of small submissions the listing of a long queue.
type estimate struct {
	sync.Mutex
	backlog int
	expires time.Time
}

// queued lists the batches in the queue.
func (q *Queue) queued(ctx context.Context, conn *zk.Conn) ([]*batch, error) {
	segments, err := q.waiting.segments(ctx, conn, nil)
	if err != nil {
		return nil, err
	}
	batches := make([][]*batch, len(segments))
	err = zk.Each(pipelined, segments, func(i int, segment string) error {
		names, err := list(ctx, conn, segment, nil)
		batches[i] = parseBatches(segment, names)
		return err
	})
	return slices.Concat(batches...), err
}

// backlog counts the assignments in the queue.
func (q *Queue) backlog(ctx context.Context, conn *zk.Conn) (int, error) {
	batches, err := q.queued(ctx, conn)
	return countAssignments(batches), err
}

func (q *Queue) checkRoom(ctx context.Context, conn *zk.Conn, tasks []Record) error {
	// IDs are spread evenly, so one shard stands for all.
	shard, _, err := conn.Exists(ctx, path.Dir(q.taskPath(tasks[0].ID)), nil)
	if err != nil {
		return err
	} else if shard.Children >= maxShard {
		return fmt.Errorf("%w: %s holds about a million tasks and results; keep results for less long", ErrFull, q.group)
	}
	known := &q.estimate
	known.Lock()
	defer known.Unlock()
	if time.Now().After(known.expires) || known.backlog+len(tasks) > MaxBacklog {
		backlog, err := q.backlog(ctx, conn)
		if err != nil {
			return err
		}
		known.backlog, known.expires = backlog, time.Now().Add(time.Second)
	}
	if known.backlog+len(tasks) > MaxBacklog {
		return fmt.Errorf("%w: %d tasks wait, and %d more would pass the limit of %d; add workers, or submit fewer", ErrFull, known.backlog, len(tasks), MaxBacklog)
	}
	known.backlog += len(tasks)
	return nil
}
