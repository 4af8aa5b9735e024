package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/zk"
)

func (m *master) cleanUp(ctx context.Context, keepFor time.Duration) error {
	watcher, woken := zk.NewWatcher()
	defer m.session.Forget(watcher)
	for {
		segments, err := m.ended.segments(ctx, m.conn, watcher)
		var names []string
		if err == nil && len(segments) > 0 {
			names, err = contents(ctx, m.conn, segments[0], watcher)
		}
		switch {
		case err != nil:
		case len(names) > 0:
			for i := 0; i < len(names) && err == nil; i++ {
				err = m.expire(ctx, segments[0]+"/"+names[i], keepFor)
			}
		case len(segments) > 1:
			err = m.commit(ctx, zk.Delete(segments[0], zk.AnyVersion))
		default:
			err = woken.Await(ctx, m.conn, nil)
		}
		if err != nil {
			return err
		}
	}
}

// expire waits until a list is keepFor old, and deletes it with those of its tasks that have not changed.
func (m *master) expire(ctx context.Context, path string, keepFor time.Duration) error {
	var ended endedList
	node, err := readNode(ctx, m.conn, path, nil, &ended)
	if err != nil {
		return err
	}
	if err := zk.Signal(nil).Await(ctx, m.conn, time.After(time.Until(node.Created.Add(keepFor)))); err != nil {
		return err
	}
	steps := []zk.Op{zk.Delete(path, zk.AnyVersion)}
	for id, version := range ended.Tasks {
		steps = append(steps, zk.Delete(m.taskPath(id), version))
	}
	for {
		err := m.commit(ctx, steps...)
		refusal, refused := errors.AsType[*zk.Refusal](err)
		if !refused || refusal.Step < 1 || !isConflict(err) {
			return err
		}
		steps = slices.Delete(steps, refusal.Step, refusal.Step+1)
	}
}
