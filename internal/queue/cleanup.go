package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/zk"
)

// endedList lists tasks that ended together, with their versions. A task with another version has been retried since.
type endedList struct {
	Tasks map[string]int32 `json:"tasks"`
}

func (e endedList) Validate() error {
	for id := range e.Tasks {
		if !idForm.MatchString(id) {
			return errors.New("it names something that is not a task")
		}
	}
	return nil
}

func (q *Queue) noteEnded(versions map[string]int32) item {
	return item{queue: q.ended, name: "e", data: format.Encode(endedList{versions})}
}

// CleanUp deletes each task when it has been ended for keepFor, until ctx is done or a write is refused.
func (q *Queue) CleanUp(ctx context.Context, fence format.Fence, keepFor time.Duration) error {
	w := &fencedWriter{Queue: q, fence: fence}
	return q.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error { return w.cleanUp(ctx, conn, keepFor) })
}

func (w *fencedWriter) cleanUp(ctx context.Context, conn *zk.Conn, keepFor time.Duration) error {
	watcher, woken := zk.NewWatcher()
	defer w.session.Forget(watcher)
	for {
		segments, err := w.ended.segments(ctx, conn, watcher)
		var names []string
		if err == nil && len(segments) > 0 {
			names, err = contents(ctx, conn, segments[0], watcher)
		}
		switch {
		case err != nil:
		case len(names) > 0:
			for i := 0; i < len(names) && err == nil; i++ {
				err = w.expire(ctx, conn, segments[0]+"/"+names[i], keepFor)
			}
		case len(segments) > 1:
			err = w.commit(ctx, conn, []zk.Op{zk.Delete(segments[0], zk.AnyVersion)})
		default:
			err = woken.Await(ctx, conn, nil)
		}
		if err != nil {
			return err
		}
	}
}

func (w *fencedWriter) expire(ctx context.Context, conn *zk.Conn, path string, keepFor time.Duration) error {
	node, err := conn.Get(ctx, path, nil)
	if err != nil {
		return err
	}
	var ended endedList
	if err := format.Decode("the node "+conn.Abs(path), node.Data, &ended); err != nil {
		return err
	}
	if err := zk.Signal(nil).Await(ctx, conn, time.After(time.Until(node.Created.Add(keepFor)))); err != nil {
		return err
	}
	steps := []zk.Op{zk.Delete(path, zk.AnyVersion)}
	for id, version := range ended.Tasks {
		steps = append(steps, zk.Delete(w.taskPath(id), version))
	}
	for {
		err := w.commit(ctx, conn, steps)
		refusal, refused := errors.AsType[*zk.Refusal](err)
		if !refused || refusal.Step < 1 || !isConflict(err) {
			return err
		}
		steps = slices.Delete(steps, refusal.Step, refusal.Step+1)
	}
}
