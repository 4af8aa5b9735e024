package kubernetes

import (
	"context"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/kubeclient"
	"github.com/baton-ha/baton/internal/store"
)

func (d *driver) Contents(ctx context.Context, group string) (contents store.Contents, err error) {
	// A move that goes on from another's seal cannot know that the sweep was done.
	if err := d.sweep(ctx, group); err != nil {
		return contents, err
	}
	entries, _, err := d.list(ctx, kubeclient.ConfigMaps, ofGroup(entryKind, group), false)
	for _, entry := range entries {
		if folder := entry.note(folderNote); hasValue(entry) && !slices.Contains(contents.Folders, folder) {
			contents.Folders = append(contents.Folders, folder)
		}
	}
	return contents, err
}

func (d *driver) Remove(ctx context.Context, group string, from format.Revision, keepRecord bool) error {
	check := func() (*object, error) {
		lease, _, err := d.get(ctx, kubeclient.Leases, leaseName(group))
		if err == nil && versionOf(lease) != from.Version {
			err = store.ErrConflict
		}
		return lease, err
	}
	for kind, resource := range map[string]kubeclient.Resource{memberKind: kubeclient.Leases, entryKind: kubeclient.ConfigMaps} {
		// The list comes before the check, so a deletion that lands late spares all that has been written since.
		objects, _, err := d.list(ctx, resource, ofGroup(kind, group), false)
		if err != nil {
			return err
		}
		for some := range slices.Chunk(objects, putBatch) {
			if _, err := check(); err != nil {
				return err
			}
			if err := each(some, func(_ int, o *object) error { return unlessChanged(d.deleteUnchanged(ctx, resource, o)) }); err != nil {
				return err
			}
		}
	}
	lease, err := check()
	if err != nil || keepRecord || lease == nil {
		return err
	}
	if err = d.deleteUnchanged(ctx, kubeclient.Leases, lease); changed(err) {
		return store.ErrConflict
	}
	return err
}
