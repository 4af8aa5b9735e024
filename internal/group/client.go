// Package group gives a store's bytes their meaning, once for all stores: a group's
// record, members, history and values. It also spares the store, by committing the swaps
// of a client's groups together, and by sharing one list among a group's members.
package group

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/support/batch"
	"github.com/baton-ha/baton/internal/support/retry"
)

const (
	maxBatch = 256
	// linger holds a busy client to a commit for each this long.
	linger = 5 * time.Millisecond
)

// Client is a connection to a store, shared by any number of groups. It is safe for concurrent use.
type Client struct {
	driver   store.Driver
	readOnly bool
	// Renewals have a queue of their own, or thousands of groups that start at once would cost the first their terms.
	renewals, otherSwaps batch.Queue[store.Swap, store.Result]
	// open is done once the client is closed.
	open  context.Context
	close context.CancelFunc

	mu       sync.Mutex
	groups   map[string]*shared
	removals map[process]*removal
}

// New returns a client, which takes over the closing of the driver.
func New(driver store.Driver) *Client {
	c := &Client{driver: driver, readOnly: driver.Info().ReadOnly, groups: make(map[string]*shared), removals: make(map[process]*removal)}
	c.renewals.Run, c.renewals.Limit, c.renewals.Linger = c.commit, maxBatch, linger
	c.otherSwaps.Run, c.otherSwaps.Limit, c.otherSwaps.Linger = c.commit, maxBatch, linger
	c.open, c.close = context.WithCancel(context.Background())
	return c
}

// Open checks a URL and returns a client of its store. It does not connect.
func Open(url string, options storeurl.Options) (*Client, error) {
	driver, err := store.Open(url, options)
	if err != nil {
		return nil, err
	}
	return New(driver), nil
}

// OpenWith is Open for settings that name files.
func OpenWith(settings storeurl.Settings, logger *slog.Logger) (*Client, error) {
	options, err := settings.Options(logger)
	if err != nil {
		return nil, err
	}
	return Open(settings.URL, options)
}

// Driver returns the store itself, for its Info, and for what only one kind of store can do.
func (c *Client) Driver() store.Driver { return c.driver }

// Name identifies the store to people. It holds no secret.
func (c *Client) Name() string { return c.driver.Info().Name }

// AllowStale is store.AllowStale, if the client was opened for that.
func (c *Client) AllowStale(ctx context.Context) context.Context {
	if c.readOnly {
		ctx, _ = store.AllowStale(ctx)
	}
	return ctx
}

// Examine checks the store's fitness for a lease, and stores nothing.
func (c *Client) Examine(ctx context.Context, lease time.Duration) store.Diagnosis {
	return c.driver.Examine(ctx, lease)
}

// Groups lists the groups, sorted by name.
func (c *Client) Groups(ctx context.Context) ([]string, error) {
	names, err := c.driver.List(ctx, store.Folder{})
	names = slices.DeleteFunc(names, func(name string) bool { return format.ValidateGroup(name) != nil })
	slices.Sort(names)
	return names, err
}

// Close ends the session, which removes its registrations, and notifies every handle.
func (c *Client) Close() error {
	c.mu.Lock()
	c.close()
	groups, removals := slices.Collect(maps.Values(c.groups)), slices.Collect(maps.Values(c.removals))
	c.mu.Unlock()
	err := c.driver.Close()
	for _, r := range removals {
		<-r.done
	}
	for _, g := range groups {
		g.notify(store.Notification{Change: format.Reconnected})
	}
	return err
}

// Retry makes a call until it is not cut short by a passing fault, or ctx is done. Its errors name the store.
func Retry[T any](ctx context.Context, c *Client, call func() (T, error)) (value T, err error) {
	err = retry.Do(ctx, retry.Backoff{First: 5 * time.Millisecond, Max: 100 * time.Millisecond}, store.Permanent, func() error {
		value, err = call()
		return err
	})
	if err != nil {
		return value, fmt.Errorf("%s: %w", c.Name(), err)
	}
	return value, nil
}
