package zkstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/zk"
)

// maxVersion is where the record's node is made anew. Its version has 32 bits,
// and would in the end reach -1, which matches any.
var maxVersion int64 = 1 << 30

// marker is the public content of the node "active".
type marker struct {
	ID      string    `json:"id"`
	Token   int64     `json:"token"`
	Address string    `json:"address"`
	Since   time.Time `json:"since"`
}

// load returns the record, or nil if there is none.
func (g *group) load(ctx context.Context, link *zk.Conn, w *zk.Watcher) (*format.StoredRecord, zk.Node, error) {
	node, err := link.Get(ctx, g.lease, w)
	if err != nil {
		return nil, node, ignoreMissing(err)
	}
	record := new(format.StoredRecord)
	if err := format.Decode("the node "+link.Abs(g.lease), node.Data, record); err != nil {
		return nil, node, err
	}
	return record, node, nil
}

func snapshotOf(link *zk.Conn, record *format.StoredRecord, node zk.Node) format.Snapshot {
	snapshot := format.Snapshot{Revision: format.Revision{Connection: link.Number}, Session: link.Session}
	if record != nil {
		snapshot.Record = &record.Record
		snapshot.Revision.Epoch, snapshot.Revision.Version = record.Epoch, fmt.Sprint(node.Version)
	}
	return snapshot
}

func (g *group) Read(ctx context.Context, watch bool) (format.Snapshot, error) {
	return withLink(ctx, g.client, func(link *zk.Conn) (format.Snapshot, error) {
		for {
			record, node, err := g.load(ctx, link, watcherIf(watch, g.onRecord))
			snapshot := snapshotOf(link, record, node)
			snapshot.SinceOutage = link.SinceOutage()
			if err != nil || record != nil {
				snapshot.Time = node.Modified
				return snapshot, err
			}
			// A bare group node is no trace: operators make one to set an ACL or a quota.
			traces, err := children(ctx, link, g.path, nil)
			if !slices.Contains(traces, "lease") {
				// Nor are tasks, which may be submitted before any member has run.
				snapshot.Remnant = slices.ContainsFunc(traces, func(name string) bool { return name != TasksNode })
				return snapshot, err
			}
		}
	})
}

func (g *group) Swap(ctx context.Context, swap format.Swap) (format.Revision, error) {
	return withLink(ctx, g.client, func(link *zk.Conn) (format.Revision, error) {
		if link.Number != swap.From.Revision.Connection {
			return format.Revision{}, store.ErrConflict
		}
		ops, next, err := g.replaceRecord(ctx, link, swap)
		if err != nil {
			return format.Revision{}, err
		}
		// A wrong guess at the marker costs a commit; asking costs a round trip.
		marked := swap.Releases()
		if swap.Takes() && swap.From.Record != nil && swap.From.Record.State != format.Released {
			_, err := link.Get(ctx, g.active, nil)
			// A holder with other credentials makes a marker that can be deleted but not read.
			if marked = err == nil || errors.Is(err, zk.ErrDenied); !marked && ignoreMissing(err) != nil {
				return format.Revision{}, err
			}
		}
		extra := g.extraOf(swap)
		for {
			_, err := link.Commit(ctx, slices.Concat(ops, g.moveMarker(swap, marked), extra.steps())...)
			refusal, refused := errors.AsType[*zk.Refusal](err)
			switch {
			case refused && extra.adapt(refusal):
			case !refused || !outdated(err):
				return next, err
			case refusal.Path == g.active && !errors.Is(err, zk.ErrNotEmpty):
				marked = !marked
			case refusal.Path == g.epochs+"/"+swap.From.Revision.Epoch:
				if err := g.restoreEpoch(ctx, link, swap.From.Revision); err != nil {
					return format.Revision{}, err
				}
			default:
				return format.Revision{}, store.ErrConflict
			}
		}
	})
}

// outdated reports whether a transaction failed because the nodes have changed.
func outdated(err error) bool {
	return errors.Is(err, zk.ErrNoNode) || errors.Is(err, zk.ErrNodeExists) ||
		errors.Is(err, zk.ErrBadVersion) || errors.Is(err, zk.ErrNotEmpty)
}

// replaceRecord returns the steps that swap the record, and its revision after them.
func (g *group) replaceRecord(ctx context.Context, link *zk.Conn, swap format.Swap) ([]zk.Op, format.Revision, error) {
	from := swap.From.Revision
	next := format.Revision{Epoch: from.Epoch, Version: "0", Connection: from.Connection}
	if from.Epoch == "" {
		next.Epoch = rand.Text()
	}
	data := format.Encode(format.StoredRecord{Epoch: next.Epoch, Record: swap.To})
	create := zk.Create(g.lease, data, zk.Persistent)
	if from.Epoch == "" {
		if err := link.MakePath(ctx, g.path); err != nil {
			return nil, next, err
		}
		ops, err := g.replaceEpoch(ctx, link, next.Epoch)
		return append([]zk.Op{create}, ops...), next, err
	}
	check := zk.Check(g.epochs+"/"+from.Epoch, zk.AnyVersion)
	if versionOf(from) >= maxVersion {
		return []zk.Op{zk.Delete(g.lease, int32(versionOf(from))), create, check}, next, nil
	}
	next.Version = fmt.Sprint(versionOf(from) + 1)
	return []zk.Op{zk.Set(g.lease, data, int32(versionOf(from))), check}, next, nil
}

// replaceEpoch returns the steps that leave one epoch node. They remake its
// parent, which fails if an epoch has been added since the listing.
func (g *group) replaceEpoch(ctx context.Context, link *zk.Conn, epoch string) ([]zk.Op, error) {
	var ops []zk.Op
	old, err := link.Children(ctx, g.epochs, nil)
	for _, name := range old {
		ops = append(ops, zk.Delete(g.epochs+"/"+name, zk.AnyVersion))
	}
	if err == nil {
		ops = append(ops, zk.Delete(g.epochs, zk.AnyVersion))
	}
	return append(ops,
		zk.Create(g.epochs, nil, zk.Persistent),
		zk.Create(g.epochs+"/"+epoch, nil, zk.Persistent),
	), ignoreMissing(err)
}

// restoreEpoch puts back an epoch node that was deleted by hand, without which
// nobody could swap again. If the record has moved on, it reports a conflict.
func (g *group) restoreEpoch(ctx context.Context, link *zk.Conn, from format.Revision) error {
	// Listing before reading: a record made anew after the read adds an epoch.
	ops, err := g.replaceEpoch(ctx, link, from.Epoch)
	if err != nil {
		return err
	}
	record, _, err := g.load(ctx, link, nil)
	if errors.Is(err, format.ErrUnreadable) || err == nil && (record == nil || record.Epoch != from.Epoch) {
		return store.ErrConflict
	}
	if err == nil {
		_, err = link.Commit(ctx, append(ops, zk.Check(g.lease, int32(versionOf(from))))...)
	}
	if outdated(err) {
		return store.ErrConflict
	}
	return err
}

func (g *group) moveMarker(swap format.Swap, marked bool) []zk.Op {
	var ops []zk.Op
	if marked {
		ops = append(ops, zk.Delete(g.active, zk.AnyVersion))
	}
	if to := swap.To; swap.Takes() {
		data := format.Encode(marker{ID: to.ID, Token: to.Token, Address: to.Address, Since: to.Since})
		ops = append(ops, zk.Create(g.active, data, zk.Ephemeral))
	}
	return ops
}

func versionOf(r format.Revision) int64 {
	version, _ := strconv.ParseInt(r.Version, 10, 64)
	return version
}
