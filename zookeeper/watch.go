package zookeeper

import (
	"context"
	"iter"
	"path"
	"strings"
	"sync"

	"github.com/baton-ha/baton/internal/zk"
)

// WatchEventKind says what a watch has to report.
type WatchEventKind string

// The kinds of event that a watch has. The first two have no path.
const (
	// Watching means that the watch is in place. Read now what you need, as no earlier change is reported.
	Watching WatchEventKind = "watching"
	// Missed means that changes may go unreported until the next [Watching], because the connection
	// is lost or the reader has fallen too far behind.
	Missed      WatchEventKind = "missed"
	NodeCreated WatchEventKind = "created"
	// NodeChanged is a write of the node's data.
	NodeChanged WatchEventKind = "changed"
	NodeDeleted WatchEventKind = "deleted"
	// ChildrenChanged means that a child of the node was created or deleted. [Client.WatchTree] has none.
	ChildrenChanged WatchEventKind = "children changed"
)

// WatchEvent is what a watch reports. It has no data, so read the node, or use a [Cache].
type WatchEvent struct {
	Kind WatchEventKind
	Path string
}

// Watch yields [Watching], and then each change to a node and to its list of children, in order. The node need
// not exist. It goes on through lost connections and sessions until ctx is done or the loop is left, and
// then removes its watch from the server. A slow reader holds up nobody, and gets [Missed] if it is 4 MiB behind.
//
// An error is the last that it yields: [ErrUnsupported] from a server older than 3.6, or [ErrClosed]. A
// server may keep quiet about a node that an ACL hides from the client.
func (c *Client) Watch(ctx context.Context, path string) iter.Seq2[WatchEvent, error] {
	return c.watch(ctx, path, false)
}

// WatchTree is [Client.Watch] for a node and all below it, at the cost of one watch on the server.
func (c *Client) WatchTree(ctx context.Context, path string) iter.Seq2[WatchEvent, error] {
	return c.watch(ctx, path, true)
}

func (c *Client) watch(ctx context.Context, path string, recursive bool) iter.Seq2[WatchEvent, error] {
	return func(yield func(WatchEvent, error) bool) {
		err := checkPath(path)
		for more := true; more && err == nil; {
			more, err = c.watchOnce(ctx, path, recursive, func(event WatchEvent) bool { return ctx.Err() == nil && yield(event, nil) })
		}
		if err != nil && ctx.Err() == nil {
			yield(WatchEvent{}, err)
		}
	}
}

// watchOnce yields from Watching to Missed, and reports whether the reader wants more.
func (c *Client) watchOnce(ctx context.Context, name string, recursive bool, yield func(WatchEvent) bool) (bool, error) {
	queue := &watchQueue{woken: zk.NewSignal()}
	watcher := &zk.Watcher{Tell: queue.add}
	var conn *zk.Conn
	defer func() {
		if conn != nil {
			conn.Unwatch(name, watcher)
		}
	}()
	err := c.repeat(ctx, func(ctx context.Context, on *zk.Conn) error {
		conn = on
		return conn.AddWatch(ctx, name, recursive, watcher)
	})
	if err != nil || !yield(WatchEvent{Kind: Watching}) {
		return false, err
	}
	for chroot := conn.Abs("/"); ; {
		// This is looked at first, so that what came before the loss is still delivered.
		alive := conn.Alive()
		changes, overflowed := queue.take()
		for _, change := range changes {
			if !yield(WatchEvent{kindOf(change), path.Join("/", strings.TrimPrefix(change.Path, chroot))}) {
				return false, nil
			}
		}
		switch {
		case c.life.Err() != nil:
			return false, ErrClosed
		case overflowed || !alive:
			return yield(WatchEvent{Kind: Missed}), nil
		}
		// Closing the client kills the connection.
		if _ = queue.woken.Await(ctx, conn, nil); ctx.Err() != nil {
			return false, nil
		}
	}
}

func kindOf(change zk.Change) WatchEventKind {
	switch {
	case change.Created:
		return NodeCreated
	case change.Deleted:
		return NodeDeleted
	case change.Children:
		return ChildrenChanged
	}
	return NodeChanged
}

// maxWatchQueue is the bytes that wait for one reader, of which a change takes changeSize and its path.
const maxWatchQueue, changeSize = 4 << 20, 32

// watchQueue takes nothing more once it has overflowed.
type watchQueue struct {
	woken   zk.Signal
	mu      sync.Mutex
	changes []zk.Change
	size    int
}

func (q *watchQueue) add(change zk.Change) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.size = min(q.size+changeSize+len(change.Path), maxWatchQueue); q.size < maxWatchQueue {
		q.changes = append(q.changes, change)
	}
	q.woken.Send()
}

func (q *watchQueue) take() (changes []zk.Change, overflowed bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if overflowed = q.size == maxWatchQueue; !overflowed {
		q.size = 0
	}
	changes, q.changes = q.changes, nil
	return changes, overflowed
}
