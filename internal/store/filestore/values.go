package filestore

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/durable"
)

// parallelWrites lets a file system join several syncs into one.
const parallelWrites = 16

var capital = regexp.MustCompile(`[A-Z]`)

// valuePath marks capitals, which some file systems do not tell from small letters.
func (g *group) valuePath(space format.Space, key string) string {
	return filepath.Join(g.folder, string(space), capital.ReplaceAllString(key, "+$0")+".json")
}

func (g *group) Keys(ctx context.Context, space format.Space) ([]string, error) {
	if err := g.store.usable(ctx); err != nil {
		return nil, err
	}
	names, err := list(filepath.Join(g.folder, string(space)))
	var keys []string
	for _, name := range names {
		if key, ok := strings.CutSuffix(name, ".json"); ok {
			keys = append(keys, strings.ReplaceAll(key, "+", ""))
		}
	}
	return keys, err
}

func (g *group) Get(ctx context.Context, space format.Space, keys []string) (map[string][]byte, error) {
	if err := g.store.usable(ctx); err != nil {
		return nil, err
	}
	found := make(map[string][]byte)
	for _, key := range keys {
		data, err := os.ReadFile(g.valuePath(space, key))
		if ignoreMissing(err) != nil {
			return nil, explain(err)
		}
		if err == nil {
			found[key] = []byte(strings.TrimSuffix(string(data), "\n"))
		}
	}
	return found, nil
}

func (g *group) Put(ctx context.Context, space format.Space, fence format.Fence, values []format.Value) error {
	return g.untilUnrevoked(ctx, func() error { return g.tryPut(space, fence, values) })
}

// tryPut is trySwap with a folder for its pending file. A swap that ends a term
// moves that folder away, and with it the means to rename anything into place.
func (g *group) tryPut(space format.Space, fence format.Fence, values []format.Value) error {
	// A writer that has already lost should not disturb its successor.
	if err := g.checkFence(fence); err != nil {
		return err
	}
	folder, pending := filepath.Join(g.folder, string(space)), filepath.Join(g.folder, string(pendingValues)+rand.Text())
	if err := errors.Join(os.MkdirAll(folder, folderMode), os.Mkdir(pending, folderMode)); err != nil {
		return err
	}
	defer os.RemoveAll(pending)
	staged := func(value format.Value) string {
		return filepath.Join(pending, filepath.Base(g.valuePath(space, value.Key)))
	}
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	for _, value := range values {
		if value.Data != nil {
			writes.Go(func() error { return writeDurably(staged(value), value.Data) })
		}
	}
	if err := writes.Wait(); err != nil {
		return err
	}
	if fence != (format.Fence{}) {
		if err := errors.Join(g.revoke(pending, pendingEnd), g.checkFence(fence)); err != nil {
			return err
		}
	}
	for _, value := range values {
		from, to := staged(value), g.valuePath(space, value.Key)
		if value.Data == nil {
			from, to = to, from
		}
		if err := os.Rename(from, to); err != nil && (value.Data != nil || exists(from)) {
			return err
		}
	}
	return durable.SyncFolder(folder)
}

func (g *group) checkFence(fence format.Fence) error {
	stored, err := g.load()
	var record *format.Record
	if stored != nil {
		record = &stored.Record
	}
	if err == nil && !fence.Holds(record) {
		return store.ErrFenced
	}
	return err
}
