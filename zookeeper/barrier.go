package zookeeper

import (
	"context"
	"errors"

	"github.com/baton-ha/baton/internal/zk"
)

// Barrier holds up its waiters for as long as its node exists, as Curator's
// DistributedBarrier does. The node is persistent.
type Barrier struct {
	client *Client
	path   string
}

// Barrier returns the barrier at a path.
func (c *Client) Barrier(path string) *Barrier { return &Barrier{c, path} }

// Set puts the barrier up. It does nothing if the barrier is up already.
func (b *Barrier) Set(ctx context.Context) error {
	_, err := b.client.Create(ctx, b.path, nil, CreateOptions{ContainerParents: true})
	return ignore(err, ErrNodeExists)
}

// Remove takes the barrier down. It does nothing if the barrier is down already.
func (b *Barrier) Remove(ctx context.Context) error {
	return ignore(b.client.Delete(ctx, b.path, AnyVersion), ErrNoNode)
}

// Wait returns once the barrier is down, even if it has been put up again since.
func (b *Barrier) Wait(ctx context.Context) error {
	watcher, woken := zk.NewWatcher()
	var first int64
	return b.client.read(ctx, b.path, func(ctx context.Context, conn *zk.Conn) error {
		defer conn.Unwatch(b.path, watcher)
		// A server that lags may not know yet that the barrier is up.
		if err := conn.Touch(ctx); err != nil {
			return err
		}
		for {
			node, err := conn.Get(ctx, b.path, watcher)
			if errors.Is(err, ErrNoNode) || err == nil && first != 0 && node.CreatedZxid != first {
				return nil
			} else if err != nil {
				return err
			}
			first = node.CreatedZxid
			if err := woken.Await(ctx, conn, nil); err != nil {
				return err
			}
		}
	})
}
