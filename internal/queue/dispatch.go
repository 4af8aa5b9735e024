package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"path"
	"slices"

	"github.com/baton-ha/baton/internal/zk"
)

// dispatcher is the master's view on one connection: all workers, and as much of the queue as they can take.
type dispatcher struct {
	*master
	changes *zk.Changes
	// batchWatcher is for the listings of a worker's batches. It is nil if a recursive watch covers them.
	batchWatcher *zk.Watcher
	workers      map[string]*workerNode

	// segments are the paths of the queue's segments, and listed has those that have been read.
	segments []string
	listed   map[string]*segment
	// lastChanged is set if the last segment has changed since it was read.
	lastChanged bool
	// wake is the earliest time that an assignment which was passed over is due, or zero.
	wake int64
}

func (m *master) dispatch(ctx context.Context) (err error) {
	d := &dispatcher{master: m, changes: zk.NewChanges(), listed: make(map[string]*segment)}
	// Only a deletion gives a worker room. Most creations are the master's own.
	deletions := &zk.Watcher{Tell: func(change zk.Change) {
		if change.Deleted {
			d.changes.Tell(zk.Change{Path: path.Dir(change.Path), Children: true})
		}
	}}
	defer d.session.Forget(d.changes.Watcher, deletions)
	if d.batchWatcher, err = watchBelow(ctx, d.conn, d.workersPath(), deletions, d.changes.Watcher); err != nil {
		return err
	}
	for first := true; ; first = false {
		if err := d.refresh(ctx, first); err != nil {
			return err
		}
		steps, err := d.plan(ctx)
		if err == nil && len(steps) == 0 {
			err = d.readAhead(ctx)
		}
		if err == nil && len(steps) > 0 {
			err = d.commit(ctx, steps...)
		} else if err == nil {
			err = d.changes.Await(ctx, d.conn, d.nextDue())
		}
		if err != nil {
			return err
		}
	}
}

// refresh reads the nodes whose watches have fired.
func (d *dispatcher) refresh(ctx context.Context, all bool) (err error) {
	fired := d.changes.Take()
	data := func(path string) bool { return fired[zk.Change{Path: d.conn.Abs(path)}] }
	children := func(path string) bool { return fired[zk.Change{Path: d.conn.Abs(path), Children: true}] }

	d.lastChanged = d.lastChanged || len(d.segments) > 0 && children(d.segments[len(d.segments)-1])
	if all || data(d.waiting.path) || children(d.waiting.path) {
		if d.segments, err = d.waiting.segments(ctx, d.conn, d.changes.Watcher); err != nil {
			return err
		}
		maps.DeleteFunc(d.listed, func(path string, _ *segment) bool { return !slices.Contains(d.segments, path) })
	}
	if all || data(d.workersPath()) || children(d.workersPath()) {
		names, err := list(ctx, d.conn, d.workersPath(), d.changes.Watcher)
		if err != nil {
			return err
		}
		known := d.workers
		d.workers = make(map[string]*workerNode)
		for _, name := range names {
			d.workers[name] = cmp.Or(known[name], &workerNode{path: d.workersPath() + "/" + name})
		}
	}
	changed := slices.DeleteFunc(slices.Collect(maps.Values(d.workers)), func(w *workerNode) bool {
		return w.Hold != "" && !data(w.path) && !data(w.Hold) && !children(w.path)
	})
	return zk.Each(pipelined, changed, func(_ int, w *workerNode) (err error) {
		unread, wasAlive := w.Hold == "", w.alive
		if unread || data(w.path) || data(w.Hold) {
			err = w.readState(ctx, d.conn, d.changes.Watcher)
		}
		if err == nil && (unread || children(w.path)) {
			err = w.listBatches(ctx, d.conn, d.batchWatcher)
		}
		if err == nil && (unread || wasAlive) && !w.alive && len(w.batches) > 0 {
			d.log.Warn("a worker has gone; its tasks go to others", "worker", w.ID, "tasks", countAssignments(w.batches))
		}
		return err
	})
}

// plan returns the next transaction, and changes the view as if that had been applied.
func (d *dispatcher) plan(ctx context.Context) ([]zk.Op, error) {
	free, room := make(map[*workerNode]int), 0
	for _, w := range d.workers {
		if places := w.Capacity - countAssignments(w.batches); w.alive && places > 0 {
			free[w], room = places, min(room+places, transactionLength)
		}
	}
	// A dead worker's tasks have waited longest.
	orphans, steps, err := d.takeFromDead(ctx, room)
	if err != nil {
		return nil, err
	}
	due, taking, err := d.takeFromQueue(ctx, room-len(orphans))
	steps = append(steps, taking...)
	living, given := slices.Collect(maps.Keys(free)), make(map[*workerNode][]Assignment)
	for _, a := range append(orphans, due...) {
		w := slices.MaxFunc(living, func(x, y *workerNode) int { return free[x] - free[y] })
		free[w], given[w] = free[w]-1, append(given[w], a)
	}
	for w, assignments := range given {
		for some := range slices.Chunk(assignments, batchLength) {
			b := newBatch(w.path, some)
			w.batches, steps = append(w.batches, b), append(steps, b.create())
		}
	}
	return steps, err
}

// takeFromDead takes up to count assignments from dead workers. The store then refuses those workers' results.
func (d *dispatcher) takeFromDead(ctx context.Context, count int) (orphans []Assignment, steps []zk.Op, err error) {
	for name, w := range d.workers {
		for i := 0; !w.alive && i < len(w.batches) && len(orphans) < count; i++ {
			b := w.batches[i]
			if err := load(ctx, d.conn, b); err != nil {
				return nil, nil, err
			}
			taken := min(b.count, count-len(orphans))
			for _, a := range b.Assignments[:taken] {
				a.Attempt++
				orphans = append(orphans, a)
			}
			// Under its old key, the rest could pass for the batch that the worker thinks it has left.
			steps = append(steps, b.keep(b.Assignments[taken:], rand.Text())...)
		}
		if w.batches = slices.DeleteFunc(w.batches, isEmpty); !w.alive && len(w.batches) == 0 {
			steps = append(steps, zk.Delete(w.path, zk.AnyVersion))
			delete(d.workers, name)
		}
	}
	return orphans, steps, nil
}
