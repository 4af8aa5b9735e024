package zk

import (
	"context"
	"path"
	"time"

	"github.com/baton-ha/baton/internal/zk/proto"
)

// AnyVersion matches every version of a node.
const AnyVersion = -1

// Stat is what the server knows of a node.
type Stat struct {
	// Created and Modified are by the clock of the ensemble's leader.
	Created, Modified                    time.Time
	CreatedZxid, ModifiedZxid            int64
	Version, ChildrenVersion, ACLVersion int32
	// Owner is the session of an ephemeral node, and otherwise zero.
	Owner          int64
	Size, Children int32
}

func statOf(stat proto.Stat) Stat {
	if stat == (proto.Stat{}) {
		return Stat{}
	}
	return Stat{
		Created: time.UnixMilli(stat.Ctime), Modified: time.UnixMilli(stat.Mtime), CreatedZxid: stat.Czxid, ModifiedZxid: stat.Mzxid,
		Version: stat.Version, ChildrenVersion: stat.Cversion, ACLVersion: stat.Aversion,
		Owner: stat.EphemeralOwner, Size: stat.DataLength, Children: stat.NumChildren,
	}
}

// Node is a node's data and state.
type Node struct {
	Data []byte
	Stat
}

func nodeOf(reply proto.Reply) Node { return Node{reply.Data, statOf(reply.Stat)} }

// Abs returns a path as the server knows it.
func (conn *Conn) Abs(name string) string { return path.Join(conn.session.client.config.Chroot, name) }

// Get reads a node. A watcher is fired by its next change, if it exists.
func (conn *Conn) Get(ctx context.Context, name string, w *Watcher) (Node, error) {
	return conn.get(ctx, conn.Abs(name), w)
}

func (conn *Conn) get(ctx context.Context, name string, w *Watcher) (Node, error) {
	reply, err := conn.read(ctx, proto.OpGetData, name, w)
	return nodeOf(reply), conn.explain("read", name, err)
}

// Exists reads a node's state. A watcher is fired by its next change, or its creation.
func (conn *Conn) Exists(ctx context.Context, name string, w *Watcher) (Stat, bool, error) {
	name = conn.Abs(name)
	reply, err := conn.read(ctx, proto.OpExists, name, w)
	return statOf(reply.Stat), err == nil, conn.explain("read", name, ignoreMissing(err))
}

// Children lists a node's children. A watcher is fired when they next change.
func (conn *Conn) Children(ctx context.Context, name string, w *Watcher) ([]string, error) {
	name = conn.Abs(name)
	reply, err := conn.read(ctx, proto.OpGetChildren, name, w)
	return reply.Children, conn.explain("list", name, err)
}

func (conn *Conn) read(ctx context.Context, op proto.Op, name string, w *Watcher) (proto.Reply, error) {
	if w == nil {
		return conn.do(ctx, proto.Read(op, name, false))
	}
	watch := &watchRequest{op: op, path: name, kind: dataWatch, watcher: w}
	if op == proto.OpGetChildren {
		watch.kind = childWatch
	}
	return conn.watch(ctx, watch)
}
