package memstore

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

var errDisconnected = errors.New("disconnected from the in-memory store")

// Client is one connection to a Server. The server's lock guards its fields.
type Client struct {
	server  *Server
	link    uint64
	session uint64
	// down is what calls fail with, or nil.
	down error
}

// Connect opens a session.
func (s *Server) Connect() *Client { return &Client{server: s, link: 1, session: 1} }

func (c *Client) owner() owner { return owner{c, c.session} }

// Name implements store.Store.
func (*Client) Name() string { return "memory" }

// Now implements store.Clocked.
func (c *Client) Now() time.Duration { return c.server.now() }

// Group implements store.Store.
func (c *Client) Group(name string, options store.GroupOptions) store.Group {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	h := &handle{Server: c.server, client: c, name: name, watcher: store.Watcher{Notify: options.Notify}}
	c.server.handles = append(c.server.handles, h)
	return h
}

// Groups implements store.Store.
func (c *Client) Groups(context.Context) ([]string, error) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if c.down != nil {
		return nil, c.down
	}
	return slices.Sorted(maps.Keys(c.server.groups)), nil
}

// Examine implements store.Store.
func (c *Client) Examine(ctx context.Context, _ time.Duration) (diagnosis store.Diagnosis) {
	diagnosis.TimeWrites(ctx, func() error {
		_, err := c.Groups(ctx)
		return err
	})
	return diagnosis
}

// Close implements store.Store.
func (c *Client) Close() error {
	c.ExpireSession()
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.down = store.ErrClosed
	c.tellHandles()
	return nil
}

// Disconnect makes calls fail and drops notices. The session lives on.
func (c *Client) Disconnect() {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if c.down == nil {
		c.down = errDisconnected
	}
}

// ExpireSession ends the session and disconnects.
func (c *Client) ExpireSession() {
	c.Disconnect()
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.server.endSession(c.owner())
	c.session++
}

// Reconnect makes a new connection, if there is none.
func (c *Client) Reconnect() {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if !errors.Is(c.down, errDisconnected) {
		return
	}
	c.down = nil
	c.link++
	c.removeAbandoned()
	c.tellHandles()
}

// removeAbandoned removes the seats of the client's closed handles.
func (c *Client) removeAbandoned() {
	for _, group := range slices.Sorted(maps.Keys(c.server.groups)) {
		c.server.removeSeats(group, func(s seat) bool { return s.owner.client == c && s.taker.closed })
	}
}

func (c *Client) tellHandles() {
	for _, h := range c.server.handles {
		if h.client == c {
			h.watcher.Tell(format.Reconnected)
		}
	}
}
