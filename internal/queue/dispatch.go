package queue

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"

	"github.com/baton-ha/baton/internal/zk"
)

// dispatcher is the master's view on one connection: all workers, and as much of the queue as they can take.
type dispatcher struct {
	*reign
	link  *zk.Conn
	desks map[string]*desk
	view  queueView

	watcher *zk.Watcher
	woken   signal
	mu      sync.Mutex
	fired   map[zk.Change]bool
}

func dispatch(ctx context.Context, link *zk.Conn, r *reign) error {
	d := &dispatcher{reign: r, link: link, desks: make(map[string]*desk), woken: make(signal, 1), fired: make(map[zk.Change]bool)}
	d.watcher = &zk.Watcher{Tell: func(change zk.Change) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.fired[zk.Change{Path: change.Path, Children: change.Children}] = true
		d.woken.send()
	}}
	defer d.session.Forget(d.watcher)
	for first := true; ; first = false {
		if err := d.refresh(ctx, first); err != nil {
			return err
		}
		steps, err := d.plan(ctx)
		if err == nil && len(steps) > 0 {
			err = d.commit(ctx, link, steps)
		} else if err == nil {
			err = d.woken.await(ctx, link, d.view.nextDue())
		}
		if err != nil {
			return err
		}
	}
}

// refresh reads what the watches have said has changed.
func (d *dispatcher) refresh(ctx context.Context, all bool) error {
	d.mu.Lock()
	fired := d.fired
	d.fired = make(map[zk.Change]bool)
	d.mu.Unlock()
	data := func(path string) bool { return fired[zk.Change{Path: d.link.Abs(path)}] }
	children := func(path string) bool { return fired[zk.Change{Path: d.link.Abs(path), Children: true}] }

	d.view.boxesChanged = d.view.boxesChanged || all || data(d.waiting.path) || children(d.waiting.path)
	d.view.lastChanged = d.view.lastChanged || len(d.view.boxes) > 0 && children(d.view.boxes[len(d.view.boxes)-1].path)
	if all || data(d.workersPath()) || children(d.workersPath()) {
		names, err := list(ctx, d.link, d.workersPath(), d.watcher)
		if err != nil {
			return err
		}
		known := d.desks
		d.desks = make(map[string]*desk)
		for _, name := range names {
			if d.desks[name] = known[name]; known[name] == nil {
				d.desks[name] = &desk{path: d.workersPath() + "/" + name}
			}
		}
	}
	return each(slices.Collect(maps.Values(d.desks)), func(_ int, w *desk) (err error) {
		unread, wasAlive := w.Hold == "", w.alive
		if unread || data(w.path) || data(w.Hold) {
			err = w.readState(ctx, d.link, d.watcher)
		}
		if err == nil && (unread || children(w.path)) {
			err = w.listLots(ctx, d.link, d.watcher)
		}
		if err == nil && (unread || wasAlive) && !w.alive && len(w.lots) > 0 {
			d.log.Warn("a worker has gone; its tasks go to others", "worker", w.ID, "tasks", countTickets(w.lots))
		}
		return err
	})
}

// plan returns the next transaction, and changes the view as if that had been applied.
func (d *dispatcher) plan(ctx context.Context) ([]zk.Op, error) {
	free, room := make(map[*desk]int), 0
	for _, w := range d.desks {
		if places := w.Capacity - countTickets(w.lots); w.alive && places > 0 {
			free[w], room = places, min(room+places, batchLength)
		}
	}
	// A dead worker's tasks have waited longest.
	orphans, steps, err := d.writeOff(ctx, room)
	if err != nil {
		return nil, err
	}
	due, taking, err := d.view.take(ctx, d, room-len(orphans))
	steps = append(steps, taking...)
	living, given := slices.Collect(maps.Keys(free)), make(map[*desk][]ticket)
	for _, t := range append(orphans, due...) {
		w := slices.MaxFunc(living, func(a, b *desk) int { return free[a] - free[b] })
		free[w], given[w] = free[w]-1, append(given[w], t)
	}
	for w, tickets := range given {
		for some := range slices.Chunk(tickets, lotLength) {
			l := newLot(w.path, some)
			w.lots, steps = append(w.lots, l), append(steps, l.create())
		}
	}
	return steps, err
}

// writeOff takes up to count tickets from dead workers, which is what voids their results.
func (d *dispatcher) writeOff(ctx context.Context, count int) (orphans []ticket, steps []zk.Op, err error) {
	for name, w := range d.desks {
		for i := 0; !w.alive && i < len(w.lots) && len(orphans) < count; i++ {
			l := w.lots[i]
			if err := l.load(ctx, d.link); err != nil {
				return nil, nil, err
			}
			taken := min(l.count, count-len(orphans))
			for _, t := range l.Tickets[:taken] {
				t.Attempt++
				orphans = append(orphans, t)
			}
			// Under its old key, the rest could pass for the lot that the worker thinks it has left.
			steps = append(steps, l.keep(l.Tickets[taken:], rand.Text())...)
		}
		if w.lots = slices.DeleteFunc(w.lots, isSpent); !w.alive && len(w.lots) == 0 {
			steps = append(steps, zk.Delete(w.path, zk.AnyVersion))
			delete(d.desks, name)
		}
	}
	return orphans, steps, nil
}
