package kubeclient

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"k8s.io/client-go/util/connrotation"
)

const (
	// A connection that has been quiet for pingAfter gets a ping, and as long again to answer.
	// That tells a dead connection from a slow server in time for a renewal at the default lease.
	pingAfter   = 2 * time.Second
	dialTimeout = 5 * time.Second
)

// pool is a client's connections.
type pool struct {
	tls   *tls.Config
	proxy func(*http.Request) (*url.URL, error)

	mu        sync.Mutex
	transport *http.Transport
	dialer    *connrotation.Dialer
}

func (p *pool) RoundTrip(r *http.Request) (*http.Response, error) {
	p.mu.Lock()
	if p.transport == nil {
		p.dialer = connrotation.NewDialer((&net.Dialer{Timeout: dialTimeout}).DialContext)
		p.transport = &http.Transport{
			Proxy: p.proxy, DialContext: p.dialer.DialContext, TLSClientConfig: p.tls.Clone(), TLSHandshakeTimeout: dialTimeout,
			ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: pingAfter, PingTimeout: pingAfter},
			MaxIdleConnsPerHost: 16, DisableCompression: true,
		}
	}
	transport := p.transport
	p.mu.Unlock()
	return transport.RoundTrip(r)
}

// close drops the transport too, which might hand out a connection before it has noticed that it is closed.
func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.transport != nil {
		p.dialer.CloseAll()
		p.transport.CloseIdleConnections()
		p.transport = nil
	}
}
