package taskqueue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/session"
	"github.com/baton-ha/baton/internal/store"
)

const linger = 5 * time.Millisecond

// publish stores an outcome, with all others that are there. Each deletes its ticket, so it
// is refused once the master has given that to another, and if it is repeated.
func (s *spell) publish(first outcome) error {
	batch, size := []outcome{first}, first.size()
	// Tasks that came together often end together, and a commit costs the server more than its steps.
	for timeUp := time.After(linger); int64(len(batch)) < s.unpublished.Load() && len(batch) < batchLength && size < batchBytes; {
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
	return s.repeat(s.held, func(ctx context.Context, link *session.Link) error {
		for len(batch) > 0 {
			steps, owners, items := s.steps(batch)
			err := commit(ctx, link, steps, items)
			refusal, refused := errors.AsType[*session.Refusal](err)
			switch {
			case err == nil:
				s.metrics.count(batch)
				return nil
			case !refused || refusal.Step >= len(steps) || !errors.Is(err, session.ErrNoNode) && !errors.Is(err, session.ErrBadVersion):
				return err
			case refusal.Path == s.taskPath(batch[owners[refusal.Step]].ticket.id):
				// It was cancelled meanwhile.
				batch[owners[refusal.Step]].task = nil
			default:
				batch = slices.Delete(batch, owners[refusal.Step], owners[refusal.Step]+1)
			}
		}
		return nil
	})
}

// size allows for Base64, and for text that JSON must escape.
func (o outcome) size() int {
	if o.task == nil {
		return 0
	}
	return (len(o.task.Payload)+len(o.task.Result))*4/3 + (len(o.task.Error)+len(o.task.Stderr))*6
}

// steps also returns the index of the outcome that each is for.
func (s *spell) steps(batch []outcome) (steps []session.Op, owners []int, items []item) {
	ended := make(map[string]int32)
	for i, o := range batch {
		steps, owners = append(steps, session.Delete(s.desk.path+"/"+o.ticket.name(), session.AnyVersion)), append(owners, i)
		if o.task == nil {
			continue
		}
		steps, owners = append(steps, session.Set(s.taskPath(o.task.ID), store.Encode(o.task), o.task.version)), append(owners, i)
		if next := o.ticket; o.task.State.Final() {
			ended[o.task.ID] = o.task.version + 1
		} else {
			next.attempt, next.notBefore = next.attempt+1, time.Now().Add(o.task.pause()).UnixMilli()
			items = append(items, s.enqueue(next))
		}
	}
	if len(ended) > 0 {
		items = append(items, s.noteEnded(ended))
	}
	return steps, owners, items
}
