package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/zk"
)

const (
	linger = 5 * time.Millisecond
	// publishLength lets the master refill a large worker while that stores its next results.
	publishLength = 128
)

// outcome is the end of an attempt.
type outcome struct {
	Delivery
	task *Record
}

// Finish hands a task's new state to Publish. With a nil task, the assignment is just deleted.
func (in *Inbox) Finish(d Delivery, task *Record) { in.outcomes <- outcome{d, task} }

// Close follows the last Finish.
func (in *Inbox) Close() { close(in.outcomes) }

// Publish stores the outcomes that Finish is given, until Close. It calls stored for each
// task that it has written, and failed for each transaction that it has given up.
func (in *Inbox) Publish(ctx context.Context, stored func(*Record), failed func(error)) {
	for first := range in.outcomes {
		if err := in.publish(ctx, in.gather(first), stored); err != nil {
			failed(err)
		}
	}
}

// gather waits a moment for more outcomes. Tasks that came together often end
// together, and a commit costs the server more than its steps.
func (in *Inbox) gather(first outcome) []outcome {
	outcomes, size, timeUp := []outcome{first}, first.size(), time.After(linger)
	for int64(len(outcomes)) < in.unpublished.Load() && len(outcomes) < publishLength && size < transactionBytes {
		select {
		case next, open := <-in.outcomes:
			if !open {
				return outcomes
			}
			outcomes, size = append(outcomes, next), size+next.size()
		case <-timeUp:
			return outcomes
		}
	}
	return outcomes
}

// publish stores the outcomes in one transaction. That deletes their batches, so
// it is refused if it is repeated, or if the master has taken from one of them.
func (in *Inbox) publish(ctx context.Context, outcomes []outcome, stored func(*Record)) error {
	defer in.unpublished.Add(-int64(len(outcomes)))
	updates := groupByBatch(outcomes)
	return in.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error {
		for len(updates) > 0 {
			steps, writers, items := in.steps(updates)
			err := commit(ctx, conn, steps, items)
			refusal, refused := errors.AsType[*zk.Refusal](err)
			if err == nil {
				for _, o := range writers {
					stored(o.task)
				}
			}
			if !refused || refusal.Step >= len(steps) || !isConflict(err) {
				return err
			}
			if o := writers[refusal.Step]; o != nil {
				// It was cancelled meanwhile. After a retry, there may be a valid outcome of the same task.
				o.task = nil
			} else if i := slices.IndexFunc(updates, func(u *batchUpdate) bool { return u.path == refusal.Path }); i >= 0 {
				// The batch has gone to others, or an earlier try has been applied.
				updates = slices.Delete(updates, i, i+1)
			} else {
				return err
			}
		}
		return nil
	})
}

// batchUpdate is the outcomes from one batch, with the steps that take their assignments out of it.
type batchUpdate struct {
	path     string
	outcomes []outcome
	steps    []zk.Op
}

func groupByBatch(all []outcome) (updates []*batchUpdate) {
	byBatch := make(map[*batch][]outcome)
	for _, o := range all {
		byBatch[o.batch] = append(byBatch[o.batch], o)
	}
	for b, outcomes := range byBatch {
		rest := slices.DeleteFunc(b.Assignments, func(a Assignment) bool {
			return slices.ContainsFunc(outcomes, func(o outcome) bool { return o.ID == a.ID && o.Round == a.Round })
		})
		path := b.path()
		updates = append(updates, &batchUpdate{path, outcomes, b.keep(rest, b.key)})
	}
	return updates
}

// size allows for Base64, and for text that JSON must escape.
func (o outcome) size() int {
	if o.task == nil {
		return 0
	}
	return (len(o.task.Payload)+len(o.task.Result))*4/3 + (len(o.task.Error)+len(o.task.Stderr))*6
}

// steps also returns the outcome of each step that writes a task, by the step's index.
func (in *Inbox) steps(updates []*batchUpdate) (steps []zk.Op, writers map[int]*outcome, items []item) {
	var ended []*Record
	writers = make(map[int]*outcome)
	for _, u := range updates {
		steps = append(steps, u.steps...)
		for i, o := range u.outcomes {
			if o.task == nil {
				continue
			}
			writers[len(steps)] = &u.outcomes[i]
			steps = append(steps, zk.Set(in.taskPath(o.ID), format.Encode(o.task), o.task.version))
			if o.task.Ended() {
				ended = append(ended, o.task)
			} else {
				items = append(items, in.enqueue(time.Now().Add(o.task.pause()).UnixMilli(), Assignment{ID: o.ID, Round: o.Round, Attempt: o.Attempt + 1}))
			}
		}
	}
	if len(ended) > 0 {
		items = append(items, in.noteEnded(ended...))
	}
	return steps, writers, items
}
