package queue

import (
	"context"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/zk"
)

// segment is a listing of one of the queue's segments.
type segment struct {
	batches []*batch
	// final is set if it was listed after it was sealed.
	final bool
	// foreign is set if it has a node that baton did not write. It is then never deleted.
	foreign bool
}

// takeFromQueue removes up to count assignments that are due, and returns the steps that do so in the store.
func (d *dispatcher) takeFromQueue(ctx context.Context, count int) (due []Assignment, steps []zk.Op, err error) {
	batches, err := d.front(ctx, count)
	if err == nil {
		err = load(ctx, d.conn, batches...)
	}
	if err != nil {
		return nil, nil, err
	}
	for _, b := range batches {
		taken := min(b.count, count-len(due))
		due, steps = append(due, b.Assignments[:taken]...), append(steps, b.keep(b.Assignments[taken:], b.key)...)
	}
	for path, s := range d.listed {
		if s.batches = slices.DeleteFunc(s.batches, isEmpty); s.final && !s.foreign && len(s.batches) == 0 {
			steps = append(steps, zk.Delete(path, zk.AnyVersion))
			d.segments = slices.DeleteFunc(d.segments, func(other string) bool { return other == path })
			delete(d.listed, path)
		}
	}
	return due, steps, nil
}

// readAhead reads the front of the queue while the workers are busy, so that they need not wait for that.
func (d *dispatcher) readAhead(ctx context.Context) error {
	if len(d.segments) == 0 || d.listed[d.segments[0]] == nil {
		return nil
	}
	batches := d.listed[d.segments[0]].batches
	return load(ctx, d.conn, batches[:min(len(batches), transactionLength/batchLength+1)]...)
}

// front returns the first batches that are due, until they hold count assignments. It reads a segment
// only when the earlier ones have too few, so a new master's start does not depend on the backlog.
func (d *dispatcher) front(ctx context.Context, count int) (batches []*batch, err error) {
	d.wake = 0
	now := time.Now().UnixMilli()
	for i := 0; i < len(d.segments) && count > 0; i++ {
		path, last := d.segments[i], i == len(d.segments)-1
		// The master's own deletions fire the watch too, so the last segment is read only when needed.
		if s := d.listed[path]; s == nil || !last && !s.final || last && d.lastChanged && s.dueBy(now) < count {
			if d.listed[path], err = d.listSegment(ctx, path, last); err != nil {
				return nil, err
			}
		}
		for _, b := range d.listed[path].batches {
			if b.notBefore > now && (d.wake == 0 || b.notBefore < d.wake) {
				d.wake = b.notBefore
			} else if b.notBefore <= now && count > 0 {
				batches, count = append(batches, b), count-b.count
			}
		}
	}
	return batches, nil
}

// listSegment watches the last segment. Any other is sealed.
func (d *dispatcher) listSegment(ctx context.Context, path string, last bool) (*segment, error) {
	var watcher *zk.Watcher
	if last {
		watcher, d.lastChanged = d.changes.Watcher, false
	}
	names, err := contents(ctx, d.conn, path, watcher)
	batches := parseBatches(path, names)
	return &segment{batches: batches, final: !last, foreign: len(batches) < len(names)}, err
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
func (d *dispatcher) nextDue() <-chan time.Time {
	if d.wake == 0 {
		return nil
	}
	return time.After(time.Duration(min(d.wake-time.Now().UnixMilli(), MaxBackoff.Milliseconds())) * time.Millisecond)
}
