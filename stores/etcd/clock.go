package etcd

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/baton-ha/baton/internal/store/storeurl"
)

const (
	skewInterval = 20 * time.Second
	maxPage      = 16 << 20
)

// skew is the least by which the server's clock is known to be ahead of this host's, or behind it.
type skew struct {
	by       time.Duration
	measured time.Time
}

// now is the server's time, to within a second. etcd dates nothing, so a record's age comes from
// its writer's clock and its reader's. Were those far apart, a live term could look as if it had lapsed.
func (b *backend) now() time.Time {
	if s := b.skew.Load(); s != nil {
		return time.Now().Add(s.by)
	}
	return time.Now()
}

// measureSkew reads the only clock that etcd shows, which is the Date of its HTTP replies.
func (c *conn) measureSkew(ctx context.Context) {
	var next skew
	if last := c.skew.Load(); last != nil {
		if next = *last; time.Since(last.measured) < skewInterval {
			return
		}
	}
	ctx, cancel := context.WithTimeout(ctx, timeLeft(ctx)/3)
	defer cancel()
	sent := time.Now()
	header, _ := c.fetch(ctx, "/version")
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		// The date is rounded down.
		next.by = min(max(0, time.Until(date)), date.Add(time.Second).Sub(sent))
	}
	next.measured = sent
	c.skew.Store(&next)
}

// fetch returns one of the server's pages, or nothing: the port may serve only gRPC.
func (c *conn) fetch(ctx context.Context, path string) (http.Header, string) {
	scheme, transport := "http://", &http.Transport{DisableKeepAlives: true}
	defer transport.CloseIdleConnections()
	if c.tls != nil {
		scheme, transport.TLSClientConfig = "https://", storeurl.TLSFor(c.tls, c.address())
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+c.address()+path, nil)
	if err != nil {
		return nil, ""
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, ""
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxPage))
	return response.Header, string(body)
}
