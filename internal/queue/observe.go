package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/baton-ha/baton/internal/zk"
)

// workerNode is what a worker says of itself. Its children are the worker's batches.
type workerNode struct {
	ID       string `json:"id"`
	Capacity int    `json:"capacity"`
	// Hold is the path of the node that shows that it is alive.
	Hold string `json:"hold"`

	path    string
	alive   bool
	batches []*batch
}

func (n workerNode) Validate() error {
	if n.Hold == "" {
		return errors.New("it names no hold")
	}
	return nil
}

func (n *workerNode) readState(ctx context.Context, conn *zk.Conn, w *zk.Watcher) error {
	_, err := readNode(ctx, conn, n.path, w, n)
	if err == nil {
		_, err = conn.Get(ctx, n.Hold, w)
	}
	n.alive = err == nil
	return ignoreMissing(err)
}

func (n *workerNode) listBatches(ctx context.Context, conn *zk.Conn, w *zk.Watcher) error {
	names, err := conn.Children(ctx, n.path, w)
	n.batches = parseBatches(n.path, names)
	return ignoreMissing(err)
}

// readBatches follows each batch as it shrinks. Later ones are left out, or it might never catch up.
func (n *workerNode) readBatches(ctx context.Context, conn *zk.Conn) error {
	return zk.Each(pipelined, n.batches, func(_ int, b *batch) error {
		for {
			if err := load(ctx, conn, b); !errors.Is(err, zk.ErrNoNode) {
				return err
			}
			names, err := list(ctx, conn, n.path, nil)
			batches := parseBatches(n.path, names)
			i := slices.IndexFunc(batches, func(other *batch) bool { return other.key == b.key })
			if i < 0 {
				return err
			}
			*b = *batches[i]
		}
	})
}

func (q *Queue) workers(ctx context.Context, conn *zk.Conn) ([]workerNode, error) {
	names, err := list(ctx, conn, q.workersPath(), nil)
	workers := make([]workerNode, len(names))
	return workers, errors.Join(err, zk.Each(pipelined, names, func(i int, name string) error {
		workers[i].path = q.workersPath() + "/" + name
		return errors.Join(workers[i].readState(ctx, conn, nil), workers[i].listBatches(ctx, conn, nil))
	}))
}

// Worker describes a living worker. One that is draining has no capacity.
type Worker struct {
	ID       string `json:"id"`
	Capacity int    `json:"capacity"`
	Running  int    `json:"running"`
}

// Load is a queue's tasks that have not ended.
type Load struct {
	// Backlog counts those that no living worker has.
	Backlog int `json:"backlog"`
	// Workers are in order of ID.
	Workers []Worker `json:"workers"`
}

// Load counts the tasks that wait, and those that each worker has.
func (q *Queue) Load(ctx context.Context) (load Load, err error) {
	err = q.repeat(ctx, func(ctx context.Context, conn *zk.Conn) (err error) {
		load, _, err = q.readLoad(ctx, conn)
		return err
	})
	return load, err
}

func (q *Queue) readLoad(ctx context.Context, conn *zk.Conn) (load Load, queued []*batch, err error) {
	if queued, err = q.queued(ctx, conn); err != nil {
		return load, nil, err
	}
	workers, err := q.workers(ctx, conn)
	load = Load{Backlog: countAssignments(queued), Workers: []Worker{}}
	for _, w := range workers {
		if count := countAssignments(w.batches); w.alive {
			load.Workers = append(load.Workers, Worker{w.ID, w.Capacity, count})
		} else {
			load.Backlog += count
		}
	}
	slices.SortFunc(load.Workers, func(a, b Worker) int { return cmp.Compare(a.ID, b.ID) })
	return load, queued, err
}

// showRunning marks as running the tasks that a living worker has.
func (q *Queue) showRunning(ctx context.Context, conn *zk.Conn, tasks []Record) error {
	pending := make(map[string]*Record)
	for i := range tasks {
		if tasks[i].State == Pending {
			pending[tasks[i].ID] = &tasks[i]
		}
	}
	if len(pending) == 0 {
		return nil
	}
	workers, err := q.workers(ctx, conn)
	if err != nil {
		return err
	}
	workers = slices.DeleteFunc(workers, func(n workerNode) bool { return !n.alive })
	err = zk.Each(pipelined, workers, func(_ int, n workerNode) error { return n.readBatches(ctx, conn) })
	for _, n := range workers {
		for _, b := range n.batches {
			for _, a := range b.Assignments {
				if task := pending[a.ID]; task != nil && task.Round == a.Round {
					task.State, task.Attempt, task.Worker = Running, a.Attempt, n.ID
				}
			}
		}
	}
	return err
}

// Get returns a task as it stands.
func (q *Queue) Get(ctx context.Context, id string) (Record, error) {
	tasks := make([]Record, 1)
	err := q.repeat(ctx, func(ctx context.Context, conn *zk.Conn) (err error) {
		if tasks[0], err = q.read(ctx, conn, id, nil); err != nil {
			return err
		}
		return q.showRunning(ctx, conn, tasks)
	})
	return tasks[0], err
}

// Wait returns a task once it has ended.
func (q *Queue) Wait(ctx context.Context, id string) (task Record, err error) {
	watcher, woken := zk.NewWatcher()
	watching := false
	err = q.repeat(ctx, func(ctx context.Context, conn *zk.Conn) (err error) {
		defer conn.Unwatch(q.taskPath(id), watcher)
		for {
			// The first read sets no watch, because one on an ended task would stay until the clean-up.
			for _, w := range []*zk.Watcher{nil, watcher} {
				if task, err = q.read(ctx, conn, id, w); err != nil || task.Ended() {
					return err
				}
			}
			if err = woken.Await(ctx, conn, nil); err != nil {
				watching = ctx.Err() != nil
				return err
			}
		}
	})
	if watching {
		return task, fmt.Errorf("the task %s has not ended: %w", id, ctx.Err())
	}
	return task, err
}

// List returns all tasks in order of submission, without their payloads and results.
func (q *Queue) List(ctx context.Context) (all []Record, err error) {
	var shards []string
	err = q.repeat(ctx, func(ctx context.Context, conn *zk.Conn) (err error) {
		shards, err = list(ctx, conn, q.root+"/all", nil)
		return err
	})
	for i := 0; i < len(shards) && err == nil; i++ {
		var tasks []Record
		err = q.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error {
			ids, err := list(ctx, conn, q.root+"/all/"+shards[i], nil)
			tasks = make([]Record, len(ids))
			return errors.Join(err, zk.Each(pipelined, ids, func(i int, id string) (err error) {
				tasks[i], err = q.read(ctx, conn, id, nil)
				if tasks[i].Payload, tasks[i].Result = nil, nil; errors.Is(err, ErrNoTask) {
					return nil
				}
				return err
			}))
		})
		all = append(all, slices.DeleteFunc(tasks, func(task Record) bool { return task.ID == "" })...)
	}
	if err == nil {
		err = q.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error { return q.showRunning(ctx, conn, all) })
	}
	slices.SortFunc(all, func(a, b Record) int { return cmp.Or(a.Submitted.Compare(b.Submitted), cmp.Compare(a.Place, b.Place)) })
	return all, err
}
