package kubernetes

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/kubeclient"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

// No write can depend on another object, so a Put takes three steps:
//
//  1. It marks the entry as pending, and makes it without a value if need be.
//  2. It checks the record.
//  3. It writes the entry, on condition that the mark was its last change.
//
// A swap that ends Puts is followed by a sweep, which takes every mark off. A Put that has
// passed step 2 before the swap had its mark in place by then. So step 3 comes before the end
// of the sweep, or is refused, however long the writer was frozen.

const (
	// maxValue is the API server's limit on a ConfigMap.
	maxValue = 1 << 20
	// maxEntries bounds a folder, because every list of a namespace's ConfigMaps pays for it.
	maxEntries = 5000
	// putBatch is how many entries share one check of the record.
	putBatch = 64
)

func (d *driver) Put(ctx context.Context, folder store.Folder, entries []format.Value, fence func(store.Blob) error) error {
	for _, entry := range entries {
		if len(entry.Data) > maxValue {
			return fmt.Errorf("the write was %w: the value of %q has %d bytes; keep it within %d", store.ErrRefused, entry.Key, len(entry.Data), maxValue)
		}
	}
	if err := d.settleFailedPuts(ctx, folder.Group); err != nil {
		return err
	}
	backoff := retry.Backoff{First: 5 * time.Millisecond, Max: 200 * time.Millisecond}
	for {
		done, err := d.putSome(ctx, folder, entries[:min(len(entries), putBatch)], fence)
		if entries = entries[done:]; changed(err) {
			// Another writer or a sweep has replaced the mark.
			if err = nil; !retry.Sleep(ctx, backoff.Next()) {
				err = ctx.Err()
			}
		}
		if err != nil {
			d.mu.Lock()
			d.failedPuts[folder.Group]++
			d.mu.Unlock()
			return err
		} else if len(entries) == 0 {
			return nil
		}
	}
}

// settleFailedPuts keeps a write that was given up on from landing after a later one.
func (d *driver) settleFailedPuts(ctx context.Context, group string) error {
	d.mu.Lock()
	failed := d.failedPuts[group]
	d.mu.Unlock()
	if failed == 0 {
		return nil
	}
	err := d.sweep(ctx, group)
	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil && d.failedPuts[group] == failed {
		delete(d.failedPuts, group)
	}
	return err
}

// putSome returns how many of the entries it has written.
func (d *driver) putSome(ctx context.Context, folder store.Folder, entries []format.Value, fence func(store.Blob) error) (int, error) {
	marked := make([]*object, len(entries))
	err := each(entries, func(i int, entry format.Value) (err error) {
		marked[i], err = d.mark(ctx, folder, entry)
		return err
	})
	if err == nil && fence != nil {
		var lease *object
		if lease, _, err = d.get(ctx, kubeclient.Leases, leaseName(folder.Group)); err == nil {
			err = fence(blobOf(lease))
		}
	}
	if err == nil {
		err = d.checkRoom(ctx, folder, entries, marked)
	}
	if err != nil {
		// The next sweep takes off any that stay.
		_ = d.unmark(ctx, slices.DeleteFunc(marked, func(entry *object) bool { return entry == nil }))
		return 0, err
	}
	for i, entry := range entries {
		if err := d.commit(ctx, folder, entry, marked[i]); err != nil {
			return i, err
		}
	}
	return len(entries), nil
}

// mark returns nil for the deletion of an entry that does not exist.
func (d *driver) mark(ctx context.Context, folder store.Folder, entry format.Value) (*object, error) {
	body, write := entryBody(folder, entry.Key), d.upsert
	// A patch that changed nothing would leave another writer's mark good.
	if body.Metadata.Labels[pendingLabel] = rand.Text(); entry.Data == nil {
		write = d.patchEntry
	}
	marked, err := write(ctx, body)
	if err != nil {
		return nil, unlessChanged(err)
	}
	return marked, nil
}

func (d *driver) commit(ctx context.Context, folder store.Folder, entry format.Value, marked *object) error {
	if entry.Data == nil && marked == nil {
		return nil
	} else if entry.Data == nil {
		return d.deleteUnchanged(ctx, kubeclient.ConfigMaps, marked)
	}
	body := withValue(entryBody(folder, entry.Key), entry)
	body.Metadata.UID, body.Metadata.ResourceVersion, body.Metadata.Labels[pendingLabel] = marked.Metadata.UID, marked.Metadata.ResourceVersion, nil
	_, err := d.patchEntry(ctx, body)
	return err
}

// checkRoom refuses new keys in a folder that is full.
func (d *driver) checkRoom(ctx context.Context, folder store.Folder, entries []format.Value, marked []*object) error {
	added := 0
	for i, entry := range entries {
		if entry.Data != nil && !hasValue(marked[i]) {
			added++
		}
	}
	if added == 0 {
		return nil
	}
	existing, err := d.entries(ctx, folder, false)
	if err == nil && len(existing)+added > d.maxEntries {
		return fmt.Errorf("the write was %w: %s of %s would have more than %d keys; delete some", store.ErrRefused, folder.Name, folder.Group, d.maxEntries)
	}
	return err
}

// sweep makes every Put of a group that is under way begin again.
func (d *driver) sweep(ctx context.Context, group string) error {
	marked, _, err := d.list(ctx, kubeclient.ConfigMaps, ofGroup(entryKind, group)+","+pendingLabel, false)
	if err != nil {
		return err
	}
	return d.unmark(ctx, marked)
}

// unmark leaves an entry that has changed meanwhile, since that too has spoilt the mark.
func (d *driver) unmark(ctx context.Context, marked []*object) error {
	return each(marked, func(_ int, entry *object) error {
		if !hasValue(entry) {
			return unlessChanged(d.deleteUnchanged(ctx, kubeclient.ConfigMaps, entry))
		}
		metadata := entry.unchanged()
		metadata["labels"] = fields{pendingLabel: nil}
		_, err := d.do(ctx, request{
			Verb: kubeclient.Patch, Resource: kubeclient.ConfigMaps, Name: entry.Metadata.Name, Body: fields{"metadata": metadata}, MetadataOnly: true,
		}, nil)
		return unlessChanged(err)
	})
}
