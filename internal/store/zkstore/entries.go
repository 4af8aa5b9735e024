package zkstore

import (
	"context"
	"errors"
	"path"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/zk"
)

// folderPath is root for the zero Folder.
func folderPath(folder store.Folder) string { return path.Join(root, folder.Group, folder.Name) }

// List implements store.Driver.
func (s *Store) List(ctx context.Context, folder store.Folder) ([]string, error) {
	return withReader(ctx, s, func(ctx context.Context, conn *zk.Conn) ([]string, error) {
		return children(ctx, conn, folderPath(folder), nil)
	})
}

// Get implements store.Driver.
func (s *Store) Get(ctx context.Context, folder store.Folder, names []string) (map[string][]byte, error) {
	return withReader(ctx, s, func(ctx context.Context, conn *zk.Conn) (map[string][]byte, error) {
		paths, found := make([]string, len(names)), make(map[string][]byte)
		for i, name := range names {
			paths[i] = folderPath(folder) + "/" + name
		}
		return found, readEach(ctx, conn, paths, nil, func(i int, node zk.Node, err error) error {
			if err == nil {
				found[names[i]] = node.Data
			}
			return err
		})
	})
}

// Put implements store.Driver.
func (s *Store) Put(ctx context.Context, folder store.Folder, entries []format.Value, fence func(store.Blob) error) error {
	_, err := withConn(ctx, s, func(ctx context.Context, conn *zk.Conn) (_ any, err error) {
		p := put{conn: conn, group: folder.Group, folder: folderPath(folder), fence: fence}
		for len(entries) > 0 && err == nil {
			count := 0
			for size := 0; count < len(entries) && size < maxTransaction; count++ {
				size += conn.Size(zk.Create(p.folder+"/"+entries[count].Key, entries[count].Data, zk.Persistent))
			}
			err, entries = p.commit(ctx, entries[:count]), entries[count:]
		}
		return nil, err
	})
	return err
}

// TermChecks calls fence as Put does, and returns the steps that fail a transaction once that
// record has been swapped, if only by a renewal.
func TermChecks(ctx context.Context, conn *zk.Conn, group string, fence func(store.Blob) error) ([]zk.Op, error) {
	node, err := conn.Get(ctx, child(group, recordNode), nil)
	if errors.Is(err, zk.ErrNoNode) {
		return nil, fence(nil)
	} else if err != nil {
		return nil, err
	}
	if err := fence(store.Bytes(node.Data)); err != nil {
		return nil, err
	}
	return []zk.Op{zk.Check(child(group, recordNode), node.Version), zk.Check(epochPath(group, epochOf(node.Data)), zk.AnyVersion)}, nil
}

// put is the state of one Put.
type put struct {
	conn          *zk.Conn
	group, folder string
	fence         func(store.Blob) error
	// existing is nil until a transaction has shown that not all entries exist.
	existing map[string]bool
}

func (p *put) commit(ctx context.Context, entries []format.Value) error {
	for {
		conditions, err := p.conditions(ctx)
		if err != nil {
			return err
		}
		_, err = p.conn.Commit(ctx, append(conditions, p.steps(entries)...)...)
		refusal, refused := errors.AsType[*zk.Refusal](err)
		if !refused || !outdated(err) || errors.Is(err, zk.ErrNotEmpty) {
			return err
		}
		// The usual cause is a renewal, which leaves the fence standing.
		if refusal.Path == child(p.group, recordNode) || refusal.Path == p.folder {
			continue
		}
		if refusal.Step < len(conditions) {
			// The epoch's node has gone. The next renewal puts it back, or ends the term.
			return err
		}
		names, err := children(ctx, p.conn, p.folder, nil)
		if err != nil {
			return err
		}
		p.existing = make(map[string]bool, len(names))
		for _, name := range names {
			p.existing[name] = true
		}
	}
}

// conditions returns the steps that make the server refuse a late write.
func (p *put) conditions(ctx context.Context) (ops []zk.Op, err error) {
	if p.fence != nil {
		if ops, err = TermChecks(ctx, p.conn, p.group, p.fence); err != nil {
			return nil, err
		}
	}
	// The folder's version stops a write that was given up on an older connection.
	node, err := p.conn.Get(ctx, p.folder, nil)
	if errors.Is(err, zk.ErrNoNode) {
		err = p.conn.MakePath(ctx, p.folder)
	}
	return append(ops, zk.Set(p.folder, nil, node.Version)), err
}

func (p *put) steps(entries []format.Value) (ops []zk.Op) {
	for _, entry := range entries {
		switch path, exists := p.folder+"/"+entry.Key, p.existing == nil || p.existing[entry.Key]; {
		case entry.Data != nil && exists:
			ops = append(ops, zk.Set(path, entry.Data, zk.AnyVersion))
		case entry.Data != nil:
			ops = append(ops, zk.Create(path, entry.Data, zk.Persistent))
		case exists:
			ops = append(ops, zk.Delete(path, zk.AnyVersion))
		}
	}
	return ops
}
