package taskqueue

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/baton-ha/baton/internal/session"
)

// dispatcher is the master's view on one connection: all workers, and as much of the queue as they can take.
type dispatcher struct {
	*reign
	link  *session.Link
	desks map[string]*desk
	view  queueView

	watcher *session.Watcher
	woken   signal
	mu      sync.Mutex
	fired   map[session.Change]bool
}

func dispatch(ctx context.Context, link *session.Link, r *reign) error {
	d := &dispatcher{reign: r, link: link, desks: make(map[string]*desk), woken: make(signal, 1), fired: make(map[session.Change]bool)}
	d.watcher = &session.Watcher{Tell: func(change session.Change) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.fired[session.Change{Path: change.Path, Children: change.Children}] = true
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
	d.fired = make(map[session.Change]bool)
	d.mu.Unlock()
	data := func(path string) bool { return fired[session.Change{Path: d.link.Abs(path)}] }
	children := func(path string) bool { return fired[session.Change{Path: d.link.Abs(path), Children: true}] }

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
			err = w.readTickets(ctx, d.link, d.watcher)
		}
		if err == nil && (unread || wasAlive) && !w.alive && len(w.tickets) > 0 {
			d.log.Warn("a worker has gone; its tasks go to others", "worker", w.ID, "tasks", len(w.tickets))
		}
		return err
	})
}

// plan returns the next transaction, and changes the view as if that had been applied.
func (d *dispatcher) plan(ctx context.Context) (steps []session.Op, err error) {
	var living []*desk
	room := 0
	for _, w := range d.desks {
		if w.alive && w.free() > 0 {
			living, room = append(living, w), room+w.free()
		}
	}
	room = min(room, batchLength)
	assign := func(from string, t ticket) {
		w := slices.MaxFunc(living, func(a, b *desk) int { return a.free() - b.free() })
		t.notBefore = 0
		w.tickets, room = append(w.tickets, t.name()), room-1
		steps = append(steps, session.Delete(from, session.AnyVersion), session.Create(w.path+"/"+t.name(), nil, session.Persistent))
	}
	// A dead worker's tasks have waited longest. Taking its ticket away is what voids its result.
	for name, w := range d.desks {
		for ; !w.alive && len(w.tickets) > 0 && room > 0; w.tickets = w.tickets[1:] {
			if t, ok := parseTicket(w.tickets[0]); ok {
				t.attempt++
				assign(w.path+"/"+w.tickets[0], t)
			} else {
				steps = append(steps, session.Delete(w.path+"/"+w.tickets[0], session.AnyVersion))
			}
		}
		if !w.alive && len(w.tickets) == 0 {
			steps = append(steps, session.Delete(w.path, session.AnyVersion))
			delete(d.desks, name)
		}
	}
	due, spent, err := d.view.take(ctx, d, room)
	for _, waiting := range due {
		assign(waiting.path, waiting.ticket)
	}
	for _, box := range spent {
		steps = append(steps, session.Delete(box, session.AnyVersion))
	}
	return steps, err
}

func (d *desk) free() int { return d.Capacity - len(d.tickets) }
