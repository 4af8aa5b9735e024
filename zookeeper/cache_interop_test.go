//go:build linux && interop

package zookeeper_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/zookeeper"
)

func TestInteropATreeOfTenThousandNodesCostsOneWatch(t *testing.T) {
	t.Parallel()
	s := siteOn(t, testenv.StartZooKeeper(t, "forceSync=no"))
	c, relay := s.relayed(endless)
	writer, owner := s.client(), s.client(zookeeper.WithCredentials("app", "secret"))
	s.fill(writer, "/t", 100, 99)
	awaitWatchCount := func(want int) {
		t.Helper()
		testenv.Wait(t, fmt.Sprint(want, " watches"), func() bool { return s.server.Metric(t, "zk_watch_count") == want })
	}

	sent := countSent(relay, s.chroot)
	tree := s.cache(c.TreeCache("/t"))
	nodes := tree.Nodes()
	equal(t, "the number of nodes", len(nodes), 10_001)
	for _, node := range nodes[1:] {
		equal(t, "the data", string(node.Data), node.Path)
	}
	equal(t, "the number of watches, reads and listings", sent.Load(), 1+10_001+101)
	// The server counts a persistent watch once for the data, and once for the children.
	awaitWatchCount(2)
	s.awaitWatches("/t")

	relay.Reset()
	s.create(writer, "/t/new", "")
	testenv.Wait(t, "the new node", func() bool { _, found := tree.Get("/t/new"); return found && !tree.Stale() })
	awaitWatchCount(2)

	// Each check reads the root once, and at most 500 other nodes.
	checks, reads := 0, 0
	done := make(chan int, 1)
	relay.Observe(func(request []byte) {
		below := strings.Count(string(request), s.chroot+"/t/")
		reads += below
		if checks += strings.Count(string(request), s.chroot+"/t") - below; checks >= 10 && len(done) == 0 {
			done <- reads / checks
		}
	})
	tree.RecheckEvery(20 * time.Millisecond)
	each := testenv.Receive(t, "ten checks", done)
	equal(t, fmt.Sprint("that ", each, " reads for a check are within the bound"), each > 0 && each <= 550, true)
	s.create(owner, "/t/57/57/hidden", "")
	s.must(owner.SetACL(s.ctx, "/t/57/57/hidden", []zookeeper.ACL{zookeeper.Anyone(zookeeper.PermRead)}, 0))
	testenv.Wait(t, "the opened node", func() bool { _, found := tree.Get("/t/57/57/hidden"); return found })
	tree.Close()
	awaitWatchCount(0)

	old, _ := s.through(testenv.NewOldRelay, endless)
	tree = s.cache(old.TreeCache("/t"))
	equal(t, "the number of nodes on 3.5", len(tree.Nodes()), 10_003)
	awaitWatchCount(2 * 10_003)
	tree.Close()
	awaitWatchCount(0)
}

func TestInteropACacheLoadsTheLargestNodes(t *testing.T) {
	s := newSite(t)
	c, data := s.client(), strings.Repeat("x", 1_000_000)
	for i := range 40 {
		s.create(c, fmt.Sprint("/t/", i), data)
	}
	nodes := s.cache(c.ChildrenCache("/t")).Nodes()
	equal(t, "the number of nodes", len(nodes), 40)
	for _, node := range nodes {
		equal(t, "that the data is whole", string(node.Data) == data, true)
	}
	s.must(c.DeleteAll(s.ctx, "/t"))
}

func TestInteropACacheLoadsFromAServerThatThrottles(t *testing.T) {
	t.Parallel()
	server := testenv.NewZooKeeper(t, "forceSync=no")
	server.Start(t)
	server.Await(t)
	s := siteOn(t, server)
	filler := s.client()
	s.fill(filler, "/t", 10_000, 0)
	s.must(filler.Close())
	server.Kill()
	// It takes one request at a time, and drops those that have waited.
	server.JavaFlags = append(server.JavaFlags, "-Dzookeeper.request_throttle_max_requests=1", "-Dzookeeper.throttled_op_wait_time=1")
	server.Start(t)
	server.Await(t)
	c := s.client()
	s.must(c.Sync(s.ctx))
	before := server.Metric(t, "zk_throttled_ops")
	testenv.Wait(t, "a load that is throttled", func() bool {
		cache := s.cache(c.ChildrenCache("/t"))
		defer cache.Close()
		equal(t, "the number of nodes", len(cache.Nodes()), 10_000)
		return server.Metric(t, "zk_throttled_ops") > before
	})
}

func TestInteropAServerThatLacksFeaturesSaysSo(t *testing.T) {
	t.Parallel()
	server := testenv.NewZooKeeper(t)
	server.JavaFlags = append(server.JavaFlags, "-Dzookeeper.watchManagerName=org.apache.zookeeper.server.watch.WatchManagerOptimized",
		"-Dzookeeper.enforce.auth.enabled=true", "-Dzookeeper.enforce.auth.schemes=digest")
	server.Start(t)
	server.Await(t)
	s := siteOn(t, server)
	_, err := s.client().Get(s.ctx, "/")
	s.is(err, zookeeper.ErrAuthRequired)
	s.is(err, zookeeper.ErrDenied)

	c := s.client(zookeeper.WithCredentials("app", "secret"))
	s.create(c, "/t/a", "1")
	_, err = c.Create(s.ctx, "/t/b", nil, zookeeper.CreateOptions{TTL: time.Hour})
	s.is(err, zookeeper.ErrUnsupported)
	equal(t, "that the error names the setting", strings.Contains(fmt.Sprint(err), "extendedTypesEnabled"), true)
	_, err = c.Multi(s.ctx, zookeeper.CheckOp("/t", 0), zookeeper.CreateOp("/t/b", nil, zookeeper.Persistent).WithTTL(time.Hour))
	s.is(err, zookeeper.ErrUnsupported)

	// This watch manager has no persistent watches.
	tree := s.cache(c.TreeCache("/t"))
	s.create(c, "/t/a/b", "2")
	s.awaitView(tree, "/t /t/a1 /t/a/b2")
	for _, err := range c.WatchTree(s.ctx, "/t") {
		s.is(err, zookeeper.ErrUnsupported)
	}
}
