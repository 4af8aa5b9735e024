package zk

import "context"

// fallback is a second session, which a client with Config.ReadOnly has while its own is out of reach.
// Keeping the two apart is what keeps a server without a quorum from all that needs one.
// The client's own session goes on dialling, so it is back as soon as there is a quorum.
type fallback struct {
	session *session
	conn    *Conn
}

// Reader is Conn for a caller that can do with stale data. With Config.ReadOnly, and while there is no
// connection to the quorum, it may return one that is ReadOnly. That one dies when the quorum is back.
func (c *Client) Reader(ctx context.Context) (*Conn, error) { return c.await(ctx, true) }

// startFallback needs c.mu.
func (c *Client) startFallback() {
	if !c.config.ReadOnly || c.fallback.session != nil || c.closed {
		return
	}
	config := c.config
	config.Servers = c.servers.list()
	s := newSession(c, newRotation(config), 0, c.session.asked)
	s.readOnly, c.fallback.session = true, s
	c.running.Go(s.run)
}

// stopFallback needs c.mu.
func (c *Client) stopFallback() {
	if c.fallback.session != nil {
		c.fallback.session.end()
		c.fallback = fallback{}
	}
}
