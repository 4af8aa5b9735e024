package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/zk"
)

// ending lists tasks that ended together, with their versions. One that has another has been retried since.
type ending struct {
	Tasks map[string]int32 `json:"tasks"`
}

func (e ending) Validate() error {
	for id := range e.Tasks {
		if !idForm.MatchString(id) {
			return errors.New("it names something that is not a task")
		}
	}
	return nil
}

func (q *Queue) noteEnded(versions map[string]int32) item {
	return item{shelf: q.ended, name: "e", data: format.Encode(ending{versions})}
}

// cleanUp deletes each task once it has been kept for long enough, oldest first.
func (w *Worker) cleanUp(ctx context.Context, link *zk.Conn, r *reign) error {
	watcher, woken := newWatcher()
	defer w.session.Forget(watcher)
	for {
		boxes, err := w.ended.boxes(ctx, link, watcher)
		var names []string
		if err == nil && len(boxes) > 0 {
			names, err = contents(ctx, link, boxes[0], watcher)
		}
		switch {
		case err != nil:
		case len(names) > 0:
			for i := 0; i < len(names) && err == nil; i++ {
				err = w.expire(ctx, link, r, boxes[0]+"/"+names[i])
			}
		case len(boxes) > 1:
			err = r.commit(ctx, link, []zk.Op{zk.Delete(boxes[0], zk.AnyVersion)})
		default:
			err = woken.await(ctx, link, nil)
		}
		if err != nil {
			return err
		}
	}
}

func (w *Worker) expire(ctx context.Context, link *zk.Conn, r *reign, path string) error {
	node, err := link.Get(ctx, path, nil)
	if err != nil {
		return err
	}
	var ended ending
	if err := format.Decode("the node "+link.Abs(path), node.Data, &ended); err != nil {
		return err
	}
	if err := signal(nil).await(ctx, link, time.After(time.Until(node.Created.Add(w.KeepFor)))); err != nil {
		return err
	}
	steps := []zk.Op{zk.Delete(path, zk.AnyVersion)}
	for id, version := range ended.Tasks {
		steps = append(steps, zk.Delete(w.taskPath(id), version))
	}
	for {
		err := r.commit(ctx, link, steps)
		refusal, refused := errors.AsType[*zk.Refusal](err)
		if !refused || refusal.Step < 1 || !isConflict(err) {
			return err
		}
		steps = slices.Delete(steps, refusal.Step, refusal.Step+1)
	}
}
