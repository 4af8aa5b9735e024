package zk

import (
	"context"
	"errors"
	"time"

	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/internal/zk/proto"
)

// The server builds each reply in memory, and a node may have a megabyte. These bound what one job asks of it.
const (
	multiReadNodes = 32
	nodesInFlight  = 256
)

// GetEach reads many nodes, with no watches. found gets each node or why it cannot be read, several at
// a time and in no order. The first error of found, or of the connection, ends the job.
func (conn *Conn) GetEach(ctx context.Context, names []string, found func(i int, node Node, err error) error) error {
	return conn.readEach(ctx, proto.OpGetData, "read", names, func(i int, reply proto.Reply, err error) error {
		return found(i, nodeOf(reply), err)
	})
}

// ListEach is GetEach for the nodes' children.
func (conn *Conn) ListEach(ctx context.Context, names []string, found func(i int, children []string, err error) error) error {
	return conn.readEach(ctx, proto.OpGetChildren, "list", names, func(i int, reply proto.Reply, err error) error {
		return found(i, reply.Children, err)
	})
}

func (conn *Conn) readEach(ctx context.Context, op proto.Op, verb string, names []string, found func(int, proto.Reply, error) error) error {
	size := multiReadNodes
	if conn.Old {
		size = 1
	}
	inFlight := nodesInFlight
	if isLowPriority(ctx) {
		// No more nodes are then ahead of a renewal than with a request for each.
		inFlight = max(lowPriorityRequests, size)
	}
	batches := make([]struct{}, (len(names)+size-1)/size)
	return Each(inFlight/size, batches, func(batch int, _ struct{}) error {
		first := batch * size
		paths := make([]string, min(size, len(names)-first))
		for i := range paths {
			paths[i] = conn.Abs(names[first+i])
		}
		return conn.readBatch(ctx, op, verb, paths, func(i int, reply proto.Reply, err error) error { return found(first+i, reply, err) })
	})
}

// readBatch reads the nodes one by one if they do not fit in a request or in a reply.
func (conn *Conn) readBatch(ctx context.Context, op proto.Op, verb string, paths []string, found func(int, proto.Reply, error) error) error {
	var all proto.Reply
	if request := proto.MultiRead(op, paths); len(paths) > 1 && request.Size() <= MaxRequest {
		var err error
		if all, err = conn.doPatiently(ctx, request); err != nil && !errors.Is(err, proto.ErrTooLarge) {
			return conn.explain(verb, paths[0], err)
		}
	}
	for i, path := range paths {
		var reply proto.Reply
		var err error
		if all.Steps != nil {
			reply, err = all.Steps[i], all.Steps[i].Code.Err()
		} else if reply, err = conn.doPatiently(ctx, proto.Read(op, path, false)); Passing(err) || err != nil && ctx.Err() != nil {
			return conn.explain(verb, path, err)
		}
		if err := found(i, reply, conn.explain(verb, path, err)); err != nil {
			return err
		}
	}
	return nil
}

// doPatiently repeats a read that the server has throttled. A long job that began again each time might never end.
func (conn *Conn) doPatiently(ctx context.Context, request proto.Request) (reply proto.Reply, err error) {
	final := func(err error) bool { return !errors.Is(err, ErrThrottled) }
	err = retry.Do(ctx, retry.Backoff{First: 2 * time.Millisecond, Max: time.Second}, final, func() (err error) {
		reply, err = conn.do(ctx, request)
		return err
	})
	return reply, err
}
