package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/internal/zk"
)

var errNodeLost = errors.New("the contender's node is gone")

// leaveBriefly gives a node a moment to be deleted, so that a process that exits
// right after does not leave it behind. The deletion goes on in the background.
func leaveBriefly(leave func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
	defer cancel()
	_ = leave(ctx)
}

// contender is one node in a waitQueue.
type contender struct {
	waitQueue
	node string
	// conn is a connection of the session that owns the node.
	conn  *zk.Conn
	token int64

	// watcher follows the node.
	watcher *zk.Watcher
	woken   zk.Signal
	// touched is set when the node's watch has fired and must be set again, and deleted when the node has gone.
	touched, deleted atomic.Bool
}

func (q waitQueue) join(ctx context.Context) (*contender, error) {
	node, conn, err := q.client.createProtected(ctx, path.Join(q.path, q.kind), q.payload, CreateOptions{Mode: EphemeralSequential, ContainerParents: true})
	if err != nil {
		return nil, err
	}
	q.client.contenders.Add(1)
	c := &contender{waitQueue: q, node: node, conn: conn, woken: zk.NewSignal()}
	c.touched.Store(true)
	c.watcher = &zk.Watcher{Tell: func(change zk.Change) {
		if change.Deleted {
			c.deleted.Store(true)
		} else {
			c.touched.Store(true)
		}
		c.woken.Send()
	}}
	return c, nil
}

func (c *contender) leave(ctx context.Context) error {
	c.client.contenders.Add(-1)
	return c.client.cleanUp(ctx, remove(c.node))
}

// watchOwn makes sure that the node exists, and that its deletion will be notified.
func (c *contender) watchOwn(ctx context.Context, conn *zk.Conn) error {
	// After an outage the server may still show the node of a session that this client has given up.
	if conn.Session != c.conn.Session || c.deleted.Load() {
		return errNodeLost
	}
	if !c.touched.Swap(false) {
		return nil
	}
	node, err := conn.Get(ctx, c.node, c.watcher)
	switch {
	case errors.Is(err, ErrNoNode) || err == nil && node.Owner != conn.Owner:
		return errNodeLost
	case err != nil:
		c.touched.Store(true)
	case c.token == 0:
		c.token = node.CreatedZxid
	}
	return err
}

// await returns nil once it is the node's turn, and the quorum has confirmed its session.
func (c *contender) await(ctx context.Context, conn *zk.Conn, wait bool) error {
	if rank := c.rank(c.node); rank >= lastSequence || rank < "0" {
		return fmt.Errorf("the sequence numbers of %s are used up; stop its users, and delete it", c.path)
	}
	c.touched.Store(true)
	awaitTurn := c.awaitTurn
	if c.kind == leaseKind {
		awaitTurn = c.awaitLease
	}
	if err := awaitTurn(ctx, conn, wait); err != nil {
		return err
	}
	return c.confirm(ctx, conn)
}

func (c *contender) awaitTurn(ctx context.Context, conn *zk.Conn, wait bool) error {
	for {
		ahead, err := c.listAhead(ctx, conn, nil)
		blockers := c.blockers(ahead)
		if err != nil || len(blockers) == 0 {
			return err
		} else if !wait {
			return ErrLocked
		}
		watched := c.toWatch(blockers)
		deleted, err := c.awaitDeletion(ctx, conn, watched)
		// Nobody can have joined ahead, so there is no need to look again. A writer must, because in
		// later Curators a writer that goes on to read gives its read node the number of its write node.
		if err != nil || deleted && len(watched) == len(blockers) && c.kind != writeKind {
			return err
		}
	}
}

// listAhead returns the names that are ahead in the queue. w, if any, is fired when the queue changes.
func (c *contender) listAhead(ctx context.Context, conn *zk.Conn, w *zk.Watcher) ([]string, error) {
	var own errgroup.Group
	own.Go(func() error { return c.watchOwn(ctx, conn) })
	names, err := c.list(ctx, conn, w)
	if err := cmp.Or(own.Wait(), err); err != nil {
		return nil, err
	}
	i := slices.Index(names, path.Base(c.node))
	if i < 0 {
		return nil, errNodeLost
	}
	return names[:i], c.checkUnmixed(ctx, conn, names, c.node)
}

// awaitDeletion waits until the named nodes have all gone, and reports that, or until one of them or this one changes.
func (c *contender) awaitDeletion(ctx context.Context, conn *zk.Conn, names []string) (deleted bool, err error) {
	var gone atomic.Int64
	watcher := &zk.Watcher{Tell: func(change zk.Change) {
		if !change.Deleted || gone.Add(1) == int64(len(names)) {
			c.woken.Send()
		}
	}}
	err = zk.Each(len(names), names, func(_ int, name string) error {
		_, err := conn.Get(ctx, path.Join(c.path, name), watcher)
		if errors.Is(err, ErrNoNode) {
			watcher.Tell(zk.Change{Deleted: true})
		}
		return ignore(err, ErrNoNode)
	})
	if err == nil {
		err = c.woken.Await(ctx, conn, nil)
	}
	if gone.Load() == int64(len(names)) {
		// On a new connection, the node's own deletion may be notified later than these.
		return conn.Alive(), err
	}
	for _, name := range names {
		conn.Unwatch(path.Join(c.path, name), watcher)
	}
	return false, err
}

// confirm waits until the hold would last beyond the next heartbeat. The heartbeats usually
// see to that. After a freeze or an outage, it takes new commits.
func (c *contender) confirm(ctx context.Context, conn *zk.Conn) error {
	for tried := false; ; tried = true {
		if err := c.watchOwn(ctx, conn); err != nil {
			return err
		}
		if c.stopAt()-clock.Now() > conn.Timeout/5 {
			return nil
		}
		if tried {
			retry.Sleep(ctx, conn.Timeout/16)
		}
		if err := conn.Touch(ctx); err != nil {
			return err
		}
	}
}

// A hold's work is told to stop at stopAt, and must have stopped by expireAt. Both are on the lease clock.
func (c *contender) stopAt() time.Duration   { return c.conn.SafeUntil() - c.conn.Timeout/4 }
func (c *contender) expireAt() time.Duration { return c.conn.SafeUntil() - c.conn.Timeout/10 }
