//go:build linux && cluster

package etcd

import (
	"context"
	"errors"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// quick makes a server that is alone elect itself sooner.
var quick = []string{"--heartbeat-interval=10", "--election-timeout=100"}

func open(t *testing.T, url string) *group.Client {
	t.Helper()
	return openWith(t, storeurl.Settings{URL: url})
}

func openWith(t *testing.T, settings storeurl.Settings) *group.Client {
	t.Helper()
	s, err := group.OpenWith(settings, slog.New(slog.DiscardHandler))
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s
}

// admin is another program's client.
func admin(t *testing.T, server *testenv.Etcd) *clientv3.Client {
	t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{server.Address}})
	testenv.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// put writes a key several times, and returns the last revision.
func put(t *testing.T, client *clientv3.Client, times int, key, value string) (revision int64) {
	t.Helper()
	for range times {
		reply, err := client.Put(t.Context(), key, value)
		testenv.Must(t, err)
		revision = reply.Header.Revision
	}
	return revision
}

// handle is a member's.
type handle struct {
	*group.Handle
	t *testing.T
}

func join(t *testing.T, client *group.Client) handle {
	return handle{client.Group("g", group.Options{Lease: time.Minute}), t}
}

func (h handle) read() (snapshot format.Snapshot) {
	h.t.Helper()
	testenv.Wait(h.t, "a read", func() bool {
		var err error
		if snapshot, err = h.Read(testenv.Context(h.t), false); store.Permanent(err) {
			h.t.Fatal(err)
		}
		return err == nil
	})
	return snapshot
}

func (h handle) swap(from format.Snapshot, token int64) error {
	_, err := h.Swap(testenv.Context(h.t), format.Swap{From: from, To: format.Record{State: format.Held, Process: "p", Token: token, Lease: 1000}})
	return err
}

func (h handle) write(token int64) {
	h.t.Helper()
	testenv.Must(h.t, h.swap(h.read(), token))
}

func assertRefused(t *testing.T, s *group.Client, want string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	_, err := join(t, s).Read(ctx, false)
	for _, err := range []error{err, s.Examine(ctx, time.Second).Failure} {
		if !errors.Is(err, store.ErrRefused) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s: got %v, want a refusal with %q", s.Name(), err, want)
		}
	}
}

// proxy passes on each request by itself, as a service mesh does. So its clients' connections outlast the server.
type proxy struct {
	address string
	target  atomic.Value
	// skew is added to the dates of the replies.
	skew atomic.Int64
}

func newProxy(t *testing.T, target string) *proxy {
	p := new(proxy)
	p.target.Store(target)
	var plain, both http.Protocols
	plain.SetUnencryptedHTTP2(true)
	both.SetUnencryptedHTTP2(true)
	both.SetHTTP1(true)
	forward := func(transport *http.Transport) *httputil.ReverseProxy {
		t.Cleanup(transport.CloseIdleConnections)
		return &httputil.ReverseProxy{
			Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
			Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", p.target.Load().(string) },
			ModifyResponse: func(r *http.Response) error {
				r.Header.Set("Date", time.Now().Add(time.Duration(p.skew.Load())).UTC().Format(http.TimeFormat))
				return nil
			},
		}
	}
	byVersion := map[int]http.Handler{1: forward(new(http.Transport)), 2: forward(&http.Transport{Protocols: &plain})}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { byVersion[r.ProtoMajor].ServeHTTP(w, r) }))
	server.Config.Protocols = &both
	server.Start()
	t.Cleanup(server.Close)
	p.address = server.Listener.Addr().String()
	return p
}
