//go:build linux && cluster

package kubernetes

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const billing = "billing"

// site is a namespace of a real API server.
type site struct {
	*testenv.Kubernetes
	t              *testing.T
	ctx            context.Context
	namespace, url string
}

func newSite(t *testing.T, server *testenv.Kubernetes) *site {
	t.Helper()
	place := server.Place()
	return &site{server, t, testenv.Context(t), place.Name, place.URL()}
}

func sharedSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return newSite(t, testenv.SharedKubernetes(t))
}

func (s *site) leases(name string) string {
	return "/apis/coordination.k8s.io/v1/namespaces/" + s.namespace + "/leases/" + name
}

func (s *site) lease() (lease *object) {
	s.t.Helper()
	s.Must("GET", s.leases(billing), nil, &lease)
	return lease
}

func (s *site) count(path string) int {
	s.t.Helper()
	var list struct{ Items []object }
	s.Must("GET", path, nil, &list)
	return len(list.Items)
}

func (s *site) configMaps() int { return s.count("/api/v1/namespaces/" + s.namespace + "/configmaps") }

// client is one process's handle on a group.
type client struct {
	*group.Handle
	s       *site
	driver  *driver
	changes atomic.Uint32
}

func (s *site) client() *client { return s.clientAt(s.url, billing) }

func (s *site) clientAt(address, name string) *client {
	s.t.Helper()
	connection, err := group.Open(address, storeurl.Options{})
	testenv.Must(s.t, err)
	c := &client{s: s, driver: connection.Driver().(*driver)}
	c.Handle = connection.Group(name, group.Options{Lease: time.Second, Notify: func(change format.Change) { c.changes.Or(uint32(change)) }})
	s.t.Cleanup(func() { _ = connection.Close() })
	return c
}

func (c *client) read() format.Snapshot {
	c.s.t.Helper()
	snapshot, err := c.Read(c.s.ctx, false)
	testenv.Must(c.s.t, err)
	return snapshot
}

// readOnceBack reads after an outage.
func (c *client) readOnceBack() (snapshot format.Snapshot) {
	c.s.t.Helper()
	testenv.Wait(c.s.t, "a read", func() bool {
		var err error
		snapshot, err = c.Read(c.s.ctx, false)
		return err == nil
	})
	return snapshot
}

func (c *client) swap(from format.Snapshot, to format.Record) error {
	_, err := c.Swap(c.s.ctx, format.Swap{From: from, To: to})
	return err
}

func (c *client) write(to format.Record) {
	c.s.t.Helper()
	testenv.Must(c.s.t, c.swap(c.read(), to))
}

func (c *client) put(process string, token int64, values ...format.Value) error {
	return c.Put(c.s.ctx, format.StateSpace, format.Fence{Process: process, Token: token}, values)
}

func (c *client) values(keys ...string) map[string][]byte {
	c.s.t.Helper()
	values, err := c.Get(c.s.ctx, format.StateSpace, keys)
	testenv.Must(c.s.t, err)
	return values
}

func (c *client) awaitChange(want format.Change) {
	c.s.t.Helper()
	testenv.Wait(c.s.t, "a notification", func() bool { return format.Change(c.changes.And(^uint32(want)))&want != 0 })
}

func held(process string, token int64) format.Record {
	return format.Record{State: format.Held, ID: process, Process: process, Token: token, Lease: 1500}
}

func value(key, data string) format.Value { return format.Value{Key: key, Data: []byte(data)} }

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func fails(t *testing.T, err, want error, texts ...string) {
	t.Helper()
	if err == nil || want != nil && !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("the error %q lacks %q", err, text)
		}
	}
}

// proxied returns the URL of the site behind a handler, which may pass a request on to the server.
func (s *site) proxied(handle func(w http.ResponseWriter, r *http.Request, server http.Handler)) string {
	s.t.Helper()
	authorities := x509.NewCertPool()
	authority, err := os.ReadFile(s.CA)
	testenv.Must(s.t, err)
	authorities.AppendCertsFromPEM(authority)
	server := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: s.Address})
			r.Out.Header.Set("Authorization", "Bearer "+s.MemberToken)
		},
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authorities}}, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
	}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, server) }))
	s.t.Cleanup(front.Close)
	return s.withKubeconfig(fmt.Sprintf("server: %q", front.URL), "")
}

// withKubeconfig returns a URL that leaves the namespace to a new kubeconfig.
func (s *site) withKubeconfig(cluster, user string) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), "kubeconfig")
	testenv.Must(s.t, os.WriteFile(path, fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: c,
contexts: [{name: c, context: {cluster: c, user: u, namespace: %s}}],
clusters: [{name: c, cluster: {%s}}], users: [{name: u, user: {%s}}]}`, s.namespace, cluster, user), 0o600))
	return "kubernetes://?kubeconfig=" + url.QueryEscape(path)
}

func (s *site) asUser(user string) string {
	return s.withKubeconfig(fmt.Sprintf("server: %q, certificate-authority: %q", "https://"+s.Address, s.CA), user)
}

func (s *site) open() store.Driver {
	s.t.Helper()
	d, err := store.Open(s.url, storeurl.Options{})
	testenv.Must(s.t, err)
	return d
}
