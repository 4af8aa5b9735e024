// Package group gives a store's bytes their meaning, once for all stores: a group's
// record, members, history and values.
package group

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/support/retry"
)

// Client is a connection to a store, shared by any number of groups. It is safe for concurrent use.
type Client struct{ store.Store }

// New returns a client, which takes over the closing of s.
func New(s store.Store) *Client { return &Client{s} }

// Open checks a URL and returns a client of its store. It does not connect.
func Open(url string, options storeurl.Options) (*Client, error) {
	s, err := store.Open(url, options)
	if err != nil {
		return nil, err
	}
	return New(s), nil
}

// OpenWith is Open for settings that name files.
func OpenWith(settings storeurl.Settings, logger *slog.Logger) (*Client, error) {
	options, err := settings.Options(logger)
	if err != nil {
		return nil, err
	}
	return Open(settings.URL, options)
}

// Driver returns the store itself, for what only one kind of store can do.
func (c *Client) Driver() store.Store { return c.Store }

// VirtualClock returns the clock of a store that brings its own, or nil.
func (c *Client) VirtualClock() func() time.Duration {
	if clocked, ok := c.Store.(store.Clocked); ok {
		return clocked.Now
	}
	return nil
}

// OneHost reports whether all members share a host, and so its name.
func (c *Client) OneHost() bool {
	_, ok := c.Store.(store.OneHost)
	return ok
}

// Servers returns where the store is now, if it can move from where it was opened.
func (c *Client) Servers() []string {
	if moving, ok := c.Store.(store.Moving); ok {
		return moving.Servers()
	}
	return nil
}

// Options say how a handle will be used. The zero value suits an observer.
type Options struct {
	// Lease is the member's lease. A store scales its timeouts to it.
	Lease time.Duration
	// Notify is told of changes that calls asked to watch, once per call, and
	// of every new connection, and of Close. It must not block or call the store.
	Notify func(format.Change)
	// Order, if set, sorts the candidates. Ties go by priority, then arrival.
	Order func(a, b format.Member) int
}

// Handle is one user's access to a group.
type Handle struct{ store.Group }

// Group returns a handle, which the caller closes. It does no I/O.
func (c *Client) Group(name string, options Options) *Handle {
	h := &Handle{c.Store.Group(name, store.GroupOptions{Lease: options.Lease, Notify: options.Notify})}
	if options.Order != nil {
		h.Group = &ordered{Group: h.Group, order: options.Order}
	}
	return h
}

// InspectRecord is Inspect without the members, so its cost does not grow with their number.
func (h *Handle) InspectRecord(ctx context.Context) (format.Inspection, error) { return h.Inspect(ctx) }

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
