package kubernetes

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/kubeclient"
	"github.com/baton-ha/baton/internal/store"
)

// valueKey is the one key of an entry's ConfigMap.
const valueKey = "value"

func entryName(folder store.Folder, key string) string {
	return derivedName(entryKind, folder.Group, folder.Name, key)
}

func hasValue(entry *object) bool { return entry != nil && entry.note(keyNote) != "" }

// valueOf is not nil even if the value is empty.
func valueOf(entry *object) []byte { return append([]byte{}, entry.BinaryData[valueKey]...) }

// entryFields is an entry as it is written: a ConfigMap, or a merge patch of one.
type entryFields struct {
	Metadata struct {
		Name            string         `json:"name"`
		UID             string         `json:"uid,omitempty"`
		ResourceVersion string         `json:"resourceVersion,omitempty"`
		Labels          map[string]any `json:"labels"`
		Annotations     map[string]any `json:"annotations"`
	} `json:"metadata"`
	BinaryData map[string][]byte `json:"binaryData,omitempty"`
}

// entryBody has no value.
func entryBody(folder store.Folder, key string) (body entryFields) {
	body.Metadata.Name = entryName(folder, key)
	body.Metadata.Labels = fields{kindLabel: entryKind, groupLabel: digest(folder.Group), folderLabel: digest(folder.Name)}
	body.Metadata.Annotations = fields{groupNote: folder.Group, folderNote: folder.Name}
	return body
}

func withValue(body entryFields, value format.Value) entryFields {
	body.Metadata.Annotations[keyNote], body.BinaryData = value.Key, map[string][]byte{valueKey: append([]byte{}, value.Data...)}
	return body
}

// patchEntry returns the metadata that it has left.
func (d *driver) patchEntry(ctx context.Context, body entryFields) (*object, error) {
	entry := new(object)
	_, err := d.do(ctx, request{Verb: kubeclient.Patch, Resource: kubeclient.ConfigMaps, Name: body.Metadata.Name, Body: body, MetadataOnly: true}, entry)
	return entry, err
}

// upsert patches an entry, or makes it.
func (d *driver) upsert(ctx context.Context, body entryFields) (*object, error) {
	for {
		entry, err := d.patchEntry(ctx, body)
		if !kubeclient.IsNotFound(err) {
			return entry, err
		}
		_, err = d.do(ctx, request{Verb: kubeclient.Create, Resource: kubeclient.ConfigMaps, Body: body, MetadataOnly: true}, entry)
		if !kubeclient.IsConflict(err) {
			return entry, err
		}
	}
}

func ofFolder(folder store.Folder) string {
	return ofGroup(entryKind, folder.Group) + "," + folderLabel + "=" + digest(folder.Name)
}

// entries returns a folder's values by key. Unless whole is set, they are empty.
func (d *driver) entries(ctx context.Context, folder store.Folder, whole bool) (map[string][]byte, error) {
	listed, _, err := d.list(ctx, kubeclient.ConfigMaps, ofFolder(folder), whole)
	values := make(map[string][]byte)
	for _, entry := range listed {
		if hasValue(entry) {
			values[entry.note(keyNote)] = valueOf(entry)
		}
	}
	return values, err
}

// history adds the entry that is in the Lease, and may not have been copied out.
func (d *driver) history(ctx context.Context, folder store.Folder, whole bool) (map[string][]byte, error) {
	// The Lease comes first, because an entry that has left it by then is in the folder.
	lease, _, err := d.get(ctx, kubeclient.Leases, leaseName(folder.Group))
	if err != nil {
		return nil, err
	}
	values, err := d.entries(ctx, folder, whole)
	if lease != nil {
		if key, data, found := strings.Cut(lease.note(historyNote), " "); found {
			values[key] = []byte(data)
		}
	}
	return values, err
}

func (d *driver) List(ctx context.Context, folder store.Folder) ([]string, error) {
	if folder == (store.Folder{}) {
		return d.groups(ctx)
	}
	read := d.entries
	if folder.Name == store.HistoryFolder {
		read = d.history
	}
	values, err := read(ctx, folder, false)
	return slices.Collect(maps.Keys(values)), err
}

func (d *driver) groups(ctx context.Context) (names []string, err error) {
	leases, _, err := d.list(ctx, kubeclient.Leases, kindLabel+"="+recordKind, false)
	for _, lease := range leases {
		if group := lease.note(groupNote); leaseName(group) == lease.Metadata.Name {
			names = append(names, group)
		}
	}
	return names, err
}

func (d *driver) Get(ctx context.Context, folder store.Folder, names []string) (map[string][]byte, error) {
	if folder.Name == store.HistoryFolder {
		values, err := d.history(ctx, folder, true)
		maps.DeleteFunc(values, func(key string, _ []byte) bool { return !slices.Contains(names, key) })
		return values, err
	}
	var mu sync.Mutex
	values := make(map[string][]byte)
	err := each(names, func(_ int, key string) error {
		entry, _, err := d.get(ctx, kubeclient.ConfigMaps, entryName(folder, key))
		if err == nil && hasValue(entry) {
			mu.Lock()
			defer mu.Unlock()
			values[key] = valueOf(entry)
		}
		return err
	})
	return values, err
}
