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

// takeSlot makes a request of low priority wait for its turn.
func (conn *Conn) takeSlot(ctx context.Context, size int) (release func(), err error) {
	if !isLowPriority(ctx) {
		return func() {}, nil
	}
	weight := int64(min(max(size, lowPriorityBytes/lowPriorityRequests), lowPriorityBytes))
	if err := conn.slots.Acquire(ctx, weight); err != nil {
		return nil, fmt.Errorf("%s has not answered earlier requests: %w", conn.Server, err)
	}
	return func() { conn.slots.Release(weight) }, nil
}
