package group

import (
	"context"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

func (h *Handle) folder(space format.Space) store.Folder {
	return store.Folder{Group: h.name, Name: string(space)}
}

// Keys lists a space in any order.
func (h *Handle) Keys(ctx context.Context, space format.Space) ([]string, error) {
	return h.driver.List(ctx, h.folder(space))
}

// Get returns the data of those keys that exist.
func (h *Handle) Get(ctx context.Context, space format.Space, keys []string) (map[string][]byte, error) {
	if len(keys) == 0 {
		return map[string][]byte{}, nil
	}
	return h.driver.Get(ctx, h.folder(space), keys)
}

// Put writes values of distinct keys in order, each only while the fence holds. After an
// error, some first ones may have been applied. None is applied after those of a later Put
// that has succeeded.
func (h *Handle) Put(ctx context.Context, space format.Space, fence format.Fence, values []format.Value) error {
	return h.driver.Put(ctx, h.folder(space), values, FenceCheck(h.name, fence))
}

// FenceCheck returns the test of a group's record that fails with store.ErrFenced once a term
// no longer holds it. It is nil for an operator's fence.
func FenceCheck(group string, fence format.Fence) func(store.Blob) error {
	if fence == (format.Fence{}) {
		return nil
	}
	return func(data store.Blob) error {
		record, err := decode("the record of "+group, data)
		if err == nil && (record == nil || !record.HeldBy(fence.Process, fence.Token)) {
			return store.ErrFenced
		}
		return err
	}
}
