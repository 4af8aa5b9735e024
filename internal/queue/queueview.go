package queue

import (
	"context"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/zk"
)

// queueView is the front of the queue. It reads a segment only when the earlier ones have nothing
// due, so a new master's start does not depend on the backlog.
type queueView struct {
	segments                     []*segment
	segmentsChanged, lastChanged bool
	// wake is the earliest time that an assignment which was passed over is due, or zero.
	wake int64
}

type segment struct {
	path    string
	batches []*batch
	// read is set once it has been listed, and final once it has been listed after it was sealed.
	read, final bool
	// foreign is set if it has a node that baton did not write. It is then never deleted.
	foreign bool
}

// take removes up to count assignments that are due, and returns the steps that do so in the store.
func (v *queueView) take(ctx context.Context, d *dispatcher, count int) (due []Assignment, steps []zk.Op, err error) {
	batches, err := v.front(ctx, d, count)
	if err == nil {
		err = zk.Each(pipelined, batches, func(_ int, b *batch) error { return b.load(ctx, d.conn) })
	}
	if err != nil {
		return nil, nil, err
	}
	for _, b := range batches {
		taken := min(b.count, count-len(due))
		due, steps = append(due, b.Assignments[:taken]...), append(steps, b.keep(b.Assignments[taken:], b.key)...)
	}
	v.segments = slices.DeleteFunc(v.segments, func(s *segment) bool {
		s.batches = slices.DeleteFunc(s.batches, isEmpty)
		empty := s.final && !s.foreign && len(s.batches) == 0
		if empty {
			steps = append(steps, zk.Delete(s.path, zk.AnyVersion))
		}
		return empty
	})
	return due, steps, nil
}

// front returns the first batches that are due, until they hold count assignments.
func (v *queueView) front(ctx context.Context, d *dispatcher, count int) (batches []*batch, err error) {
	if v.wake = 0; count == 0 {
		return nil, nil
	}
	if err := v.refreshSegments(ctx, d); err != nil {
		return nil, err
	}
	now := time.Now().UnixMilli()
	for i := 0; i < len(v.segments) && count > 0; i++ {
		s, last := v.segments[i], i == len(v.segments)-1
		// The master's own deletions fire the watch too, so the last segment is read only when needed.
		if !s.read || !last && !s.final || last && v.lastChanged && s.dueBy(now) < count {
			var watcher *zk.Watcher
			if last {
				watcher, v.lastChanged = d.changes.Watcher, false
			}
			if err := s.load(ctx, d.conn, watcher); err != nil {
				return nil, err
			}
		}
		for _, b := range s.batches {
			if b.notBefore > now && (v.wake == 0 || b.notBefore < v.wake) {
				v.wake = b.notBefore
			} else if b.notBefore <= now && count > 0 {
				batches, count = append(batches, b), count-b.count
			}
		}
	}
	return batches, nil
}

func (v *queueView) refreshSegments(ctx context.Context, d *dispatcher) error {
	if !v.segmentsChanged {
		return nil
	}
	paths, err := d.waiting.segments(ctx, d.conn, d.changes.Watcher)
	known := make(map[string]*segment)
	for _, s := range v.segments {
		known[s.path] = s
	}
	v.segments, v.segmentsChanged = nil, false
	for _, path := range paths {
		if known[path] == nil {
			known[path] = &segment{path: path}
		}
		v.segments = append(v.segments, known[path])
	}
	return err
}

// load watches the last segment. Any other is sealed.
func (s *segment) load(ctx context.Context, conn *zk.Conn, watcher *zk.Watcher) error {
	names, err := contents(ctx, conn, s.path, watcher)
	s.batches, s.read, s.final = parseBatches(s.path, names), true, watcher == nil
	s.foreign = len(s.batches) < len(names)
	return err
}

func (s *segment) dueBy(now int64) (count int) {
	for _, b := range s.batches {
		if b.notBefore <= now {
			count += b.count
		}
	}
	return count
}

// nextDue is nil unless there is room for an assignment that is still waiting out its backoff.
func (v *queueView) nextDue() <-chan time.Time {
	if v.wake == 0 {
		return nil
	}
	return time.After(time.Duration(min(v.wake-time.Now().UnixMilli(), MaxBackoff.Milliseconds())) * time.Millisecond)
}
