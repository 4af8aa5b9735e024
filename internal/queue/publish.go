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

// publish stores an outcome, with all others that are there. Each deletes its lot, so it
// is refused once the master has taken from that, and if it is repeated.
func (s *spell) publish(first outcome) error {
	batch, size := []outcome{first}, first.size()
	// Tasks that came together often end together, and a commit costs the server more than its steps.
	for timeUp := time.After(linger); int64(len(batch)) < s.unpublished.Load() && len(batch) < publishLength && size < batchBytes; {
		select {
		case next, open := <-s.outcomes:
			if open {
				batch, size = append(batch, next), size+next.size()
				continue
			}
		case <-timeUp:
		}
		break
	}
	defer s.unpublished.Add(-int64(len(batch)))
	shares := shareOut(batch)
	return s.repeat(s.held, func(ctx context.Context, link *zk.Conn) error {
		for len(shares) > 0 {
			steps, writers, items := s.steps(shares)
			err := commit(ctx, link, steps, items)
			refusal, refused := errors.AsType[*zk.Refusal](err)
			if err == nil {
				for _, share := range shares {
					s.metrics.count(share.outcomes)
				}
			}
			if !refused || refusal.Step >= len(steps) || !isConflict(err) {
				return err
			}
			if o := writers[refusal.Step]; o != nil {
				// It was cancelled meanwhile. After a retry, the batch may hold a good outcome of the same task.
				o.task = nil
			} else if i := slices.IndexFunc(shares, func(share *share) bool { return share.path == refusal.Path }); i >= 0 {
				// The lot has gone to others, or an earlier try has been applied.
				shares = slices.Delete(shares, i, i+1)
			} else {
				return err
			}
		}
		return nil
	})
}

// share is the outcomes from one lot, with the steps that take their tickets out of it.
type share struct {
	path     string
	outcomes []outcome
	steps    []zk.Op
}

func shareOut(batch []outcome) (shares []*share) {
	byLot := make(map[*lot][]outcome)
	for _, o := range batch {
		byLot[o.lot] = append(byLot[o.lot], o)
	}
	for l, outcomes := range byLot {
		rest := slices.DeleteFunc(l.Tickets, func(t ticket) bool {
			return slices.ContainsFunc(outcomes, func(o outcome) bool { return o.ID == t.ID && o.Round == t.Round })
		})
		path := l.path()
		shares = append(shares, &share{path, outcomes, l.keep(rest, l.key)})
	}
	return shares
}

// size allows for Base64, and for text that JSON must escape.
func (o outcome) size() int {
	if o.task == nil {
		return 0
	}
	return (len(o.task.Payload)+len(o.task.Result))*4/3 + (len(o.task.Error)+len(o.task.Stderr))*6
}

// steps also returns the outcome of each step that writes a task, by the step's index.
func (s *spell) steps(shares []*share) (steps []zk.Op, writers map[int]*outcome, items []item) {
	ended, writers := make(map[string]int32), make(map[int]*outcome)
	for _, share := range shares {
		steps = append(steps, share.steps...)
		for i, o := range share.outcomes {
			if o.task == nil {
				continue
			}
			writers[len(steps)] = &share.outcomes[i]
			steps = append(steps, zk.Set(s.taskPath(o.ID), format.Encode(o.task), o.task.version))
			if o.task.State.Final() {
				ended[o.ID] = o.task.version + 1
			} else {
				items = append(items, s.enqueue(time.Now().Add(o.task.pause()).UnixMilli(), ticket{ID: o.ID, Round: o.Round, Attempt: o.Attempt + 1}))
			}
		}
	}
	if len(ended) > 0 {
		items = append(items, s.noteEnded(ended))
	}
	return steps, writers, items
}
