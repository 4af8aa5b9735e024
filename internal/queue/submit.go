package queue

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/zk"
)

// Submit stores tasks in order, and returns the IDs of those that are durable.
func (q *Queue) Submit(ctx context.Context, specs []Spec) (ids []string, err error) {
	now, tasks := format.Stamp(time.Now()), make([]Task, len(specs))
	for i, spec := range specs {
		if err := spec.Validate(); err != nil {
			return nil, err
		}
		tasks[i] = Task{
			ID: spec.newID(), State: Pending, Payload: spec.Payload, Retries: spec.Retries, Submitted: now, Place: i, Round: rand.IntN(1 << 30),
			Backoff: format.MillisOf(spec.Backoff), TimeLimit: format.MillisOf(spec.TimeLimit),
		}
	}
	if len(tasks) == 0 {
		return nil, nil
	}
	keyed := slices.ContainsFunc(specs, func(spec Spec) bool { return spec.Key != "" })
	err = q.repeat(ctx, func(ctx context.Context, link *zk.Conn) error {
		full := q.checkRoom(ctx, link, tasks)
		if !keyed || !errors.Is(full, ErrFull) || len(tasks) > MaxBacklog {
			return full
		}
		// A repeat needs room only for what is missing.
		missing, err := q.dropStored(ctx, link, tasks)
		if err != nil || len(missing) == 0 {
			return err
		}
		return q.checkRoom(ctx, link, missing)
	})
	if err != nil {
		return nil, err
	}
	for len(tasks) > 0 {
		count, size, seen := 0, 0, make(map[string]bool)
		// A key that comes twice waits for the next batch, which finds its task.
		for ; count < min(len(tasks), batchLength) && size < batchBytes && !seen[tasks[count].ID]; count++ {
			seen[tasks[count].ID], size = true, size+len(tasks[count].Payload)*4/3
		}
		if err := q.repeat(ctx, func(ctx context.Context, link *zk.Conn) error { return q.add(ctx, link, tasks[:count]) }); err != nil {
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
func (q *Queue) add(ctx context.Context, link *zk.Conn, tasks []Task) error {
	// All that is under way when a box fills lands in it.
	count := int64(len(tasks))
	if err := q.adding.Acquire(ctx, count); err != nil {
		return err
	}
	defer q.adding.Release(count)
	cancellations, err := q.cancellations(ctx, link)
	if err != nil {
		return err
	}
	for len(tasks) > 0 {
		var steps []zk.Op
		tickets := make([]ticket, len(tasks))
		for i, task := range tasks {
			steps = append(steps, zk.Create(q.taskPath(task.ID), format.Encode(task), zk.Persistent))
			if tickets[i] = (ticket{ID: task.ID, Round: task.Round, Attempt: 1}); len(task.Payload) <= maxCopied {
				tickets[i].Copy, tickets[i].Cancellations = &task, cancellations
			}
		}
		var items []item
		for some := range slices.Chunk(tickets, lotLength) {
			items = append(items, q.enqueue(0, some...))
		}
		switch err := commit(ctx, link, steps, items); {
		case errors.Is(err, zk.ErrNoNode):
			if err := q.makeShards(ctx, link); err != nil {
				return err
			}
		case errors.Is(err, zk.ErrNodeExists):
			if tasks, err = q.dropStored(ctx, link, tasks); err != nil {
				return err
			}
		default:
			return err
		}
	}
	return nil
}

func (q *Queue) makeShards(ctx context.Context, link *zk.Conn) error {
	if err := link.MakePath(ctx, q.root+"/all"); err != nil {
		return err
	}
	return each(make([]bool, 256), func(i int, _ bool) error { return link.MakePath(ctx, fmt.Sprintf("%s/all/%02x", q.root, i)) })
}

// dropStored leaves out the tasks that a lost reply or an earlier use of their key has made.
func (q *Queue) dropStored(ctx context.Context, link *zk.Conn, tasks []Task) ([]Task, error) {
	tasks = slices.Clone(tasks)
	err := each(tasks, func(i int, task Task) error {
		switch stored, err := q.read(ctx, link, task.ID, nil); {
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
	return slices.DeleteFunc(tasks, func(task Task) bool { return task.ID == "" }), err
}
