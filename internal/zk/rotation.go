package zk

import (
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/store/storeurl"
)

// rotation goes round the servers, and round every address of each name.
type rotation struct {
	lookup func(ctx context.Context, host string) ([]string, error)
	tls    *tls.Config

	mu      sync.Mutex
	servers []string
	// waiting is what is left of this round.
	waiting    []endpoint
	roundBegan time.Time
	rounds     atomic.Uint64
	// known keeps each name's last addresses, for when the resolver is down too.
	known map[string][]string
}

// endpoint is a server as named, and one of its addresses once it is resolved.
type endpoint struct{ server, address string }

func newRotation(config Config) *rotation {
	return &rotation{lookup: config.Lookup, tls: config.TLS, servers: shuffled(config.Servers), known: make(map[string][]string)}
}

func (r *rotation) list() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(slices.Values(r.servers))
}

// set replaces the servers, and reports whether that changed them.
func (r *rotation) set(servers []string) bool {
	servers = slices.Compact(slices.Sorted(slices.Values(servers)))
	if slices.Equal(servers, r.list()) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.servers, r.waiting = shuffled(servers), nil
	return true
}

// roundOver reports whether every address of this round has been tried.
func (r *rotation) roundOver() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.waiting) == 0
}

// shuffled spreads clients over the servers.
func shuffled(items []string) []string {
	items = slices.Clone(items)
	rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

// dialNext tries one address. Rounds begin at least pause apart.
func (r *rotation) dialNext(ctx context.Context, timeout, pause time.Duration) (net.Conn, string, error) {
	next, wait := r.pop(pause)
	select {
	case <-time.After(wait):
	case <-ctx.Done():
		return nil, "", ctx.Err()
	}
	if next.address == "" {
		var err error
		if next, err = r.resolve(ctx, next.server, timeout); err != nil {
			return nil, "", err
		}
	}
	conn, err := r.dial(ctx, next, timeout)
	return conn, next.server, err
}

func (r *rotation) dial(ctx context.Context, to endpoint, timeout time.Duration) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", to.address)
	if err != nil || r.tls == nil {
		return conn, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*timeout)
	defer cancel()
	secure := tls.Client(conn, storeurl.TLSFor(r.tls, to.server))
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("TLS with %s failed: %w; check that this is the secureClientPort, and the CA and server name", to.server, err)
	}
	return abruptTLS{secure}, nil
}

// abruptTLS closes without the goodbye that a silent server would hold up.
type abruptTLS struct{ *tls.Conn }

func (c abruptTLS) Close() error { return c.NetConn().Close() }

func (r *rotation) pop(pause time.Duration) (next endpoint, wait time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) == 0 {
		for _, server := range r.servers {
			r.waiting = append(r.waiting, endpoint{server: server})
		}
		wait = max(pause-time.Since(r.roundBegan), 0)
		r.roundBegan = time.Now().Add(wait)
		r.rounds.Add(1)
	}
	next, r.waiting = r.waiting[0], r.waiting[1:]
	return next, wait
}

// resolve returns one of a server's addresses, and puts the others next in turn.
func (r *rotation) resolve(ctx context.Context, server string, timeout time.Duration) (endpoint, error) {
	endpoints, err := r.endpoints(ctx, server, timeout)
	if len(endpoints) == 0 {
		return endpoint{}, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = slices.Concat(endpoints[1:], r.waiting)
	return endpoints[0], nil
}

// endpoints returns a server's addresses, in random order.
func (r *rotation) endpoints(ctx context.Context, server string, timeout time.Duration) ([]endpoint, error) {
	host, port, err := net.SplitHostPort(server)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	addresses, err := r.lookup(ctx, host)

	r.mu.Lock()
	defer r.mu.Unlock()
	if len(addresses) > 0 {
		r.known[host] = addresses
	} else if len(r.known[host]) == 0 {
		return nil, err
	}
	var endpoints []endpoint
	for _, address := range shuffled(r.known[host]) {
		endpoints = append(endpoints, endpoint{server, net.JoinHostPort(address, port)})
	}
	return endpoints, nil
}
