package zkstore

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/zk"
)

// Load implements store.Driver.
func (s *Store) Load(ctx context.Context, group string, query store.Query) (store.Record, error) {
	read := func(ctx context.Context, conn *zk.Conn) (record store.Record, err error) {
		var now time.Time
		if query.Age {
			now, err = serverTime(ctx, conn, group)
		}
		if err == nil {
			record, err = load(ctx, conn, group, s.watcherIf(query.Watch))
		}
		if query.Age && record.Data != nil {
			record.Age, record.HasAge = max(now.Sub(record.Time), 0), true
		}
		return record, err
	}
	if query.Lease == 0 {
		return withReader(ctx, s, read)
	}
	s.client.Serve(query.Lease)
	if query.Holder {
		return inTurn(ctx, s.client.Conn, s.holders, read)
	}
	return inTurn(ctx, s.client.Conn, s.standbys, read)
}

func load(ctx context.Context, conn *zk.Conn, group string, w *zk.Watcher) (store.Record, error) {
	record := store.Record{Place: "the node " + conn.Abs(child(group, recordNode))}
	record.Revision.Connection, record.Session = conn.Number, conn.Session
	for {
		node, err := conn.Get(ctx, child(group, recordNode), w)
		record.SinceOutage = conn.SinceOutage()
		if err == nil {
			record.Data, record.Revision.Version, record.Time = store.Bytes(node.Data), fmt.Sprint(node.Version), node.Modified
		}
		if !errors.Is(err, zk.ErrNoNode) {
			return record, err
		}
		// A bare group node is no remnant: operators make one to set an ACL or a quota.
		names, err := children(ctx, conn, Path(group), nil)
		if !slices.Contains(names, recordNode) {
			// Nor are tasks, which may be submitted before any member has run.
			record.Remnant = slices.ContainsFunc(names, func(name string) bool { return name != TasksNode })
			return record, err
		}
	}
}

// serverTime reads the clock that stamps the record, by a transaction that
// leaves nothing behind. Its commit also shows that this server is up to date.
func serverTime(ctx context.Context, conn *zk.Conn, group string) (time.Time, error) {
	probe := child(group, "clock-"+rand.Text())
	results, err := conn.Commit(ctx,
		zk.Create(probe, nil, zk.Ephemeral),
		zk.Set(probe, nil, zk.AnyVersion),
		zk.Delete(probe, zk.AnyVersion))
	if _, refused := errors.AsType[*zk.Refusal](err); refused {
		// An observer that may not write has only its own clock.
		return time.Now(), nil
	} else if err != nil {
		return time.Time{}, err
	}
	return results[1].Modified, nil
}

// epochOf returns the epoch in a record's bytes, or nothing if they are damaged.
func epochOf(data []byte) string {
	var record struct {
		Epoch string `json:"epoch"`
	}
	_ = json.Unmarshal(data, &record)
	return record.Epoch
}

func epochPath(group, epoch string) string { return child(group, epochsNode+"/"+epoch) }

// replaceEpoch returns the steps that leave one epoch node. They remake its
// parent, which fails if an epoch has been added since the listing.
func replaceEpoch(ctx context.Context, conn *zk.Conn, group, epoch string) (ops []zk.Op, err error) {
	old, err := conn.Children(ctx, child(group, epochsNode), nil)
	for _, name := range old {
		ops = append(ops, zk.Delete(epochPath(group, name), zk.AnyVersion))
	}
	if err == nil {
		ops = append(ops, zk.Delete(child(group, epochsNode), zk.AnyVersion))
	}
	return append(ops, createEpoch(group, epoch)...), ignoreMissing(err)
}

func createEpoch(group, epoch string) []zk.Op {
	return []zk.Op{zk.Create(child(group, epochsNode), nil, zk.Persistent), zk.Create(epochPath(group, epoch), nil, zk.Persistent)}
}

// restoreEpoch puts back an epoch node that was deleted by hand, without which
// nobody could swap again. If the record has moved on, it reports a conflict.
func restoreEpoch(ctx context.Context, conn *zk.Conn, group, epoch string, version int32) error {
	// Listing before reading: a record made anew after the read adds an epoch.
	ops, err := replaceEpoch(ctx, conn, group, epoch)
	if err != nil {
		return err
	}
	node, err := conn.Get(ctx, child(group, recordNode), nil)
	if err == nil && epochOf(node.Data) != epoch {
		return store.ErrConflict
	}
	if err == nil {
		_, err = conn.Commit(ctx, append(ops, zk.Check(child(group, recordNode), version))...)
	}
	if outdated(err) {
		return store.ErrConflict
	}
	return err
}
