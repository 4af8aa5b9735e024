package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/zk"
)

// Overview is a queue's load.
type Overview struct {
	// Backlog counts the attempts that no living worker has.
	Backlog int            `json:"backlog"`
	Workers []WorkerStatus `json:"workers"`
}

// WorkerStatus describes a worker. One that is draining has no capacity.
type WorkerStatus struct {
	ID       string `json:"id"`
	Capacity int    `json:"capacity"`
	Running  int    `json:"running"`
}

// desk is a worker's node: what it says of itself, and what it has been assigned.
type desk struct {
	ID       string `json:"id"`
	Capacity int    `json:"capacity"`
	// Hold is the path of the node that shows that it is alive.
	Hold string `json:"hold"`

	path  string
	alive bool
	lots  []*lot
}

func (d desk) Validate() error {
	if d.Hold == "" {
		return errors.New("it names no hold")
	}
	return nil
}

func (d *desk) readState(ctx context.Context, link *zk.Conn, w *zk.Watcher) error {
	node, err := link.Get(ctx, d.path, w)
	if err == nil {
		err = format.Decode("the node "+link.Abs(d.path), node.Data, d)
	}
	if err == nil {
		_, err = link.Get(ctx, d.Hold, w)
	}
	d.alive = err == nil
	return ignoreMissing(err)
}

func (d *desk) listLots(ctx context.Context, link *zk.Conn, w *zk.Watcher) error {
	names, err := link.Children(ctx, d.path, w)
	d.lots = parseLots(d.path, names)
	return ignoreMissing(err)
}

// readLots follows each lot as it shrinks. Later ones are left out, or it might never catch up.
func (d *desk) readLots(ctx context.Context, link *zk.Conn) error {
	return each(d.lots, func(_ int, l *lot) error {
		for {
			if err := l.load(ctx, link); !errors.Is(err, zk.ErrNoNode) {
				return err
			}
			names, err := list(ctx, link, d.path, nil)
			lots := parseLots(d.path, names)
			i := slices.IndexFunc(lots, func(other *lot) bool { return other.key == l.key })
			if i < 0 {
				return err
			}
			*l = *lots[i]
		}
	})
}

func (q *Queue) desks(ctx context.Context, link *zk.Conn) ([]desk, error) {
	names, err := list(ctx, link, q.workersPath(), nil)
	desks := make([]desk, len(names))
	return desks, errors.Join(err, each(names, func(i int, name string) error {
		desks[i].path = q.workersPath() + "/" + name
		return errors.Join(desks[i].readState(ctx, link, nil), desks[i].listLots(ctx, link, nil))
	}))
}

// Overview counts the backlog, and lists the workers by ID.
func (q *Queue) Overview(ctx context.Context) (overview Overview, err error) {
	err = q.repeat(ctx, func(ctx context.Context, link *zk.Conn) error {
		overview = Overview{Workers: []WorkerStatus{}}
		if overview.Backlog, err = q.backlog(ctx, link); err != nil {
			return err
		}
		desks, err := q.desks(ctx, link)
		for _, d := range desks {
			if d.alive {
				overview.Workers = append(overview.Workers, WorkerStatus{d.ID, d.Capacity, countTickets(d.lots)})
			} else {
				overview.Backlog += countTickets(d.lots)
			}
		}
		return err
	})
	slices.SortFunc(overview.Workers, func(a, b WorkerStatus) int { return cmp.Compare(a.ID, b.ID) })
	return overview, err
}

// showRunning amends the tasks that a living worker has.
func (q *Queue) showRunning(ctx context.Context, link *zk.Conn, tasks []Task) error {
	pending := make(map[string]*Task)
	for i := range tasks {
		if tasks[i].State == Pending {
			pending[tasks[i].ID] = &tasks[i]
		}
	}
	if len(pending) == 0 {
		return nil
	}
	desks, err := q.desks(ctx, link)
	if err != nil {
		return err
	}
	desks = slices.DeleteFunc(desks, func(d desk) bool { return !d.alive })
	err = each(desks, func(_ int, d desk) error { return d.readLots(ctx, link) })
	for _, d := range desks {
		for _, l := range d.lots {
			for _, t := range l.Tickets {
				if task := pending[t.ID]; task != nil && task.Round == t.Round {
					task.State, task.Attempt, task.Worker = Running, t.Attempt, d.ID
				}
			}
		}
	}
	return err
}

// Get returns a task as it stands.
func (q *Queue) Get(ctx context.Context, id string) (Task, error) {
	tasks := make([]Task, 1)
	err := q.repeat(ctx, func(ctx context.Context, link *zk.Conn) (err error) {
		if tasks[0], err = q.read(ctx, link, id, nil); err != nil {
			return err
		}
		return q.showRunning(ctx, link, tasks)
	})
	return tasks[0], err
}

// Wait returns a task once it has ended.
func (q *Queue) Wait(ctx context.Context, id string) (task Task, err error) {
	watcher, woken := newWatcher()
	watching := false
	err = q.repeat(ctx, func(ctx context.Context, link *zk.Conn) (err error) {
		defer link.Unwatch(q.taskPath(id), watcher)
		for {
			// The first look sets no watch, which on a task that has ended would stay until the clean-up.
			for _, w := range []*zk.Watcher{nil, watcher} {
				if task, err = q.read(ctx, link, id, w); err != nil || task.State.Final() {
					return err
				}
			}
			if err = woken.await(ctx, link, nil); err != nil {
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
func (q *Queue) List(ctx context.Context) (all []Task, err error) {
	var shards []string
	err = q.repeat(ctx, func(ctx context.Context, link *zk.Conn) (err error) {
		shards, err = list(ctx, link, q.root+"/all", nil)
		return err
	})
	for i := 0; i < len(shards) && err == nil; i++ {
		var tasks []Task
		err = q.repeat(ctx, func(ctx context.Context, link *zk.Conn) error {
			ids, err := list(ctx, link, q.root+"/all/"+shards[i], nil)
			tasks = make([]Task, len(ids))
			return errors.Join(err, each(ids, func(i int, id string) (err error) {
				tasks[i], err = q.read(ctx, link, id, nil)
				if tasks[i].Payload, tasks[i].Result = nil, nil; errors.Is(err, ErrNoTask) {
					return nil
				}
				return err
			}))
		})
		all = append(all, slices.DeleteFunc(tasks, func(task Task) bool { return task.ID == "" })...)
	}
	if err == nil {
		err = q.repeat(ctx, func(ctx context.Context, link *zk.Conn) error { return q.showRunning(ctx, link, all) })
	}
	slices.SortFunc(all, func(a, b Task) int { return cmp.Or(a.Submitted.Compare(b.Submitted), cmp.Compare(a.Place, b.Place)) })
	return all, err
}
