package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/zk"
)

// AnyVersion matches every version of a node.
const AnyVersion = -1

// pipelined is how many requests one job has under way at once.
const pipelined = 256

// Stat is what the server knows of a node.
type Stat struct {
	// Created and Modified are by the clock of the ensemble's leader.
	Created, Modified                    time.Time
	CreatedZxid, ModifiedZxid            int64
	Version, ChildrenVersion, ACLVersion int32
	// Owner is the session of an ephemeral node, and otherwise zero.
	Owner int64
	// Size is the length of the data, and Children is the number of children.
	Size, Children int32
}

// Node is a node's data and state.
type Node struct {
	Path string
	Data []byte
	Stat
	// Stale is set by [Client.Get] if a server without a quorum has answered. See [WithReadOnly].
	Stale bool
}

func (c *Client) read(ctx context.Context, path string, try attempt) error {
	if err := checkPath(path); err != nil {
		return err
	}
	return c.repeat(ctx, try)
}

// readAny is read for what only shows data, and so may use a server without a quorum.
func (c *Client) readAny(ctx context.Context, path string, try attempt) error {
	if err := checkPath(path); err != nil {
		return err
	}
	return c.repeatRead(ctx, func(ctx context.Context, conn *zk.Conn) error {
		err := try(ctx, conn)
		if conn.ReadOnly && errors.Is(err, ErrNoNode) {
			return fmt.Errorf("%w, but %s has no quorum, so that may be stale", err, conn.Server)
		}
		return err
	})
}

// Get reads a node. Like every read, it may be a moment behind other clients'
// writes, unless it follows [Client.Sync].
func (c *Client) Get(ctx context.Context, path string) (node Node, err error) {
	err = c.readAny(ctx, path, func(ctx context.Context, conn *zk.Conn) error {
		found, err := conn.Get(ctx, path, nil)
		node = Node{Path: path, Data: found.Data, Stat: Stat(found.Stat), Stale: conn.ReadOnly}
		return err
	})
	return node, err
}

// Exists reports whether there is a node, and its state.
func (c *Client) Exists(ctx context.Context, path string) (stat Stat, exists bool, err error) {
	err = c.readAny(ctx, path, func(ctx context.Context, conn *zk.Conn) (err error) {
		var found zk.Stat
		found, exists, err = conn.Exists(ctx, path, nil)
		stat = Stat(found)
		return err
	})
	return stat, exists, err
}

// Children returns the sorted names of a node's children.
func (c *Client) Children(ctx context.Context, path string) (names []string, err error) {
	err = c.readAny(ctx, path, func(ctx context.Context, conn *zk.Conn) (err error) {
		names, err = conn.Children(ctx, path, nil)
		return err
	})
	slices.Sort(names)
	return names, err
}

// Sync makes later reads show all that was committed before it. Unlike ZooKeeper's
// own sync it goes through the quorum, so a server that is cut off cannot answer it.
// With [WithReadOnly], a later read may still come from such a server.
func (c *Client) Sync(ctx context.Context) error {
	return c.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error { return conn.Touch(ctx) })
}

// Set replaces a node's data if it has that version.
func (c *Client) Set(ctx context.Context, path string, data []byte, version int32) (Stat, error) {
	results, err := c.commit(ctx, SetOp(path, data, version))
	if err != nil {
		return Stat{}, err
	}
	return results[0].Stat, nil
}

// Delete removes a node that has that version, and no children.
func (c *Client) Delete(ctx context.Context, path string, version int32) error {
	_, err := c.commit(ctx, DeleteOp(path, version))
	return err
}

// DeleteAll removes a node, if it exists, and all below it. It is not atomic, so
// after an error some of the nodes may have been deleted.
func (c *Client) DeleteAll(ctx context.Context, path string) error {
	if path == "/" {
		return fmt.Errorf("%w: the root is not deleted, in case the path was left unset; delete its children", ErrBadPath)
	}
	return c.read(ctx, path, func(ctx context.Context, conn *zk.Conn) error { return deleteAll(ctx, conn, path) })
}

// deleteAll deletes the leaves of one node at a time, which bounds the requests in flight.
func deleteAll(ctx context.Context, conn *zk.Conn, parent string) error {
	for {
		if err := remove(parent)(ctx, conn); !errors.Is(err, ErrNotEmpty) {
			return err
		}
		names, err := conn.Children(ctx, parent, nil)
		if err != nil {
			return ignore(err, ErrNoNode)
		}
		branches := make([]bool, len(names))
		err = zk.Each(pipelined, names, func(i int, name string) error {
			err := remove(path.Join(parent, name))(ctx, conn)
			branches[i] = errors.Is(err, ErrNotEmpty)
			return ignore(err, ErrNotEmpty)
		})
		for i := 0; i < len(names) && err == nil; i++ {
			if branches[i] {
				err = deleteAll(ctx, conn, path.Join(parent, names[i]))
			}
		}
		if err != nil {
			return err
		}
	}
}
