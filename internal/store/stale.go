package store

import (
	"context"
	"sync/atomic"
)

type staleKey struct{}

// AllowStale marks the reads of an observer that only shows what it finds. A driver with Info.ReadOnly
// may answer them from a server that is cut off, and then sets the flag. It never answers a
// member's Load or a write so. A context that is marked already keeps its flag.
func AllowStale(ctx context.Context) (context.Context, *atomic.Bool) {
	if stale := StaleFlag(ctx); stale != nil {
		return ctx, stale
	}
	stale := new(atomic.Bool)
	return context.WithValue(ctx, staleKey{}, stale), stale
}

// StaleFlag returns the flag of AllowStale, or nil if the context is not marked.
func StaleFlag(ctx context.Context) *atomic.Bool {
	stale, _ := ctx.Value(staleKey{}).(*atomic.Bool)
	return stale
}

// IsStale reports whether a server that is cut off has answered any read with this context.
func IsStale(ctx context.Context) bool {
	stale := StaleFlag(ctx)
	return stale != nil && stale.Load()
}
