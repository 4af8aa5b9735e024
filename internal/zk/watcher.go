package zk

import (
	"context"
	"fmt"

	"github.com/baton-ha/baton/internal/zk/proto"
)

// Watcher is told when something that it watched has changed. Fire must not
// block or call the client.
type Watcher struct {
	Fire func()
	// Tell, if set, is called in place of Fire for a change to a node.
	Tell func(Change)
}

func (w *Watcher) notify(change Change) {
	if w.Tell != nil {
		w.Tell(change)
	} else {
		w.Fire()
	}
}

// Change is what fired a watch.
type Change struct {
	// Path is as the server knows it.
	Path string
	// Children tells a listing's watch from that on the data.
	Children, Created, Deleted bool
}

// AddWatch fires w at every change to a node, which need not exist, and to the list of its children.
// If recursive is set, it fires w instead whenever the node or one below it is created, written or deleted.
//
// The watch ends with the connection. The server would replay nothing on the next one, so the
// caller has to read again in any case. A server that checks ACLs keeps quiet about a node that they hide.
func (conn *Conn) AddWatch(ctx context.Context, name string, recursive bool, w *Watcher) error {
	watch := &watchRequest{op: proto.OpAddWatch, path: conn.Abs(name), kind: persistentWatch, watcher: w}
	if recursive {
		watch.kind = recursiveWatch
	}
	if conn.Old {
		return fmt.Errorf("watch %s: %w: persistent watches need ZooKeeper 3.6 or later", watch.path, ErrUnsupported)
	}
	err, refused := ErrUnsupported, &conn.session.watches.noLasting
	if !refused.Load() {
		_, err = conn.watch(ctx, watch)
	}
	if err != nil && refused.Load() {
		err = fmt.Errorf("%w: persistent watches need the default watchManagerName", ErrUnsupported)
	}
	return conn.explain("watch", watch.path, err)
}

// Unwatch removes a watcher from one node, at less cost than the client's Forget.
func (conn *Conn) Unwatch(name string, w *Watcher) { conn.session.watches.forgetAt(conn.Abs(name), w) }

// watch makes a call that sets a watch. The watcher counts from the reply on.
func (conn *Conn) watch(ctx context.Context, watch *watchRequest) (proto.Reply, error) {
	c, err := conn.newCall(ctx, len(watch.path))
	if err != nil {
		return proto.Reply{}, err
	}
	table := &conn.session.watches
	if c.watch = watch; table.enqueue(conn, c) {
		conn.send()
	}
	select {
	case <-c.done:
	case <-ctx.Done():
		if table.abandon(watch) {
			return proto.Reply{}, conn.unanswered(ctx)
		}
		// The watcher counts already, so the caller must not hear that it has failed.
		<-c.done
	}
	return conn.result(c)
}
