package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/zk"
)

// Cancel ends a task that has not ended. Its assignment leaves the backlog in the same transaction.
func (q *Queue) Cancel(ctx context.Context, id string) error {
	seen, err := q.Get(ctx, id)
	if err != nil {
		return err
	}
	return q.change(ctx, id, func(task *Record) ([]item, error) {
		switch task.State {
		case Cancelled:
			return nil, nil
		case Pending:
			if seen.State == Running && seen.Attempt > task.Attempt {
				task.Attempt, task.Worker = seen.Attempt, seen.Worker
			}
			task.State, task.Finished = Cancelled, format.Stamp(time.Now())
			return []item{q.noteEnded(task)}, nil
		}
		return nil, fmt.Errorf("%w: %s has ended as %s, so there is nothing to cancel", ErrWrongState, id, task.State)
	})
}

// Retry queues a task again that has failed or was cancelled, with all its retries.
func (q *Queue) Retry(ctx context.Context, id string) error {
	round := -1
	return q.change(ctx, id, func(task *Record) ([]item, error) {
		switch {
		case round >= 0 && task.Round > round:
			// The reply was lost.
			return nil, nil
		case task.State != Failed && task.State != Cancelled:
			return nil, fmt.Errorf("%w: %s is %s; only a failed or cancelled task can be retried", ErrWrongState, id, task.State)
		}
		retried := q.noteRetried(*task)
		// An attempt that began as the task was cancelled may have had the next number.
		if round = task.Round; task.State == Cancelled {
			task.Attempt++
		}
		task.State, task.Round, task.Base, task.Failures, task.Finished = Pending, round+1, task.Attempt, 0, time.Time{}
		return []item{retried, q.enqueue(0, Assignment{ID: id, Round: task.Round, Attempt: task.Attempt + 1})}, nil
	})
}

// change stores a task as edit has left it, with the items that edit returns, if there are any.
func (q *Queue) change(ctx context.Context, id string, edit func(*Record) ([]item, error)) error {
	return q.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error {
		for {
			task, err := q.read(ctx, conn, id, nil)
			if err != nil {
				return err
			}
			items, err := edit(&task)
			if len(items) == 0 {
				return err
			}
			steps := []zk.Op{zk.Set(q.taskPath(id), format.Encode(task), task.version)}
			if task.State == Cancelled {
				withdrawal, err := q.withdraw(ctx, conn, task)
				if err != nil {
					return err
				}
				steps = slices.Concat(steps, withdrawal, []zk.Op{q.noteCancellation()})
			}
			// The task or its batch may have changed since it was read.
			err = commit(ctx, conn, steps, items)
			if refusal, refused := errors.AsType[*zk.Refusal](err); !refused || refusal.Step >= max(len(steps)-1, 1) || !isConflict(err) {
				return err
			}
		}
	})
}
