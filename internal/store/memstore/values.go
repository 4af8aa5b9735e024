package memstore

import (
	"bytes"
	"context"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

type valueKey struct {
	space format.Space
	key   string
}

func (h *handle) Keys(ctx context.Context, space format.Space) ([]string, error) {
	return locked(ctx, h, func() (keys []string, _ error) {
		for k := range h.peek().values {
			if k.space == space {
				keys = append(keys, k.key)
			}
		}
		return keys, nil
	})
}

func (h *handle) Get(ctx context.Context, space format.Space, keys []string) (map[string][]byte, error) {
	return locked(ctx, h, func() (map[string][]byte, error) {
		found := make(map[string][]byte)
		for _, key := range keys {
			if data, ok := h.peek().values[valueKey{space, key}]; ok {
				found[key] = bytes.Clone(data)
			}
		}
		return found, nil
	})
}

func (h *handle) Put(ctx context.Context, space format.Space, fence format.Fence, values []format.Value) error {
	_, err := locked(ctx, h, func() (none struct{}, _ error) {
		if !fence.Holds(h.peek().record) {
			return none, store.ErrFenced
		}
		for _, value := range values {
			if stored := h.data(h.name).values; value.Data == nil {
				delete(stored, valueKey{space, value.Key})
			} else {
				stored[valueKey{space, value.Key}] = bytes.Clone(value.Data)
			}
		}
		return none, nil
	})
	return err
}
