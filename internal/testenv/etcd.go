//go:build linux

package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Etcd is one member of an etcd cluster, which may be the only one.
type Etcd struct {
	// Address takes clients, without TLS or a password.
	Address string
	// Process is that of the last start.
	Process *Process

	t      testing.TB
	folder string
	// identity has the flags that a restore needs too.
	identity, flags []string
	peerURL         string
}

// StartEtcd starts an empty cluster of one member for one test. The flags override its own.
func StartEtcd(t testing.TB, flags ...string) *Etcd {
	t.Helper()
	peer := "http://" + FreeAddress(t)
	e := newEtcd(t, "default", peer, peer, "default="+peer, flags)
	e.Start()
	return e
}

// SharedEtcd returns a server that the tests of a package share.
func SharedEtcd(t testing.TB) *Etcd {
	t.Helper()
	server := *share(t, "etcd", func(t testing.TB) *Etcd { return StartEtcd(t) })
	server.t = t
	return &server
}

func newEtcd(t testing.TB, name, listenPeer, peerURL, cluster string, flags []string) *Etcd {
	NeedServer(t)
	e := &Etcd{Address: FreeAddress(t), t: t, folder: filepath.Join(t.TempDir(), "data"), peerURL: peerURL}
	e.identity = []string{"--name", name, "--data-dir", e.folder, "--initial-advertise-peer-urls", peerURL, "--initial-cluster", cluster}
	e.flags = append([]string{
		"--listen-peer-urls", listenPeer, "--listen-client-urls", "http://" + e.Address, "--advertise-client-urls", "http://" + e.Address,
	}, flags...)
	return e
}

// Twin returns a server of the same identity on other ports, which has not been started.
func (e *Etcd) Twin() *Etcd {
	e.t.Helper()
	return newEtcd(e.t, "default", "http://"+FreeAddress(e.t), e.peerURL, "default="+e.peerURL, nil)
}

// Start starts a member that has been killed, and waits until it serves. The flags add to those that it had.
func (e *Etcd) Start(flags ...string) {
	e.t.Helper()
	e.launch(flags...)
	e.await()
}

func (e *Etcd) launch(flags ...string) {
	e.Process = Start(e.t, exec.Command("etcd", slices.Concat(e.identity, e.flags, flags)...))
}

func (e *Etcd) await() {
	e.t.Helper()
	Wait(e.t, "etcd", func() bool {
		if e.Process.Exited() {
			e.t.Fatalf("etcd has exited:\n%s", e.Process.Stderr())
		}
		return strings.Contains(e.Process.Stderr(), "ready to serve client requests")
	})
}

// Place returns a store on the server that no other test uses.
func (e *Etcd) Place() Place {
	prefix := "/t" + strings.ToLower(rand.Text()[:10])
	return Place{e.Address, prefix, "etcd://ADDRESS" + prefix}
}

// Ctl returns the output of an etcdctl command, which must succeed.
func (e *Etcd) Ctl(args ...string) string {
	e.t.Helper()
	return output(e.t, exec.Command("etcdctl", append([]string{"--endpoints", e.Address, "--dial-timeout=30s", "--command-timeout=30s"}, args...)...))
}

// Snapshot saves the data, and returns the file.
func (e *Etcd) Snapshot() string {
	e.t.Helper()
	file := filepath.Join(e.t.TempDir(), "snapshot.db")
	e.Ctl("snapshot", "save", file)
	return file
}

// Restore kills the member and puts a snapshot in the place of its data. Unless the flags have
// a new --initial-cluster-token, the cluster keeps its ID. It leaves the member stopped.
func (e *Etcd) Restore(snapshot string, flags ...string) {
	e.t.Helper()
	if e.Process != nil {
		e.Process.Kill()
	}
	Must(e.t, os.RemoveAll(e.folder))
	// etcdctl cannot restore a snapshot of 3.6 or later.
	tool := "etcdctl"
	if _, err := exec.LookPath("etcdutl"); err == nil {
		tool = "etcdutl"
	}
	output(e.t, exec.Command(tool, slices.Concat([]string{"snapshot", "restore", snapshot}, e.identity, flags)...))
}

// IsLeader reports whether the member takes itself for the leader.
func (e *Etcd) IsLeader() bool {
	_, metrics := Fetch("GET", "http://"+e.Address+"/metrics", "")
	return strings.Contains(metrics, "\netcd_server_is_leader 1")
}

// EtcdCluster is a cluster whose members reach each other through proxies, which can cut one off.
type EtcdCluster struct {
	Members []*Etcd

	t  testing.TB
	mu sync.Mutex
	// links has a context for each member's peer URL, which has ended if that member is cut off.
	links map[string]context.Context
	cuts  map[string]context.CancelFunc
}

// StartEtcdCluster starts three members for one test.
func StartEtcdCluster(t testing.TB, flags ...string) *EtcdCluster {
	t.Helper()
	c := &EtcdCluster{t: t, links: make(map[string]context.Context), cuts: make(map[string]context.CancelFunc)}
	var proxies, cluster []string
	for i := range 3 {
		proxies = append(proxies, FreeAddress(t))
		cluster = append(cluster, fmt.Sprintf("m%d=http://%s", i, proxies[i]))
	}
	for i, proxy := range proxies {
		peer := FreeAddress(t)
		e := newEtcd(t, fmt.Sprint("m", i), "http://"+peer, "http://"+proxy, strings.Join(cluster, ","), flags)
		c.Members = append(c.Members, e)
		c.Heal(e)
		c.serveProxy(proxy, peer)
		e.launch()
	}
	for _, e := range c.Members {
		e.await()
	}
	return c
}

func (c *EtcdCluster) serveProxy(address, peer string) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: peer})
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		// Each of Raft's requests names its sender.
		for _, end := range []string{"http://" + address, r.Header.Get("X-PeerURLs")} {
			c.mu.Lock()
			link := c.links[end]
			c.mu.Unlock()
			if link == nil {
				continue
			} else if link.Err() != nil {
				panic(http.ErrAbortHandler)
			}
			defer context.AfterFunc(link, cancel)()
		}
		proxy.ServeHTTP(w, r.WithContext(ctx))
	})}
	listener, err := net.Listen("tcp", address)
	Must(c.t, err)
	go func() { _ = server.Serve(listener) }()
	c.t.Cleanup(func() { _ = server.Close() })
}

// CutOff parts a member from the others, but not from its clients.
func (c *EtcdCluster) CutOff(e *Etcd) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cuts[e.peerURL]()
}

// Heal undoes CutOff.
func (c *EtcdCluster) Heal(e *Etcd) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.links[e.peerURL], c.cuts[e.peerURL] = context.WithCancel(c.t.Context())
}

// Leader waits until just one member leads, and returns it and the others.
func (c *EtcdCluster) Leader() (leader *Etcd, followers []*Etcd) {
	c.t.Helper()
	Wait(c.t, "one leader", func() bool {
		followers = nil
		for _, e := range c.Members {
			if e.IsLeader() {
				leader = e
			} else {
				followers = append(followers, e)
			}
		}
		return len(followers) == len(c.Members)-1
	})
	return leader, followers
}
