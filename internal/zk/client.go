// Package zk is baton's ZooKeeper client, for servers from 3.5 on. It is made for what an election needs:
//
//   - A call belongs to one connection, a Conn. It is never sent on a later one,
//     so neither a new session nor a restored server gets an old write.
//   - A session that has been out of reach for its timeout is given up, because a
//     wiped server refuses it without saying that it has expired.
//   - A silent server is left in a fraction of the caller's deadline.
//   - Names are resolved on every round, and one that fails does not matter.
//   - One-time watches are restored before any call, so a reconnect loses no event.
package zk

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/zk/sasl"
)

const (
	// A shorter session would only end terms that the lease could have kept.
	minSessionTimeout = 4 * time.Second
	// observerLease paces a client that no member uses.
	observerLease = 10 * time.Second
)

// Config describes a client.
type Config struct {
	Target
	Logger *slog.Logger
	// TLS is nil for plain TCP.
	TLS *tls.Config
	// SASL, if it names a mechanism, takes the place of the digest scheme.
	SASL storeurl.SASL
	// ACL, if set, is that of new nodes. Otherwise they admit the client's own credentials.
	ACL []ACL
	// FollowConfig replaces the servers with those of the ensemble's own configuration.
	FollowConfig bool
	// ReadOnly lets Reader use a server that has no quorum.
	ReadOnly bool
	// SessionTimeout, if set, is what to ask for. Otherwise that follows from the leases served.
	SessionTimeout time.Duration
	// Lookup resolves host names. The default is the system's resolver.
	Lookup func(ctx context.Context, host string) ([]string, error)
}

// Client keeps one session alive at a time, from its first use until Close.
type Client struct {
	config         Config
	servers        *rotation
	running        sync.WaitGroup
	warnedOfConfig atomic.Bool
	// mechanism is nil without SASL.
	mechanism  sasl.Mechanism
	warnOfHost sync.Once

	mu       sync.Mutex
	closed   bool
	session  *session
	sessions uint64
	conns    uint64
	// conn is the last connection that opened.
	conn     *Conn
	fallback fallback
	// changed is closed when those who wait for a connection have something to look at.
	changed chan struct{}
	// failure is why the last attempt to connect failed, and failedRound the round of the first.
	failure     error
	failedRound uint64
	// hangUp is the last failure at a server that is up, in the round hangUpRound. It says more than that of one that is down.
	hangUp      error
	hangUpRound uint64
	// denial is a server's refusal of a client that has never connected. It is final once all have been tried.
	denial            error
	denialFinal       bool
	shortest, longest time.Duration
	// warnedOf is the longest lease known to exceed the granted session timeout.
	warnedOf  time.Duration
	listeners map[*Watcher]bool
}

// New returns a client that connects when it is first used.
func New(config Config) *Client {
	if config.Lookup == nil {
		config.Lookup = net.DefaultResolver.LookupHost
	}
	c := &Client{
		config: config, servers: newRotation(config),
		changed: make(chan struct{}), listeners: make(map[*Watcher]bool),
	}
	c.mechanism = sasl.New(config.sasl(c.Servers))
	return c
}

// Serve tells the client of a lease that depends on it. Sessions are asked to
// last for the longest one, and reconnects are paced for the shortest.
func (c *Client) Serve(lease time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A session that only observers have used holds nothing, and can make way.
	if c.longest == 0 && c.session != nil && c.session.asked < lease {
		c.session.end()
		c.session, c.conn = nil, nil
	}
	c.longest = max(c.longest, lease)
	if c.shortest == 0 || lease < c.shortest {
		c.shortest = lease
	}
	c.warnOfShortSession()
}

func (c *Client) warnOfShortSession() {
	if c.conn == nil || c.conn.Timeout >= c.longest || c.warnedOf >= c.longest {
		return
	}
	c.warnedOf = c.longest
	fix := "raise the server's maxSessionTimeout"
	if c.conn.Timeout >= c.conn.session.asked {
		fix = "run the member with the longest lease first, or give it its own client"
	}
	c.config.Logger.Warn("ZooKeeper's session is shorter than the lease, so a shorter outage can end a term; "+fix,
		"session", c.conn.Timeout, "lease", c.longest)
}

func (c *Client) shortestLease() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shortest == 0 {
		return cmp.Or(c.config.SessionTimeout, observerLease)
	}
	return c.shortest
}

// renewalInterval is zero for a client that no member uses.
func (c *Client) renewalInterval() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.shortest / 4
}

// Conn waits for a live connection to a server that has a quorum. Until there has been one, it
// fails with ErrDenied if the servers refuse the client. Later, that is an outage like any other.
func (c *Client) Conn(ctx context.Context) (*Conn, error) { return c.await(ctx, false) }

