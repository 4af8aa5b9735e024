package zkstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/zk"
)

// maxVersion is where the record's node is made anew. Its version has 32 bits,
// and would in the end reach -1, which matches any.
var maxVersion int32 = 1 << 30

// Swap implements store.Driver.
func (s *Store) Swap(ctx context.Context, swaps []store.Swap) []store.Result {
	conn, err := s.client.Conn(ctx)
	if err != nil {
		return slices.Repeat([]store.Result{{Err: classify(err)}}, len(swaps))
	}
	plans := make([]*plan, len(swaps))
	var reading sync.WaitGroup
	makeRoot := sync.OnceValue(func() error { return conn.MakePath(ctx, root) })
	for i, swap := range swaps {
		p := &plan{Swap: swap, optional: optionalSteps(swap), marked: swap.ClearMarker}
		switch plans[i] = p; {
		case swap.From.Connection != conn.Number:
			p.err = store.ErrConflict
		case swap.From.Epoch == "":
			reading.Go(func() { p.err = p.createRecord(ctx, conn, makeRoot) })
		case swap.Marker != nil && swap.ClearMarker:
			p.replaceRecord()
			reading.Go(func() { p.err = p.findMarker(ctx, conn) })
		default:
			p.replaceRecord()
		}
	}
	reading.Wait()
	commit(ctx, conn, plans)
	results := make([]store.Result, len(swaps))
	for i, p := range plans {
		results[i] = store.Result{Version: fmt.Sprint(p.next), Err: classify(p.err)}
	}
	return results
}

// commit makes one transaction of those swaps that have not failed. The server names only the
// first step that it refuses, so resending the whole would cost the square of the refusals.
// The two halves go again side by side instead.
func commit(ctx context.Context, conn *zk.Conn, plans []*plan) {
	for {
		var ops []zk.Op
		var owners, pending []*plan
		for _, p := range plans {
			if p.err == nil {
				steps := p.steps()
				ops, owners, pending = append(ops, steps...), append(owners, slices.Repeat([]*plan{p}, len(steps))...), append(pending, p)
			}
		}
		if len(pending) == 0 {
			return
		}
		if len(pending) == 1 || conn.Size(ops...) <= maxTransaction {
			_, err := conn.Commit(ctx, ops...)
			refusal, refused := errors.AsType[*zk.Refusal](err)
			if !refused {
				for _, p := range pending {
					p.err = err
				}
				return
			}
			p := owners[refusal.Step]
			p.err = p.adapt(ctx, conn, refusal)
		}
		if half := len(pending) / 2; half > 0 {
			var first sync.WaitGroup
			first.Go(func() { commit(ctx, conn, pending[:half]) })
			commit(ctx, conn, pending[half:])
			first.Wait()
			return
		}
	}
}

// plan is one swap's part of a transaction.
type plan struct {
	store.Swap
	// record has the steps that take the record from one version to the next.
	record        []zk.Op
	version, next int32
	// marked is the guess that there is a marker.
	marked   bool
	optional []*optional
	err      error
}

func (p *plan) replaceRecord() {
	version, _ := strconv.ParseInt(p.From.Version, 10, 32)
	path, check := child(p.Group, recordNode), zk.Check(epochPath(p.Group, p.Epoch), zk.AnyVersion)
	if p.version = int32(version); p.version >= maxVersion {
		p.record = []zk.Op{zk.Delete(path, p.version), zk.Create(path, p.Data.Bytes(), zk.Persistent), check}
	} else {
		p.record, p.next = []zk.Op{zk.Set(path, p.Data.Bytes(), p.version), check}, p.version+1
	}
}

// createRecord has the transaction make a new group's other nodes too, so that many share a commit.
func (p *plan) createRecord(ctx context.Context, conn *zk.Conn, makeRoot func() error) error {
	create := zk.Create(child(p.Group, recordNode), p.Data.Bytes(), zk.Persistent)
	if _, exists, err := conn.Exists(ctx, Path(p.Group), nil); err != nil {
		return err
	} else if !exists {
		p.record = append(p.record, zk.Create(Path(p.Group), nil, zk.Persistent), create, zk.Create(child(p.Group, membersNode), nil, zk.Persistent))
		p.record = append(p.record, createEpoch(p.Group, p.Epoch)...)
		return makeRoot()
	}
	epoch, err := replaceEpoch(ctx, conn, p.Group, p.Epoch)
	p.record = append([]zk.Op{create}, epoch...)
	return err
}

// findMarker asks whether the last holder's session still has its marker. That costs a round
// trip, where a wrong guess would cost a commit.
func (p *plan) findMarker(ctx context.Context, conn *zk.Conn) error {
	_, err := conn.Get(ctx, child(p.Group, markerNode), nil)
	// A holder with other credentials makes a marker that can be deleted but not read.
	if p.marked = err == nil || errors.Is(err, zk.ErrDenied); p.marked {
		return nil
	}
	return ignoreMissing(err)
}

func (p *plan) steps() []zk.Op {
	ops := slices.Clip(p.record)
	if p.marked {
		ops = append(ops, zk.Delete(child(p.Group, markerNode), zk.AnyVersion))
	}
	if p.Marker != nil {
		ops = append(ops, zk.Create(child(p.Group, markerNode), p.Marker, zk.Ephemeral))
	}
	for _, o := range p.optional {
		ops = append(ops, o.steps()...)
	}
	return ops
}

// adapt changes the step that was refused, or returns the error with which the swap has failed.
func (p *plan) adapt(ctx context.Context, conn *zk.Conn, refusal *zk.Refusal) error {
	for _, o := range p.optional {
		if o.adapt(refusal) {
			return nil
		}
	}
	switch {
	case !outdated(refusal):
		return refusal
	case refusal.Path == child(p.Group, markerNode) && !errors.Is(refusal, zk.ErrNotEmpty):
		p.marked = !p.marked
		return nil
	case refusal.Path == epochPath(p.Group, p.From.Epoch):
		return restoreEpoch(ctx, conn, p.Group, p.Epoch, p.version)
	}
	return store.ErrConflict
}
