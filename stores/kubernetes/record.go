package kubernetes

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/kubeclient"
	"github.com/baton-ha/baton/internal/store"
)

// A registration outlasts any connection, so there is no session to lose.
const onlySession = 1

// An admission webhook can hold up a ConfigMap's write for 30 s.
const historyWait, historyTimeout = 100 * time.Millisecond, time.Minute

func (d *driver) Load(ctx context.Context, group string, query store.Query) (store.Record, error) {
	d.mu.Lock()
	unswept := slices.Collect(maps.Keys(d.unswept[group]))
	d.mu.Unlock()
	// A standby that was told of a change need not ask what it was.
	useEvent := query.Watch && query.Lease > 0 && !query.Holder && len(unswept) == 0
	record, err := d.load(ctx, d.current(), group, query, useEvent)
	if errors.Is(err, errBroken) {
		record, err = d.load(ctx, d.current(), group, query, useEvent)
	}
	// A swap from the version that is still there may yet land. Any other has, or never will.
	unswept = slices.DeleteFunc(unswept, func(from string) bool { return from == record.Revision.Version })
	if err == nil && len(unswept) > 0 {
		err = d.endPuts(ctx, group, unswept...)
	}
	return record, err
}

func (d *driver) load(ctx context.Context, c *connection, group string, query store.Query, useEvent bool) (store.Record, error) {
	d.mu.Lock()
	c.hasMembers = c.hasMembers || query.Lease > 0
	d.mu.Unlock()
	if query.Lease > 0 || query.Watch {
		// Without the watch, a standby could miss both a write and the restore that undoes it.
		if watch := d.watchRecord(c, group); !query.Holder {
			if err := watch.await(ctx); err != nil {
				if isOutage(err) && query.Lease > 0 {
					d.breakConnection(c, true, err)
				}
				return store.Record{}, err
			}
		}
	}
	record := store.Record{Place: "the Lease " + d.namespace + "/" + leaseName(group), HasAge: true}
	record.Session, record.Revision.Connection = onlySession, c.number
	var lease *object
	var err error
	if useEvent {
		d.mu.Lock()
		g := c.group(group)
		lease, g.event = g.event, nil
		d.mu.Unlock()
	}
	if lease == nil {
		if lease, record.Time, err = d.read(ctx, c, group, query.Lease == 0); err != nil {
			return store.Record{}, err
		}
	}
	if lease == nil {
		if record.Remnant, err = d.hasRemnant(ctx, group); record.Remnant {
			// A new group gets its record before its members, and may have got both since the first read.
			lease, record.Time, err = d.read(ctx, c, group, query.Lease == 0)
		}
		if err != nil {
			return store.Record{}, err
		}
	}
	if lease != nil {
		record.Data, record.Revision.Version, record.Age, record.Remnant = blobOf(lease), versionOf(lease), ageOf(lease, record.Time), false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if c.afterOutage {
		record.SinceOutage = max(time.Since(c.born), 1)
	}
	return record, nil
}

// read returns nil if there is no Lease. It names no resourceVersion, so the answer is etcd's and not a cache's.
func (d *driver) read(ctx context.Context, c *connection, group string, observer bool) (*object, time.Time, error) {
	lease, now, err := d.onRecord(ctx, c, group, request{Verb: kubeclient.Get, Name: leaseName(group)}, observer)
	if kubeclient.IsNotFound(err) {
		err = nil
	}
	return lease, now, err
}

func (d *driver) hasRemnant(ctx context.Context, group string) (bool, error) {
	members, _, err := d.list(ctx, kubeclient.Leases, ofGroup(memberKind, group), false)
	if err != nil || len(members) > 0 {
		return len(members) > 0, err
	}
	history, err := d.entries(ctx, store.Folder{Group: group, Name: store.HistoryFolder}, false)
	return len(history) > 0, err
}

func (d *driver) Swap(ctx context.Context, swaps []store.Swap) []store.Result {
	results := make([]store.Result, len(swaps))
	_ = each(swaps, func(i int, swap store.Swap) error {
		results[i].Version, results[i].Err = d.swap(ctx, swap)
		return nil
	})
	return results
}

func (d *driver) swap(ctx context.Context, swap store.Swap) (string, error) {
	c := d.current()
	if d.open.Err() != nil {
		return "", store.ErrClosed
	} else if swap.From.Connection != c.number {
		return "", store.ErrConflict
	}
	r := request{Verb: kubeclient.Patch, Name: leaseName(swap.Group), Body: leaseBody(swap, d.now())}
	if swap.From.Epoch == "" {
		r.Verb, r.Name = kubeclient.Create, ""
	} else if d.superseded(c, swap) {
		return "", store.ErrConflict
	}
	if swap.EndsPuts {
		d.mu.Lock()
		if d.unswept[swap.Group] == nil {
			d.unswept[swap.Group] = make(map[string]bool)
		}
		d.unswept[swap.Group][swap.From.Version] = true
		d.mu.Unlock()
	}
	lease, _, err := d.onRecord(ctx, c, swap.Group, r, false)
	if changed(err) {
		return "", store.ErrConflict
	} else if err != nil {
		return "", err
	}
	if swap.History.Key != "" {
		// The wait keeps the copies of brief terms in order. A slow one must not hold up the work.
		defer awaitUntil(time.Now().Add(historyWait), d.keepHistory(swap.Group, swap.History))
	}
	if swap.EndsPuts {
		err = d.endPuts(ctx, swap.Group, swap.From.Version)
	}
	return versionOf(lease), err
}

// superseded reports whether a later revision than the swap's has been seen. The server would refuse
// the swap too, unless a restore has brought the earlier one back.
func (d *driver) superseded(c *connection, swap store.Swap) bool {
	from, err := strconv.ParseUint(parseVersion(swap.From.Version).resourceVersion, 10, 64)
	d.mu.Lock()
	defer d.mu.Unlock()
	return err != nil || from < c.group(swap.Group).newest
}

// keepHistory copies an entry out of the Lease, where readers find it until the next takeover.
func (d *driver) keepHistory(group string, entry format.Value) (done <-chan struct{}) {
	ctx, cancel := context.WithTimeout(d.open, historyTimeout)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.copying[ctx.Done()] = true
	d.spawn(func() {
		defer cancel()
		_, err := d.upsert(ctx, withValue(entryBody(store.Folder{Group: group, Name: store.HistoryFolder}, entry.Key), entry))
		d.warnOnce("past terms are being lost from the history", err)
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.copying, ctx.Done())
	})
	return ctx.Done()
}

func awaitUntil(deadline time.Time, done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(time.Until(deadline)):
	}
}

// endPuts completes the swaps that were sent from some versions.
func (d *driver) endPuts(ctx context.Context, group string, versions ...string) error {
	if err := d.sweep(ctx, group); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, from := range versions {
		delete(d.unswept[group], from)
	}
	if len(d.unswept[group]) == 0 {
		delete(d.unswept, group)
	}
	return nil
}
