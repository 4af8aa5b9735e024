package zkstore

import (
	"context"
	"errors"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/zk"
)

// maxBatch keeps a transaction far below the packet limit, and short enough for
// the renewal that queues behind it.
const maxBatch = 128 << 10

func (g *group) folder(space format.Space) string { return g.path + "/" + string(space) }

func (g *group) Keys(ctx context.Context, space format.Space) ([]string, error) {
	return withLink(ctx, g.client, func(link *zk.Conn) ([]string, error) { return children(ctx, link, g.folder(space), nil) })
}

func (g *group) Get(ctx context.Context, space format.Space, keys []string) (map[string][]byte, error) {
	return withLink(ctx, g.client, func(link *zk.Conn) (map[string][]byte, error) {
		paths, found := make([]string, len(keys)), make(map[string][]byte)
		for i, key := range keys {
			paths[i] = g.folder(space) + "/" + key
		}
		return found, readEach(ctx, link, paths, func(i int, node zk.Node, err error) error {
			found[keys[i]] = node.Data
			return err
		})
	})
}

func (g *group) Put(ctx context.Context, space format.Space, fence format.Fence, values []format.Value) error {
	_, err := withLink(ctx, g.client, func(link *zk.Conn) (none struct{}, err error) {
		w := writing{group: g, link: link, folder: g.folder(space), fence: fence}
		for len(values) > 0 && err == nil {
			count := 0
			for size := 0; count < len(values) && size < maxBatch; count++ {
				size += len(link.Abs(w.folder)) + len(values[count].Key) + len(values[count].Data) + 100
			}
			err, values = w.commit(ctx, values[:count]), values[count:]
		}
		return none, err
	})
	return err
}

// writing is one Put.
type writing struct {
	*group
	link   *zk.Conn
	folder string
	fence  format.Fence
	// existing is nil until a transaction has shown that not all keys exist.
	existing map[string]bool
}

func (w *writing) commit(ctx context.Context, values []format.Value) error {
	for {
		conditions, err := w.conditions(ctx)
		if err != nil {
			return err
		}
		_, err = w.link.Commit(ctx, slices.Concat(conditions, w.steps(values))...)
		refusal, refused := errors.AsType[*zk.Refusal](err)
		if !refused || !outdated(err) || errors.Is(err, zk.ErrNotEmpty) {
			return err
		}
		// The usual cause is a renewal, which leaves the fence standing.
		if refusal.Path == w.lease || refusal.Path == w.folder {
			continue
		}
		if !slices.ContainsFunc(values, func(v format.Value) bool { return refusal.Path == w.folder+"/"+v.Key }) {
			// The epoch's node has gone. The next renewal puts it back, or ends the term.
			return err
		}
		keys, err := children(ctx, w.link, w.folder, nil)
		if err != nil {
			return err
		}
		w.existing = make(map[string]bool, len(keys))
		for _, key := range keys {
			w.existing[key] = true
		}
	}
}

// TermChecks returns the steps that fail a transaction once a term is over, or has been renewed.
func (s *Store) TermChecks(ctx context.Context, link *zk.Conn, name string, fence format.Fence) ([]zk.Op, error) {
	path := Path(name)
	return (&group{lease: path + "/lease", epochs: path + "/epoch"}).termChecks(ctx, link, fence)
}

func (g *group) termChecks(ctx context.Context, link *zk.Conn, fence format.Fence) ([]zk.Op, error) {
	record, node, err := g.load(ctx, link, nil)
	if err != nil {
		return nil, err
	}
	if record == nil || !fence.Holds(&record.Record) {
		return nil, store.ErrFenced
	}
	return []zk.Op{zk.Check(g.lease, node.Version), zk.Check(g.epochs+"/"+record.Epoch, zk.AnyVersion)}, nil
}

// conditions returns the steps that make the server refuse a late write.
func (w *writing) conditions(ctx context.Context) (ops []zk.Op, err error) {
	if w.fence != (format.Fence{}) {
		if ops, err = w.termChecks(ctx, w.link, w.fence); err != nil {
			return nil, err
		}
	}
	// The folder's version stops a write that was given up on an older connection.
	node, err := w.link.Get(ctx, w.folder, nil)
	if errors.Is(err, zk.ErrNoNode) {
		err = w.link.MakePath(ctx, w.folder)
	}
	return append(ops, zk.Set(w.folder, nil, node.Version)), err
}

func (w *writing) steps(values []format.Value) (ops []zk.Op) {
	for _, value := range values {
		switch path, exists := w.folder+"/"+value.Key, w.existing == nil || w.existing[value.Key]; {
		case value.Data != nil && exists:
			ops = append(ops, zk.Set(path, value.Data, zk.AnyVersion))
		case value.Data != nil:
			ops = append(ops, zk.Create(path, value.Data, zk.Persistent))
		case exists:
			ops = append(ops, zk.Delete(path, zk.AnyVersion))
		}
	}
	return ops
}
