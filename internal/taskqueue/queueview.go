package taskqueue

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/session"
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
	path    string
	tickets []queued
	// final is set once it has been read after it was sealed, and read once it has been at all.
	read, final bool
}

type queued struct {
	ticket
	path string
}

// take removes up to count tickets that are due, and the boxes that this leaves empty for good.
func (v *queueView) take(ctx context.Context, d *dispatcher, count int) (due []queued, spent []string, err error) {
	if v.wake = 0; count == 0 {
		return nil, nil, nil
	}
	if err := v.refreshBoxes(ctx, d); err != nil {
		return nil, nil, err
	}
	now := time.Now().UnixMilli()
	for i := 0; i < len(v.boxes) && len(due) < count; i++ {
		b, last := v.boxes[i], i == len(v.boxes)-1
		// The master's own deletions fire the watch too, so the last box is read only when needed.
		if !b.read || !last && !b.final || last && v.lastChanged && b.dueBy(now) < count-len(due) {
			var watcher *session.Watcher
			if last {
				watcher, v.lastChanged = d.watcher, false
			}
			if err := b.load(ctx, d.link, watcher); err != nil {
				return nil, nil, err
			}
		}
		b.tickets = slices.DeleteFunc(b.tickets, func(t queued) bool {
			if t.notBefore > now && (v.wake == 0 || t.notBefore < v.wake) {
				v.wake = t.notBefore
			}
			taken := t.notBefore <= now && len(due) < count
			if taken {
				due = append(due, t)
			}
			return taken
		})
	}
	v.boxes = slices.DeleteFunc(v.boxes, func(b *box) bool {
		empty := b.final && len(b.tickets) == 0
		if empty {
			spent = append(spent, b.path)
		}
		return empty
	})
	return due, spent, nil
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
func (b *box) load(ctx context.Context, link *session.Link, watcher *session.Watcher) error {
	names, err := contents(ctx, link, b.path, watcher)
	b.tickets, b.read, b.final = nil, true, watcher == nil
	for _, name := range names {
		if t, ok := parseTicket(name); ok {
			b.tickets = append(b.tickets, queued{t, b.path + "/" + name})
		} else {
			// A stranger's node keeps its box.
			b.tickets = append(b.tickets, queued{ticket: ticket{notBefore: math.MaxInt64}})
		}
	}
	return err
}

func (b *box) dueBy(now int64) (count int) {
	for _, t := range b.tickets {
		if t.notBefore <= now {
			count++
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
