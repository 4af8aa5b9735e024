package zk

import (
	"context"
	"fmt"
)

// A server answers a connection's requests in order. These bound what a renewal can find ahead of it.
const (
	lowPriorityBytes    = 256 << 10
	lowPriorityRequests = 32
)

type lowPriorityKey struct{}

// LowPriority marks calls on which no term depends. They take turns, so that few are ever ahead
// of another call, and however short their deadline is, it does not cost members the connection.
func LowPriority(ctx context.Context) context.Context {
	return context.WithValue(ctx, lowPriorityKey{}, true)
}

func isLowPriority(ctx context.Context) bool { return ctx.Value(lowPriorityKey{}) != nil }

// takeSlots makes a request of low priority wait for its turn, and returns how many it has taken.
func (conn *Conn) takeSlots(ctx context.Context, size int) (int64, error) {
	if !isLowPriority(ctx) {
		return 0, nil
	}
	weight := int64(min(max(size, lowPriorityBytes/lowPriorityRequests), lowPriorityBytes))
	if err := conn.slots.Acquire(ctx, weight); err != nil {
		return 0, fmt.Errorf("%s has not answered earlier requests: %w", conn.Server, err)
	}
	return weight, nil
}
