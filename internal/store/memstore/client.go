package memstore

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

var errDisconnected = errors.New("disconnected from the in-memory store")

// Client is one connection to a Server, and implements store.Driver. The server's lock guards its fields.
type Client struct {
	server     *Server
	connection uint64
	session    uint64
	// down is what calls fail with, or nil.
	down error
}

// Connect opens a session.
func (s *Server) Connect() *Client { return &Client{server: s, connection: 1, session: 1} }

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
		c.notifyReconnected()
	}
}

// Close implements store.Driver.
func (c *Client) Close() error {
	c.ExpireSession()
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.down = store.ErrClosed
	c.notifyReconnected()
	return nil
}

func (c *Client) notifyReconnected() {
	for _, group := range slices.Sorted(maps.Keys(c.server.watches)) {
		for _, w := range c.server.watches[group] {
			if w.client == c {
				w.notify(store.Notification{Change: format.Reconnected})
			}
		}
	}
}

// Watch implements store.Driver. It passes on every change.
func (c *Client) Watch(group string, notify func(store.Notification)) (stop func()) {
	s, added := c.server, &watch{c, notify}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watches[group] = append(s.watches[group], added)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.watches[group] = slices.DeleteFunc(s.watches[group], func(w *watch) bool { return w == added })
	}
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
