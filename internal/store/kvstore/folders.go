package kvstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// maxValues are read in one request. Each may be large.
const maxValues = 25

func (d *driver) List(ctx context.Context, folder store.Folder) (names []string, err error) {
	bucket := Records
	if folder != (store.Folder{}) {
		bucket = bucketOf(folder.Group, folder.Name)
	}
	entries, err := d.listBucket(ctx, bucket)
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names, err
}

func listBuckets(ctx context.Context, c *connection, buckets []string) ([][]Entry, error) {
	found, err := c.list(ctx, buckets, false)
	lists := make([][]Entry, len(buckets))
	for i, bucket := range buckets {
		lists[i] = found[bucket]
	}
	return lists, err
}

func (d *driver) Get(ctx context.Context, folder store.Folder, names []string) (map[string][]byte, error) {
	found := make(map[string][]byte)
	for some := range slices.Chunk(names, maxValues) {
		var keys []Key
		for _, name := range some {
			keys = append(keys, Key{bucketOf(folder.Group, folder.Name), name})
		}
		entries, err := d.second.get(ctx, keys...)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			found[entry.Name] = entry.Data
		}
	}
	return found, nil
}

func (d *driver) Put(ctx context.Context, folder store.Folder, values []format.Value, fence func(store.Blob) error) error {
	var edits []Edit
	for _, value := range values {
		// The write may outlast this call.
		edits = append(edits, Edit{Key: Key{bucketOf(folder.Group, folder.Name), value.Key}, Data: bytes.Clone(value.Data)})
	}
	for some := range chunks(edits) {
		// A conflict means only that the record has changed since the fence saw it, as it does with each renewal.
		for refusal := store.ErrConflict; refusal != nil; {
			var err error
			refusal, err = call(ctx, d.second, func(ctx context.Context, c *connection) (error, error) { return d.put(ctx, c, folder, some, fence) })
			if err != nil {
				return err
			} else if refusal != nil && !errors.Is(refusal, store.ErrConflict) {
				return refusal
			}
		}
	}
	return nil
}

// put keeps a refusal apart from a failed request, which would end the connection.
func (d *driver) put(ctx context.Context, c *connection, folder store.Folder, edits []Edit, fence func(store.Blob) error) (refusal, err error) {
	if folder.Name == string(format.StateSpace) {
		if refusal, err := c.admitCheckpoint(ctx); refusal != nil || err != nil {
			return refusal, err
		}
	}
	if fence == nil {
		return nil, edit(ctx, c, true, edits...)
	}
	found, err := c.get(ctx, recordKey(folder.Group))
	if err != nil {
		return nil, err
	} else if refusal := fence(blobOf(found, folder.Group)); refusal != nil {
		return refusal, nil
	}
	write := Write{Group: folder.Group, Is: found[recordKey(folder.Group)].Data, Edits: edits}
	d.mu.Lock()
	// An earlier write under the same record could land after this one, so the record gets new bytes.
	if d.pendingPuts[write.Group] == string(write.Is) {
		write.Becomes = withWriteID(store.Bytes(lastWriteID.ReplaceAll(bytes.TrimSpace(write.Is), []byte("}"))))
	}
	d.mu.Unlock()
	applied, err := c.Commit(ctx, Batch{Writes: []Write{write}, Durable: true})
	d.mu.Lock()
	defer d.mu.Unlock()
	if err != nil {
		d.pendingPuts[write.Group] = string(write.Is)
		return nil, err
	} else if !applied[0] {
		return store.ErrConflict, nil
	}
	delete(d.pendingPuts, write.Group)
	return nil, nil
}

var lastWriteID = regexp.MustCompile(`,` + writeField + `"\w*"}$`)

// admitCheckpoint probes again before it refuses, so that a mended setting counts at once.
func (c *connection) admitCheckpoint(ctx context.Context) (refusal, err error) {
	look := c.refresh
	if c.probe.NoCheckpoints != nil {
		look = c.learn
	}
	if err := look(ctx); err != nil || c.probe.NoCheckpoints == nil {
		return nil, err
	}
	return fmt.Errorf("checkpoints are %w: %w", store.ErrRefused, c.probe.NoCheckpoints), nil
}
