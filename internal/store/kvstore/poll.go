package kvstore

import (
	"context"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/support/retry"
)

const (
	// pollInterval is for a server that cannot notify. It is what a takeover may come late by.
	pollInterval = 25 * time.Millisecond
	// A poll reads up to this many records, and as many marks. Any more take turns.
	maxPolled = maxItems / 2
)

// poll takes turns among records and among marks apart. Holders watch only marks, so however
// many groups a client holds, its few standbys hear of each release in one interval.
func (d *driver) poll(ctx context.Context) {
	var records, others []notification
	for ok := true; ok; ok = retry.Sleep(ctx, pollInterval) {
		d.mu.Lock()
		if len(records) == 0 {
			for group := range d.recordWatches {
				records = append(records, notification{group: group, kind: ofRecord})
			}
		}
		if len(others) == 0 {
			for group := range d.polled {
				others = append(others, notification{group: group, kind: ofPolicy}, notification{group: group, kind: ofMembers})
			}
		}
		d.mu.Unlock()
		r, o := min(len(records), maxPolled), min(len(others), maxPolled)
		if r+o > 0 && d.pollOnce(ctx, slices.Concat(records[:r], others[:o])) == nil {
			records, others = records[r:], others[o:]
		}
	}
}

// pollOnce sends those of the notifications whose entries have changed, or are read for the first time.
func (d *driver) pollOnce(ctx context.Context, possible []notification) error {
	var keys []Key
	for _, n := range possible {
		keys = append(keys, n.key())
	}
	found, err := d.second.get(ctx, keys...)
	if err != nil {
		return err
	}
	for i, n := range possible {
		if d.notePolled(n, string(found[keys[i]].Data)) {
			d.notify(n)
		}
	}
	return nil
}

func (d *driver) notePolled(n notification, data string) (changed bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	polled := d.polled[n.group]
	if before, known := polled[n.kind]; polled == nil || known && before == data {
		return false
	}
	polled[n.kind] = data
	if n.kind == ofRecord {
		delete(d.recordWatches, n.group)
	}
	return true
}
