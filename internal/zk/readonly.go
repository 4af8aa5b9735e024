package zk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/internal/zk/proto"
)

// surveyTimeout is for each step of asking a server. Any number of silent ones then fit in a command's 4 s.
const surveyTimeout = time.Second

// fallback is a second session, which a client with Config.ReadOnly has while its own is out of reach.
// Keeping the two apart is what keeps a server without a quorum from all that needs one.
// The client's own session goes on dialling, so it is back as soon as there is a quorum.
type fallback struct {
	session *session
	conn    *Conn
	// hindrance is why the last attempt gave no connection, if a server has told.
	hindrance error
}

// Reader is Conn for a caller that can do with stale data. With Config.ReadOnly, and while there is no
// connection to the quorum, it may return one that is ReadOnly. That one dies when the quorum is back.
// Its data may be older than what earlier connections have shown, as its Zxid tells.
func (c *Client) Reader(ctx context.Context) (*Conn, error) {
	conn, err := c.await(ctx, true)
	if err == nil {
		return conn, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fallback.hindrance != nil && !errors.Is(err, ErrDenied) {
		// Only the text, since a hindrance must not make an outage look permanent.
		err = errors.New("cannot read without a quorum: " + c.fallback.hindrance.Error())
	}
	return nil, err
}

// startFallback needs c.mu.
func (c *Client) startFallback() {
	if !c.config.ReadOnly || c.fallback.session != nil || c.closed {
		return
	}
	s := newSession(c, c.servers, 0, c.session.asked)
	s.readOnly, c.fallback.session = true, s
	c.running.Go(func() { c.runFallback(s) })
}

// stopFallback needs c.mu.
func (c *Client) stopFallback() {
	if c.fallback.session != nil {
		c.fallback.session.end()
		c.fallback = fallback{}
	}
}

func (c *Client) runFallback(s *session) {
	// If only one server is down, the client's own session finds another within the first pause.
	backoff := retry.Backoff{First: 100 * time.Millisecond, Max: time.Second}
	for retry.Sleep(s.ctx, backoff.Next()) {
		found := s.servers.survey(s.ctx)
		hindrance := found.hindrance
		if found.readOnly {
			if raw, err := s.servers.dial(s.ctx, found.endpoint, surveyTimeout); err == nil {
				if err = s.serve(newConn(s, raw, found.server), surveyTimeout); errors.Is(err, ErrDenied) {
					hindrance = fmt.Errorf("%s: %w", found.server, err)
				}
			}
		}
		c.mu.Lock()
		if c.fallback.session == s {
			c.fallback.hindrance = hindrance
		}
		c.mu.Unlock()
	}
}

// finding is what one address offers a read-only session.
type finding struct {
	endpoint
	quorum, readOnly bool
	hindrance        error
}

// survey asks all addresses at once, and returns the most telling answer. It waits for them all,
// because no stale data may be shown while a server with a quorum is in reach.
func (r *rotation) survey(ctx context.Context) (best finding) {
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, server := range r.list() {
		asking.Go(func() {
			endpoints, _ := r.endpoints(ctx, server, surveyTimeout) // The client's own session reports a bad name.
			for _, to := range endpoints {
				asking.Go(func() {
					found := r.ask(ctx, to)
					mu.Lock()
					defer mu.Unlock()
					if found.quorum || !best.quorum && !best.readOnly && (found.readOnly || found.hindrance != nil) {
						best = found
					}
				})
			}
		})
	}
	asking.Wait()
	return best
}

// ask opens and closes a session. Meanwhile it sends srvr, because a server that gives no session does not say why.
func (r *rotation) ask(ctx context.Context, to endpoint) finding {
	var srvr []byte
	var asking sync.WaitGroup
	asking.Go(func() {
		r.converse(ctx, to, func(conn net.Conn) {
			_, _ = io.WriteString(conn, "srvr")
			srvr, _ = io.ReadAll(io.LimitReader(conn, 4096))
		})
	})
	found := finding{endpoint: to}
	r.converse(ctx, to, func(conn net.Conn) {
		if granted, err := proto.Connect(conn, proto.Session{Timeout: minSessionTimeout, ReadOnly: true}, 0); err == nil && granted.Timeout > 0 {
			found.quorum, found.readOnly = !granted.ReadOnly, granted.ReadOnly
			// If this is lost, the session expires by itself.
			_, _ = conn.Write(proto.Request{Op: proto.OpCloseSession}.AppendFrame(nil, 1))
		}
	})
	asking.Wait()
	switch {
	case found.quorum, found.readOnly:
	case strings.Contains(string(srvr), "Mode: read-only"):
		found.hindrance = fmt.Errorf("%s is read-only, but gives no session; set localSessionsEnabled=true and localSessionsUpgradingEnabled=true in its zoo.cfg", to.server)
	case strings.Contains(string(srvr), "not currently serving"):
		found.hindrance = fmt.Errorf("%s is not serving; if that lasts, start it with -Dreadonlymode.enabled=true", to.server)
	}
	return found
}

// converse skips a server that cannot be reached.
func (r *rotation) converse(ctx context.Context, to endpoint, talk func(net.Conn)) {
	conn, err := r.dial(ctx, to, surveyTimeout)
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(surveyTimeout)) // It fails only on a closed connection.
	talk(conn)
}
