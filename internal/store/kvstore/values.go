package kvstore

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// A request stays within these, because a renewal may be waiting behind it.
const (
	chunkLength = 100
	chunkBytes  = 256 << 10
)

func (g *group) Keys(ctx context.Context, space format.Space) ([]string, error) {
	return call(ctx, g.store, func(ctx context.Context, l *link) ([]string, error) { return l.Keys(ctx, g.bucket(string(space))) })
}

func (g *group) Get(ctx context.Context, space format.Space, keys []string) (map[string][]byte, error) {
	found := make(map[string][]byte)
	// Each value may be large.
	for some := range slices.Chunk(keys, chunkLength/4) {
		entries, err := call(ctx, g.store, func(ctx context.Context, l *link) ([]Entry, error) {
			return l.Read(ctx, g.bucket(string(space)), some)
		})
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			found[entry.Key] = entry.Data
		}
	}
	return found, nil
}

func (g *group) Put(ctx context.Context, space format.Space, fence format.Fence, values []format.Value) error {
	for len(values) > 0 {
		var edits []Edit
		for size := 0; len(values) > 0 && len(edits) < chunkLength && size < chunkBytes; values = values[1:] {
			// The write may outlast this call.
			edits = append(edits, Edit{Bucket: g.bucket(string(space)), Key: values[0].Key, Data: bytes.Clone(values[0].Data)})
			size += len(values[0].Data)
		}
		for applied := false; !applied; {
			var err error
			applied, err = call(ctx, g.store, func(ctx context.Context, l *link) (bool, error) {
				if space == format.StateSpace {
					if err := l.admitCheckpoint(ctx); err != nil {
						return false, err
					}
				}
				return g.put(ctx, l, fence, edits)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// admitCheckpoint asks again before it refuses, so that a mended setting counts at once.
func (l *link) admitCheckpoint(ctx context.Context) error {
	look := l.refresh
	if l.probe.NoCheckpoints != nil {
		look = l.learn
	}
	if err := look(ctx); err != nil || l.probe.NoCheckpoints == nil {
		return err
	}
	return fmt.Errorf("%w: %w", errNoCheckpoints, l.probe.NoCheckpoints)
}

var errNoCheckpoints = fmt.Errorf("checkpoints are %w", store.ErrRefused)

// put applies nothing if the record changes under it.
func (g *group) put(ctx context.Context, l *link, fence format.Fence, edits []Edit) (bool, error) {
	write := Write{Edits: edits, Durable: true}
	if fence == (format.Fence{}) {
		return l.Write(ctx, write)
	}
	found, err := g.load(ctx, l)
	if err != nil {
		return false, err
	} else if !fence.Holds(found.Record) {
		return false, store.ErrFenced
	}
	write.Guard = &Guard{Group: g.name, Is: found.data}
	// An earlier write under the same record could land after this one, so the record gets new bytes.
	if bytes.Equal(g.unsurePut, found.data) {
		same := found.Record.WithPolicy(found.Record.Policy, found.Record.Aged.Duration()+found.age)
		write.Guard.Becomes = encodeRecord(l, found.Revision.Epoch, same).data
	}
	applied, err := l.Write(ctx, write)
	if err != nil {
		g.unsurePut = found.data
	}
	return applied, err
}
