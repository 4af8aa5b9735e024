package kvstore

import (
	"context"
	"slices"
	"strings"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// BucketNames returns those of the entries' buckets, as Conn.Buckets does.
func BucketNames(entries []Entry, group string) (names []string) {
	for _, entry := range entries {
		names = append(names, strings.TrimPrefix(entry.Bucket, bucketOf(group, "")))
	}
	return names
}

func (d *driver) Contents(ctx context.Context, group string) (contents store.Contents, err error) {
	type page struct {
		names []string
		next  uint64
	}
	for cursor := uint64(0); ; {
		found, err := call(ctx, d.second, func(ctx context.Context, c *connection) (p page, err error) {
			p.names, p.next, err = c.Buckets(ctx, group, cursor)
			return p, err
		})
		if contents.Folders, cursor = append(contents.Folders, found.names...), found.next; cursor == 0 || err != nil {
			// On Redis, the other keys may be another prefix's or another program's.
			contents.Folders = slices.DeleteFunc(distinct(contents.Folders), func(name string) bool { return !store.IsFolder(name) })
			return contents, err
		}
	}
}

func (d *driver) Remove(ctx context.Context, group string, from format.Revision, keepRecord bool) error {
	contents, err := d.Contents(ctx, group)
	if err != nil {
		return err
	}
	buckets := []string{membersOf(group)}
	for _, folder := range contents.Folders {
		buckets = append(buckets, bucketOf(group, folder))
	}
	entries, err := call(ctx, d.second, func(ctx context.Context, c *connection) ([]Entry, error) { return c.List(ctx, buckets, false) })
	if err != nil {
		return err
	}
	edits := []Edit{{Key: notification{group: group, kind: ofPolicy}.key()}, {Key: notification{group: group, kind: ofMembers}.key()}}
	for _, entry := range entries {
		edits = append(edits, Edit{Key: entry.Key})
	}
	if !keepRecord {
		edits = append(edits, Edit{Key: recordKey(group)})
	}
	for some := range chunks(edits) {
		applied, err := call(ctx, d.second, func(ctx context.Context, c *connection) ([]bool, error) {
			write := c.notifying(Write{Group: group, Is: []byte(from.Version), Edits: some}, notification{group: group, kind: ofRecord})
			return c.Commit(ctx, Batch{Writes: []Write{write}, Durable: true})
		})
		if err != nil {
			return err
		} else if !applied[0] {
			return store.ErrConflict
		}
	}
	return nil
}
