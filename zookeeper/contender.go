package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/internal/zk"
)

// waitQueue is Curator's queue of ephemeral sequential nodes. The owner of the first one has the hold.
type waitQueue struct {
	client *Client
	path   string
	// kind is what Curator puts before the sequence number.
	kind    string
	payload []byte
	// eager contenders wake one turn early, so that their own turn needs no listing.
	eager bool
}

const (
	latchKind, lockKind = "latch-", "lock-"
	// lastSequence is where the server's counter sticks.
	lastSequence = "2147483647"
)

var errNodeLost = errors.New("the contender's node is gone")

func (q waitQueue) rank(name string) string {
	if i := strings.LastIndex(name, q.kind); i >= 0 {
		return name[i+len(q.kind):]
	}
	return name
}

// list sorts as Curator does, which takes every child for a contender.
func (q waitQueue) list(ctx context.Context, conn *zk.Conn) ([]string, error) {
	names, err := conn.Children(ctx, q.path, nil)
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(q.rank(a), q.rank(b)) })
	return names, ignore(err, ErrNoNode)
}

// acquire joins the queue and waits to be first. It joins again whenever its node is lost.
func (q waitQueue) acquire(ctx context.Context, wait bool) (*Hold, error) {
	if err := checkPath(q.path); err != nil {
		return nil, err
	}
	for {
		c, err := q.join(ctx)
		if err != nil {
			return nil, err
		}
		err = q.client.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error { return c.await(ctx, conn, wait) })
		if err == nil {
			return newHold(c), nil
		}
		// A process that exits right after must not leave its node in the queue.
		leaving, cancel := context.WithTimeout(context.Background(), leaveTimeout)
		_ = c.leave(leaving)
		cancel()
		if !errors.Is(err, errNodeLost) {
			return nil, err
		}
	}
}

// leaveTimeout is how long a failed call waits for its node to be deleted.
const leaveTimeout = 250 * time.Millisecond

// contender is one node in a waitQueue.
type contender struct {
	waitQueue
	node string
	// conn is a connection of the session that owns the node.
	conn  *zk.Conn
	token int64

	// watcher follows the node, and the one ahead of it.
	watcher *zk.Watcher
	woken   zk.Signal
	// touched is set when the node's watch has fired and must be set again, and deleted when the node has gone.
	touched, deleted atomic.Bool
	// gone is the last other node that was deleted.
	gone atomic.Pointer[string]
}

func (q waitQueue) join(ctx context.Context) (*contender, error) {
	node, conn, err := q.client.createProtected(ctx, path.Join(q.path, q.kind), q.payload, CreateOptions{Mode: EphemeralSequential, ContainerParents: true})
	if err != nil {
		return nil, err
	}
	q.client.contenders.Add(1)
	c := &contender{waitQueue: q, node: node, conn: conn, woken: zk.NewSignal()}
	own := conn.Abs(node)
	c.touched.Store(true)
	c.watcher = &zk.Watcher{Tell: func(change zk.Change) {
		switch {
		case change.Path == own && change.Deleted:
			c.deleted.Store(true)
		case change.Path == own:
			c.touched.Store(true)
		case change.Deleted:
			c.gone.Store(&change.Path)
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

// await returns nil once the node is first, and the quorum has confirmed its session.
func (c *contender) await(ctx context.Context, conn *zk.Conn, wait bool) error {
	if rank := c.rank(c.node); rank >= lastSequence || rank < "0" {
		return fmt.Errorf("the sequence numbers of %s are used up; stop its users, and delete it", c.path)
	}
	c.touched.Store(true)
	ahead, err := c.listAhead(ctx, conn)
	for err == nil && len(ahead) > 0 {
		if !wait {
			return ErrLocked
		}
		watched := len(ahead) - 1
		if c.eager {
			watched = max(watched-1, 0)
		}
		var deleted bool
		switch deleted, err = c.awaitChange(ctx, conn, path.Join(c.path, ahead[watched])); {
		case err != nil:
		case deleted && watched == 0:
			// Nobody can have joined ahead, so there is no need to look again.
			ahead = ahead[1:]
		default:
			ahead, err = c.listAhead(ctx, conn)
		}
	}
	if err != nil {
		return err
	}
	return c.confirm(ctx, conn)
}

// listAhead returns the names that are ahead in the queue.
func (c *contender) listAhead(ctx context.Context, conn *zk.Conn) ([]string, error) {
	var own errgroup.Group
	own.Go(func() error { return c.watchOwn(ctx, conn) })
	names, err := c.list(ctx, conn)
	if err := cmp.Or(own.Wait(), err); err != nil {
		return nil, err
	}
	i := slices.Index(names, path.Base(c.node))
	if i < 0 {
		return nil, errNodeLost
	}
	// Curator sorts the other kind's nodes last, so each kind would have its own holder.
	other := map[string]string{latchKind: lockKind, lockKind: latchKind}[c.kind]
	for _, name := range names {
		if _, number, found := strings.Cut(name, "-"+other); found && number < c.rank(c.node) {
			return nil, fmt.Errorf("%s has the node %s, and latches do not exclude selectors or mutexes; use the recipe that the others do", c.path, name)
		}
	}
	return names[:i], nil
}

// awaitChange waits until the node ahead or this one changes, and reports whether the node ahead has gone.
func (c *contender) awaitChange(ctx context.Context, conn *zk.Conn, ahead string) (deleted bool, err error) {
	_, err = conn.Get(ctx, ahead, c.watcher)
	if err != nil {
		return errors.Is(err, ErrNoNode), ignore(err, ErrNoNode)
	}
	// Its signal may have been taken while another node was being watched.
	if c.deleted.Load() {
		return false, errNodeLost
	}
	_ = c.woken.Await(ctx, conn, nil) // The next call fails for the same reason.
	if gone := c.gone.Load(); gone != nil && *gone == conn.Abs(ahead) {
		// On a new connection, the node's own deletion may be notified later than this one.
		return conn.Alive(), nil
	}
	conn.Unwatch(ahead, c.watcher)
	return false, nil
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
