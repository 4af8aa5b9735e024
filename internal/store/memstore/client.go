package memstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

var errDisconnected = errors.New("disconnected from the in-memory store")

// Client is one connection to a Server, and implements store.Driver. The server's lock guards its fields.
type Client struct {
	server     *Server
	watches    store.Watches
	connection uint64
	session    uint64
	// down is what calls fail with, or nil.
	down error
}

// Connect opens a session.
func (s *Server) Connect() *Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &Client{server: s, connection: 1, session: 1}
	s.clients = append(s.clients, c)
	return c
}

func (c *Client) owner() owner { return owner{c, c.session} }

// Disconnect makes calls fail and drops notifications. The session lives on.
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
	if errors.Is(c.down, errDisconnected) {
		c.down = nil
		c.connection++
		c.watches.NotifyAll(store.Notification{Change: format.Reconnected})
	}
}

// Close implements store.Driver.
func (c *Client) Close() error {
	c.ExpireSession()
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.down = store.ErrClosed
	c.server.clients = slices.DeleteFunc(c.server.clients, func(other *Client) bool { return other == c })
	c.watches.NotifyAll(store.Notification{Change: format.Reconnected})
	return nil
}

// Watch implements store.Driver. It passes on every change.
func (c *Client) Watch(group string, notify func(store.Notification)) (stop func()) {
	return c.watches.Add(group, notify)
}

// Info implements store.Driver.
func (c *Client) Info() store.Info { return store.Info{Name: "memory", Now: c.server.now} }

// Examine implements store.Driver.
func (c *Client) Examine(ctx context.Context, _ time.Duration) (diagnosis store.Diagnosis) {
	diagnosis.TimeWrites(ctx, func() error { return c.call(ctx, "", func(*groupData) error { return nil }) })
	return diagnosis
}

// call runs a request as a server would: alone, and only for a connected client. The data of a
// group that has none is not kept.
func (c *Client) call(ctx context.Context, group string, request func(*groupData) error) error {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	if err := cmp.Or(c.down, ctx.Err()); err != nil {
		return err
	}
	if data := c.server.groups[group]; data != nil {
		return request(data)
	}
	return request(new(groupData))
}
