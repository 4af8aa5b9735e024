package queue

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/zk"
)

// Submit stores new tasks in order, and returns the IDs of those that are durable.
// keyed says that some of them may be stored already.
func (q *Queue) Submit(ctx context.Context, tasks []Record, keyed bool) (ids []string, err error) {
	if len(tasks) == 0 {
		return nil, nil
	}
	err = q.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error {
		full := q.checkRoom(ctx, conn, tasks)
		if !keyed || !errors.Is(full, ErrFull) || len(tasks) > MaxBacklog {
			return full
		}
		// A repeat needs room only for what is missing.
		missing, err := q.dropStored(ctx, conn, tasks)
		if err != nil || len(missing) == 0 {
			return err
		}
		return q.checkRoom(ctx, conn, missing)
	})
	if err != nil {
		return nil, err
	}
	for len(tasks) > 0 {
		count, size, seen := 0, 0, make(map[string]bool)
		// A key that comes twice waits for the next transaction, which finds its task.
		for ; count < min(len(tasks), transactionLength) && size < transactionBytes && !seen[tasks[count].ID]; count++ {
			seen[tasks[count].ID], size = true, size+len(tasks[count].Payload)*4/3
		}
		if err := q.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error { return q.add(ctx, conn, tasks[:count]) }); err != nil {
			return ids, err
		}
		for _, task := range tasks[:count] {
			ids = append(ids, task.ID)
		}
		tasks = tasks[count:]
	}
	return ids, nil
}

// add stores those of the tasks that do not exist.
func (q *Queue) add(ctx context.Context, conn *zk.Conn, tasks []Record) error {
	// Every transaction in flight when a segment fills still goes into it, so their sum is bounded.
	count := int64(len(tasks))
	if err := q.adding.Acquire(ctx, count); err != nil {
		return err
	}
	defer q.adding.Release(count)
	cancellations, err := q.cancellations(ctx, conn)
	if err != nil {
		return err
	}
	for len(tasks) > 0 {
		var steps []zk.Op
		assignments := make([]Assignment, len(tasks))
		for i, task := range tasks {
			steps = append(steps, zk.Create(q.taskPath(task.ID), format.Encode(task), zk.Persistent))
			if assignments[i] = (Assignment{ID: task.ID, Round: task.Round, Attempt: 1}); len(task.Payload) <= maxCopied {
				assignments[i].Copy, assignments[i].Cancellations = &task, cancellations
			}
		}
		var items []item
		for some := range slices.Chunk(assignments, batchLength) {
			items = append(items, q.enqueue(0, some...))
		}
		switch err := commit(ctx, conn, steps, items); {
		case errors.Is(err, zk.ErrNoNode):
			if err := q.makeShards(ctx, conn); err != nil {
				return err
			}
		case errors.Is(err, zk.ErrNodeExists):
			if tasks, err = q.dropStored(ctx, conn, tasks); err != nil {
				return err
			}
		default:
			return err
		}
	}
	return nil
}

func (q *Queue) makeShards(ctx context.Context, conn *zk.Conn) error {
	if err := conn.MakePath(ctx, q.root+"/all"); err != nil {
		return err
	}
	return zk.Each(pipelined, make([]bool, 256), func(i int, _ bool) error { return conn.MakePath(ctx, fmt.Sprintf("%s/all/%02x", q.root, i)) })
}

// dropStored leaves out the tasks that a lost reply or an earlier use of their key has made.
func (q *Queue) dropStored(ctx context.Context, conn *zk.Conn, tasks []Record) ([]Record, error) {
	tasks = slices.Clone(tasks)
	err := zk.Each(pipelined, tasks, func(i int, task Record) error {
		switch stored, err := q.read(ctx, conn, task.ID, nil); {
		case errors.Is(err, ErrNoTask):
		case err != nil:
			return err
		case !bytes.Equal(stored.Payload, task.Payload):
			return fmt.Errorf("%w, that of the task %s; choose another key", ErrKeyReused, task.ID)
		default:
			tasks[i].ID = ""
		}
		return nil
	})
	return slices.DeleteFunc(tasks, func(task Record) bool { return task.ID == "" }), err
}
