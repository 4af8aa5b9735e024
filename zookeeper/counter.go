package zookeeper

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/internal/zk"
)

// Counter is a number that Curator's DistributedAtomicLong can share. A missing or
// empty node is zero. After [ErrOutcomeUnknown], a change was made once or not at all.
type Counter struct {
	client *Client
	path   string
}

// Counter returns the counter at a path.
func (c *Client) Counter(path string) *Counter { return &Counter{c, path} }

func (c *Counter) read(ctx context.Context) (value int64, version int32, exists bool, err error) {
	var node zk.Node
	err = c.client.read(ctx, c.path, func(ctx context.Context, conn *zk.Conn) (err error) {
		node, err = conn.Get(ctx, c.path, nil)
		return err
	})
	switch {
	case err != nil:
		return 0, 0, false, ignore(err, ErrNoNode)
	case len(node.Data) == 0:
		return 0, node.Version, true, nil
	case len(node.Data) != 8:
		return 0, 0, true, fmt.Errorf("%s holds %d bytes, but a counter has 8; check the path", c.path, len(node.Data))
	}
	return int64(binary.BigEndian.Uint64(node.Data)), node.Version, true, nil
}

// Get returns the value.
func (c *Counter) Get(ctx context.Context) (int64, error) {
	value, _, _, err := c.read(ctx)
	return value, err
}

// Add changes the value by delta, and returns the new one. It wraps round, as Java's does.
func (c *Counter) Add(ctx context.Context, delta int64) (sum int64, err error) {
	if _, err = c.update(ctx, func(value int64) (int64, bool) { sum = value + delta; return sum, true }); err != nil {
		return 0, err
	}
	return sum, nil
}

// CompareAndSet sets the value if it is the expected one, and reports whether it did.
func (c *Counter) CompareAndSet(ctx context.Context, expected, value int64) (bool, error) {
	// A read that lags could otherwise fail a comparison that holds.
	if err := c.client.Sync(ctx); err != nil {
		return false, err
	}
	return c.update(ctx, func(found int64) (int64, bool) { return value, found == expected })
}

func (c *Counter) update(ctx context.Context, change func(int64) (int64, bool)) (bool, error) {
	// A longer pause would starve this caller among eager rivals.
	backoff := retry.Backoff{First: 2 * time.Millisecond, Max: 25 * time.Millisecond}
	for ; ; retry.Sleep(ctx, backoff.Next()) {
		value, version, exists, err := c.read(ctx)
		if err != nil {
			return false, err
		}
		value, wanted := change(value)
		if !wanted {
			return false, nil
		}
		if data := binary.BigEndian.AppendUint64(nil, uint64(value)); exists {
			_, err = c.client.Set(ctx, c.path, data, version)
		} else {
			_, err = c.client.Create(ctx, c.path, data, CreateOptions{ContainerParents: true})
		}
		if !errors.Is(err, ErrBadVersion) && !errors.Is(err, ErrNodeExists) && !errors.Is(err, ErrNoNode) {
			return err == nil, err
		}
	}
}
