package kubernetes

import (
	"context"
	"net/url"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/internal/kubeclient"
	"github.com/baton-ha/baton/internal/store"
)

// microTime is the only form that the API server takes for a Lease's times.
const microTime = "2006-01-02T15:04:05.000000Z07:00"

const pageSize = 500

type request = kubeclient.Request

// object is what the driver reads of a Lease or a ConfigMap.
type object struct {
	Metadata struct {
		Name, UID, ResourceVersion string
		Labels, Annotations        map[string]string
		ManagedFields              []struct{ Time time.Time }
	}
	Spec struct {
		HolderIdentity                         string
		LeaseDurationSeconds, LeaseTransitions int32
		AcquireTime, RenewTime                 string
	}
	BinaryData map[string][]byte
}

// fields is a JSON object in a body. In a patch, nil deletes.
type fields = map[string]any

func (o *object) note(name string) string { return o.Metadata.Annotations[name] }

// revision is etcd's at the object's last write.
func (o *object) revision() uint64 {
	number, _ := strconv.ParseUint(o.Metadata.ResourceVersion, 10, 64)
	return number
}

// unchanged is the precondition of a patch or a deletion.
func (o *object) unchanged() fields {
	return fields{"uid": o.Metadata.UID, "resourceVersion": o.Metadata.ResourceVersion}
}

// serverAge is the time since the object's last write by the server's clock, to within a second either way.
func (o *object) serverAge(now time.Time) (age time.Duration, known bool) {
	var written time.Time
	for _, entry := range o.Metadata.ManagedFields {
		if entry.Time.After(written) {
			written = entry.Time
		}
	}
	return now.Sub(written), !written.IsZero() && !now.IsZero()
}

func parseTime(text string) time.Time {
	parsed, _ := time.Parse(time.RFC3339Nano, text)
	return parsed
}

// send makes a request in the store's namespace, and gives it up when until is done.
func (d *driver) send(ctx, until context.Context, client *kubeclient.Client, r request, out any) (time.Time, error) {
	if d.open.Err() != nil {
		return time.Time{}, store.ErrClosed
	} else if until.Err() != nil {
		return time.Time{}, context.Cause(until)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(until, cancel)()
	r.Namespace = d.namespace
	now, err := client.Do(ctx, r, out)
	switch {
	case err == nil:
	case d.open.Err() != nil:
		err = store.ErrClosed
	case until.Err() != nil:
		err = context.Cause(until)
	}
	return now, err
}

// do makes a request on which no term depends.
func (d *driver) do(ctx context.Context, r request, out any) (time.Time, error) {
	return d.send(ctx, d.open, d.others, r, out)
}

// get returns nil for an object that does not exist.
func (d *driver) get(ctx context.Context, resource kubeclient.Resource, name string) (*object, time.Time, error) {
	found := new(object)
	now, err := d.do(ctx, request{Verb: kubeclient.Get, Resource: resource, Name: name}, found)
	if kubeclient.IsNotFound(err) {
		return nil, now, nil
	}
	return found, now, err
}

// list names no resourceVersion, so it shows every write that has been acknowledged.
func (d *driver) list(ctx context.Context, resource kubeclient.Resource, selector string, whole bool) (all []*object, now time.Time, err error) {
	query := url.Values{"labelSelector": {selector}, "limit": {strconv.Itoa(pageSize)}}
	for {
		var page struct {
			Metadata struct{ Continue string }
			Items    []*object
		}
		if now, err = d.do(ctx, request{Verb: kubeclient.List, Resource: resource, Query: query, MetadataOnly: !whole}, &page); err != nil {
			return nil, now, err
		}
		if all = append(all, page.Items...); page.Metadata.Continue == "" {
			return all, now, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// deleteUnchanged deletes an object unless it has been written since it was read.
func (d *driver) deleteUnchanged(ctx context.Context, resource kubeclient.Resource, o *object) error {
	_, err := d.do(ctx, request{Verb: kubeclient.Delete, Resource: resource, Name: o.Metadata.Name, Body: fields{"preconditions": o.unchanged()}}, nil)
	return err
}

// changed reports whether a write was refused because its object has been written, made or deleted since it was read.
func changed(err error) bool { return kubeclient.IsConflict(err) || kubeclient.IsNotFound(err) }

func unlessChanged(err error) error {
	if changed(err) {
		return nil
	}
	return err
}

// each calls do for several items at a time, and returns the first error.
func each[T any](items []T, do func(i int, item T) error) error {
	if len(items) == 1 {
		return do(0, items[0])
	}
	var calls errgroup.Group
	calls.SetLimit(parallel)
	for i, item := range items {
		calls.Go(func() error { return do(i, item) })
	}
	return calls.Wait()
}
