package kvstore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// A registration outlasts any connection, so there is no session to lose.
const onlySession = 1

// writeField makes the bytes of each swap unique. So they serve as the revision's Version.
const writeField = `"write":`

func withWriteID(record store.Blob) []byte {
	return store.WithFields(record, writeField+`"`+newID()+`"`)
}

func recordKey(group string) Key { return Key{Records, group} }

// blobOf returns a group's record among some entries, or nil.
func blobOf(entries map[Key]Entry, group string) store.Blob {
	if entry, exists := entries[recordKey(group)]; exists {
		return store.Bytes(entry.Data)
	}
	return nil
}

type loadRequest struct {
	group    string
	byMember bool
}

func (d *driver) Load(ctx context.Context, group string, query store.Query) (store.Record, error) {
	d.mu.Lock()
	if query.Lease > 0 {
		d.shortestLease = min(cmp.Or(d.shortestLease, query.Lease), query.Lease)
	}
	if query.Watch && d.polled[group] != nil {
		d.recordWatches[group] = true
		d.startFollowing()
	}
	d.mu.Unlock()
	load := d.load
	if query.Holder {
		load = d.loadHeld
	} else if query.Lease == 0 {
		load = d.loadObserved
	}
	return load(ctx, loadRequest{group, query.Lease > 0})
}

func (d *driver) loadAll(ctx context.Context, c *connection, requests []loadRequest) ([]store.Record, error) {
	var keys []Key
	var ofMembers []string
	for _, request := range requests {
		if keys = append(keys, recordKey(request.group)); request.byMember {
			ofMembers = append(ofMembers, request.group)
		}
	}
	if len(ofMembers) > 0 && !c.passedBarrier {
		// A member is about to need it.
		d.mu.Lock()
		d.second.startDial(c)
		d.mu.Unlock()
	}
	if err := c.refresh(ctx); err != nil {
		return nil, err
	}
	// The records are at least as new as these.
	recovery, now := c.recovery()
	found, remnants, err := c.readRecords(ctx, keys)
	if err == nil && len(ofMembers) > 0 {
		err = d.barrier(ctx, c, ofMembers, found)
	}
	// Unless the barrier has dated a promotion, only the connection's age bounds the time since a loss.
	recovery.Guessed = c.probe.Opaque || c.probe.Promoted && !c.probe.stamped
	// Swaps go over the first connection, which a second does not outlive.
	common := format.Snapshot{Revision: format.Revision{Connection: cmp.Or(c.first, c).number}, Session: onlySession, Recovery: recovery, Time: now}
	if c.afterOutage {
		common.SinceOutage = max(time.Since(c.born), 1)
	}
	records := make([]store.Record, len(keys))
	for i, key := range keys {
		entry, exists := found[key]
		r := store.Record{Data: blobOf(found, key.Name), Place: "the entry " + key.Name + " in the bucket " + Records, Snapshot: common, Age: entry.Age, HasAge: true}
		r.Revision.Version, r.Remnant = string(entry.Data), !exists && remnants[key]
		// A write may commit between the server's look at its clock and at the entry.
		if r.Age > -time.Second {
			r.Age = max(r.Age, 0)
		}
		records[i] = r
	}
	return records, err
}

// readRecords also tells which of the groups that had no record have members or a history.
func (c *connection) readRecords(ctx context.Context, keys []Key) (found map[Key]Entry, remnants map[Key]bool, err error) {
	if found, err = c.get(ctx, keys...); err != nil {
		return nil, nil, err
	}
	var buckets []string
	owners := make(map[string]Key)
	for _, key := range keys {
		if _, exists := found[key]; !exists {
			for _, bucket := range []string{membersOf(key.Name), bucketOf(key.Name, store.HistoryFolder)} {
				buckets, owners[bucket] = append(buckets, bucket), key
			}
		}
	}
	listed, err := c.list(ctx, buckets, false)
	if err != nil || len(listed) == 0 {
		return found, nil, err
	}
	remnants = make(map[Key]bool)
	for bucket := range listed {
		remnants[owners[bucket]] = true
	}
	// A new group gets its record before its members, and may have got both since the first read.
	found, err = c.get(ctx, keys...)
	return found, remnants, err
}

// barrier makes sure that the replicas have what members have read. A member would otherwise
// take a swap that they never confirmed for done, or start to wait out a lease on a new
// primary while they still confirm the holder's renewals to the old one.
func (d *driver) barrier(ctx context.Context, c *connection, groups []string, found map[Key]Entry) error {
	d.mu.Lock()
	pending := slices.ContainsFunc(groups, func(group string) bool {
		_, pending := d.pendingSwaps[group]
		return pending
	})
	d.mu.Unlock()
	if c.passedBarrier && !pending {
		return nil
	}
	if err := edit(ctx, c, true, append(c.probe.stamp(), Edit{Key: Key{marks, "barrier"}, Data: mark()})...); err != nil {
		return err
	}
	c.passedBarrier, c.probe.stamped = true, true
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, group := range groups {
		if d.pendingSwaps[group] != string(found[recordKey(group)].Data) {
			delete(d.pendingSwaps, group)
		}
	}
	return nil
}
