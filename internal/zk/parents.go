package zk

import (
	"context"
	"errors"
	"path"

	"github.com/baton-ha/baton/internal/zk/proto"
)

// MakeContainers is MakePath with containers, below the chroot. The server may take them away again.
func (conn *Conn) MakeContainers(ctx context.Context, name string) error {
	if name == "/" {
		return conn.MakePath(ctx, name)
	}
	for {
		switch _, err := conn.Commit(ctx, Create(name, nil, Container)); {
		case errors.Is(err, ErrNodeExists):
			return nil
		case !errors.Is(err, ErrNoNode):
			return err
		}
		if err := conn.MakeContainers(ctx, path.Dir(name)); err != nil {
			return err
		}
	}
}

// MakePath creates a node and its missing parents, the chroot's too.
func (conn *Conn) MakePath(ctx context.Context, name string) error {
	return conn.makePath(ctx, conn.Abs(name))
}

// makePath starts at the leaf, because the parents' ACLs may forbid even trying.
func (conn *Conn) makePath(ctx context.Context, name string) error {
	// Newer servers refuse even this test for a node that the client may not read.
	if _, err := conn.read(ctx, proto.OpExists, name, nil); errors.Is(err, proto.NoAuth) {
		return nil
	} else if !errors.Is(err, ErrNoNode) {
		return conn.explain("read", name, err)
	}
	if err := conn.makePath(ctx, path.Dir(name)); err != nil {
		return err
	}
	if err := conn.createAt(ctx, name, Persistent); !errors.Is(err, ErrNodeExists) {
		return err
	}
	return nil
}

// createAt makes an empty node at a path that may be outside the chroot.
func (conn *Conn) createAt(ctx context.Context, name string, mode Mode) error {
	err := conn.learnACL(ctx, path.Dir(name))
	if err == nil {
		var steps []proto.Reply
		if steps, err = conn.transact(ctx, Create(name, nil, mode).WithACL(conn.acl(nil)).write); err == nil {
			err = steps[0].Code.Err()
		}
	}
	return conn.explain("create", name, err)
}
