package store

import (
	"context"

	"github.com/baton-ha/baton/internal/format"
)

// Values are a group's small pieces of data. A key has at most 120 bytes, which
// are those of a group's name, or '~'.
type Values interface {
	// Keys lists a space in any order.
	Keys(ctx context.Context, space format.Space) ([]string, error)
	// Get returns the data of those keys that exist.
	Get(ctx context.Context, space format.Space, keys []string) (map[string][]byte, error)
	// Put writes values of distinct keys in order, each only while the fence
	// holds. After an error, some first ones may have been applied. None is
	// applied after those of a later Put that has succeeded.
	Put(ctx context.Context, space format.Space, fence format.Fence, values []format.Value) error
}
