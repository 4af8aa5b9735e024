package queue

import (
	"context"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/zk"
)

// queueView is the front of the queue. It reads a box only when those before have nothing
// due, so a new master's start does not depend on the backlog.
type queueView struct {
	boxes                     []*box
	boxesChanged, lastChanged bool
	// wake is the earliest time that a ticket which was passed over is due, or zero.
	wake int64
}

type box struct {
	path string
	lots []*lot
	// final is set once it has been read after it was sealed, and read once it has been at all.
	read, final bool
	// foreign is set if it has a stranger's node, which keeps it.
	foreign bool
}

// take removes up to count tickets that are due, and returns the steps that do so in the store.
func (v *queueView) take(ctx context.Context, d *dispatcher, count int) (due []ticket, steps []zk.Op, err error) {
	lots, err := v.front(ctx, d, count)
	if err == nil {
		err = each(lots, func(_ int, l *lot) error { return l.load(ctx, d.link) })
	}
	if err != nil {
		return nil, nil, err
	}
	for _, l := range lots {
		taken := min(l.count, count-len(due))
		due, steps = append(due, l.Tickets[:taken]...), append(steps, l.keep(l.Tickets[taken:], l.key)...)
	}
	v.boxes = slices.DeleteFunc(v.boxes, func(b *box) bool {
		b.lots = slices.DeleteFunc(b.lots, isSpent)
		empty := b.final && !b.foreign && len(b.lots) == 0
		if empty {
			steps = append(steps, zk.Delete(b.path, zk.AnyVersion))
		}
		return empty
	})
	return due, steps, nil
}

// front returns the first lots that are due, until they hold count tickets.
func (v *queueView) front(ctx context.Context, d *dispatcher, count int) (lots []*lot, err error) {
	if v.wake = 0; count == 0 {
		return nil, nil
	}
	if err := v.refreshBoxes(ctx, d); err != nil {
		return nil, err
	}
	now := time.Now().UnixMilli()
	for i := 0; i < len(v.boxes) && count > 0; i++ {
		b, last := v.boxes[i], i == len(v.boxes)-1
		// The master's own deletions fire the watch too, so the last box is read only when needed.
		if !b.read || !last && !b.final || last && v.lastChanged && b.dueBy(now) < count {
			var watcher *zk.Watcher
			if last {
				watcher, v.lastChanged = d.watcher, false
			}
			if err := b.load(ctx, d.link, watcher); err != nil {
				return nil, err
			}
		}
		for _, l := range b.lots {
			if l.notBefore > now && (v.wake == 0 || l.notBefore < v.wake) {
				v.wake = l.notBefore
			} else if l.notBefore <= now && count > 0 {
				lots, count = append(lots, l), count-l.count
			}
		}
	}
	return lots, nil
}

func (v *queueView) refreshBoxes(ctx context.Context, d *dispatcher) error {
	if !v.boxesChanged {
		return nil
	}
	paths, err := d.waiting.boxes(ctx, d.link, d.watcher)
	known := make(map[string]*box)
	for _, b := range v.boxes {
		known[b.path] = b
	}
	v.boxes, v.boxesChanged = nil, false
	for _, path := range paths {
		if known[path] == nil {
			known[path] = &box{path: path}
		}
		v.boxes = append(v.boxes, known[path])
	}
	return err
}

// load watches the last box. Any other is sealed.
func (b *box) load(ctx context.Context, link *zk.Conn, watcher *zk.Watcher) error {
	names, err := contents(ctx, link, b.path, watcher)
	b.lots, b.read, b.final = parseLots(b.path, names), true, watcher == nil
	b.foreign = len(b.lots) < len(names)
	return err
}

func (b *box) dueBy(now int64) (count int) {
	for _, l := range b.lots {
		if l.notBefore <= now {
			count += l.count
		}
	}
	return count
}

// nextDue is nil unless there is room for a ticket that is still waiting out its backoff.
func (v *queueView) nextDue() <-chan time.Time {
	if v.wake == 0 {
		return nil
	}
	return time.After(time.Duration(min(v.wake-time.Now().UnixMilli(), maxBackoff.Milliseconds())) * time.Millisecond)
}