func (c *Client) await(ctx context.Context, staleWillDo bool) (*Conn, error) {
	for {
		conn, changed, err := c.current(staleWillDo)
		if conn != nil || err != nil {
			return conn, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, c.unreachable(ctx)
		}
	}
}

func (c *Client) current(staleWillDo bool) (*Conn, <-chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch stale := c.fallback.conn; {
	case c.closed:
		return nil, nil, ErrClosed
	case c.session == nil:
		c.startSession()
	case c.conn != nil && c.conn.Alive():
		return c.conn, nil, nil
	case staleWillDo && stale != nil && stale.Alive():
		return stale, nil, nil
	case c.denialFinal:
		return nil, nil, fmt.Errorf("connect to %w", c.denial)
	}
	return nil, c.changed, nil
}

// wake needs c.mu.
func (c *Client) wake() {
	close(c.changed)
	c.changed = make(chan struct{})
}

func (c *Client) unreachable(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.failure == nil:
		return fmt.Errorf("no ZooKeeper server has answered: %w", ctx.Err())
	case errors.Is(c.failure, ErrDenied):
		return fmt.Errorf("connect to %w", c.failure)
	case c.hangUp != nil && c.servers.rounds.Load() <= c.hangUpRound+1:
		return fmt.Errorf("cannot reach ZooKeeper: %w", c.hangUp)
	}
	return fmt.Errorf("cannot reach ZooKeeper: %w", c.failure)
}

// noteFailure takes in the end of a connection that was open, or of an attempt at one.
func (c *Client) noteFailure(err error, wasOpen bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.failure == nil {
		c.failedRound = c.servers.rounds.Load()
	}
	if c.failure = err; c.conns == 0 && errors.Is(err, ErrDenied) {
		c.denial = err
	}
	if !wasOpen && errors.Is(err, errHungUp) {
		c.hangUp, c.hangUpRound = err, c.servers.rounds.Load()
	}
	// Another server may be set up differently, and take the client.
	if c.denial != nil && c.servers.roundOver() {
		c.denialFinal = true
		c.wake()
	}
	if !wasOpen && c.session != nil {
		c.startFallback()
	}
}

// startSession needs c.mu.
func (c *Client) startSession() {
	c.sessions++
	c.session = newSession(c, c.servers, c.sessions, cmp.Or(c.config.SessionTimeout, max(c.longest, minSessionTimeout)))
	c.running.Go(c.session.run)
}

// replace starts the session that follows one that has ended.
func (c *Client) replace(ended *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session == ended && !c.closed {
		if ended.lastOpen != nil {
			c.config.Logger.Warn("the ZooKeeper session has expired; opening a new one", "store", c.config.String())
		}
		// The ensemble may have been built anew where it first was.
		c.servers.set(slices.Concat(c.servers.list(), c.config.Servers))
		c.startSession()
	}
}

// publish hands a connection to callers.
func (c *Client) publish(conn *Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || conn.session != c.session && conn.session != c.fallback.session {
		return
	}
	c.conns++
	if conn.Number = c.conns; conn.ReadOnly {
		c.fallback.conn = conn
	} else {
		// One server that is down is no outage, so a whole round must have failed.
		conn.afterOutage = c.failure != nil && c.servers.rounds.Load() > c.failedRound+1
		c.conn, c.failure, c.hangUp = conn, nil, nil
		c.stopFallback()
		c.warnOfShortSession()
	}
	c.denial, c.denialFinal = nil, false
	c.wake()
	c.config.Logger.Debug("connected to ZooKeeper", "server", conn.Server, "session_timeout", conn.Timeout, "read_only", conn.ReadOnly)
	c.notifyListeners()
}

func (c *Client) notifyListeners() {
	for listener := range c.listeners {
		listener.Fire()
	}
}

// Servers returns the servers that the client goes round now.
func (c *Client) Servers() []string { return c.servers.list() }

// OnConnect fires w for each new connection, and at Close.
func (c *Client) OnConnect(w *Watcher) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners[w] = true
}

// Forget stops firing the watchers, and removes the watches that no other needs.
func (c *Client) Forget(watchers ...*Watcher) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range watchers {
		delete(c.listeners, w)
	}
	for _, s := range []*session{c.session, c.fallback.session} {
		if s != nil {
			s.watches.forget(watchers)
		}
	}
}

// Close ends the session. If a server is in reach, its ephemeral nodes go at once.
func (c *Client) Close() {
	c.mu.Lock()
	if !c.closed {
		c.closed = true
		c.wake()
		c.stopFallback()
		c.notifyListeners()
		if c.session != nil {
			c.session.end()
		}
	}
	c.mu.Unlock()
	c.running.Wait()
	if c.mechanism != nil {
		c.mechanism.Close()
	}
}
