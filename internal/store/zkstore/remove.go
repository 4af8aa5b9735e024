package zkstore

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/zk"
)

// removalLength keeps a transaction of deletions within maxTransaction.
const removalLength = 200

// Contents implements store.Driver.
func (s *Store) Contents(ctx context.Context, group string) (store.Contents, error) {
	return withConn(ctx, s, func(ctx context.Context, conn *zk.Conn) (contents store.Contents, err error) {
		if contents.Folders, err = children(ctx, conn, Path(group), nil); !slices.Contains(contents.Folders, TasksNode) {
			return contents, err
		}
		if contents.Tasks, err = hasGrandchild(ctx, conn, child(group, TasksNode+"/all")); err == nil {
			contents.Workers, err = hasGrandchild(ctx, conn, child(group, TasksNode+"/present"))
		}
		return contents, err
	})
}

func hasGrandchild(ctx context.Context, conn *zk.Conn, path string) (found bool, err error) {
	paths, err := children(ctx, conn, path, nil)
	if err != nil {
		return false, err
	}
	for i := range paths {
		paths[i] = path + "/" + paths[i]
	}
	err = readEach(ctx, conn, paths, nil, func(_ int, node zk.Node, err error) error {
		found = found || node.Children > 0
		return err
	})
	return found, err
}

// Remove implements store.Driver.
func (s *Store) Remove(ctx context.Context, group string, from format.Revision, keepRecord bool) error {
	_, err := withConn(ctx, s, func(ctx context.Context, conn *zk.Conn) (_ any, err error) {
		version, _ := strconv.ParseInt(from.Version, 10, 32)
		record, epoch := child(group, recordNode), epochPath(group, from.Epoch)
		r := removal{conn, []zk.Op{zk.Check(record, int32(version)), zk.Check(epoch, zk.AnyVersion)}}
		if from.Connection != conn.Number {
			return nil, store.ErrConflict
		}
		if err := r.empty(ctx, Path(group), recordNode, epochsNode); err != nil || keepRecord {
			return nil, err
		}
		_, err = conn.Commit(ctx, zk.Delete(record, int32(version)), zk.Delete(epoch, zk.AnyVersion), zk.Delete(child(group, epochsNode), zk.AnyVersion))
		if outdated(err) {
			return nil, store.ErrConflict
		} else if err != nil {
			return nil, err
		}
		// This has a commit of its own, as the right to it comes from the parent's ACL. A new member may have come too.
		if _, err = conn.Commit(ctx, zk.Delete(Path(group), zk.AnyVersion)); outdated(err) {
			return nil, nil
		}
		return nil, err
	})
	return err
}

// removal deletes nodes for as long as its conditions hold.
type removal struct {
	conn       *zk.Conn
	conditions []zk.Op
}

// empty deletes all that is below a node, but for some of its children.
func (r removal) empty(ctx context.Context, parent string, spared ...string) error {
	names, err := children(ctx, r.conn, parent, nil)
	for some := range slices.Chunk(slices.DeleteFunc(names, func(name string) bool { return slices.Contains(spared, name) }), removalLength) {
		if err == nil {
			err = r.delete(ctx, parent, some)
		}
	}
	return err
}

// delete takes the children for leaves until the server says otherwise, which saves a read of each.
func (r removal) delete(ctx context.Context, parent string, names []string) error {
	for len(names) > 0 {
		ops := slices.Clone(r.conditions)
		for _, name := range names {
			ops = append(ops, zk.Delete(parent+"/"+name, zk.AnyVersion))
		}
		_, err := r.conn.Commit(ctx, ops...)
		refusal, refused := errors.AsType[*zk.Refusal](err)
		switch {
		case !refused || !outdated(err):
			return err
		case refusal.Step < len(r.conditions):
			return store.ErrConflict
		case errors.Is(err, zk.ErrNotEmpty):
			if err := r.empty(ctx, refusal.Path); err != nil {
				return err
			}
		default:
			step := refusal.Step - len(r.conditions)
			names = slices.Delete(names, step, step+1)
		}
	}
	return nil
}
