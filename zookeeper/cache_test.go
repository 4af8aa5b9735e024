//go:build linux

package zookeeper_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/zk/proto"
	"github.com/baton-ha/baton/zookeeper"
)

var seed = flag.Uint64("seed", 0, "picks the changes of the property test; zero draws a seed")

func (s site) cache(cache *zookeeper.Cache, err error) *zookeeper.Cache {
	s.must(err)
	s.must(cache.Ready(s.ctx))
	// Its checks would make up for a lost event.
	cache.RecheckEvery(endless)
	return cache
}

// awaitView waits for a cache to have just these nodes, each a path and the first byte of its data.
func (s site) awaitView(cache *zookeeper.Cache, want string) {
	s.Helper()
	testenv.Wait(s, "the view "+want, func() bool {
		var view []string
		for _, node := range cache.Nodes() {
			view = append(view, fmt.Sprintf("%s%.1s", node.Path, node.Data))
		}
		return strings.Join(view, " ") == want
	})
}

// fill makes a node with so many children, each of which has so many.
func (s site) fill(c *zookeeper.Client, root string, children, grandchildren int) {
	s.create(c, root, "")
	var ops []zookeeper.Op
	for i := range children {
		child := fmt.Sprint(root, "/", i)
		ops = append(ops, zookeeper.CreateOp(child, []byte(child), zookeeper.Persistent))
		for j := range grandchildren {
			name := fmt.Sprint(child, "/", j)
			ops = append(ops, zookeeper.CreateOp(name, []byte(name), zookeeper.Persistent))
		}
	}
	for batch := range slices.Chunk(ops, 250) {
		_, err := c.Multi(s.ctx, batch...)
		s.must(err)
	}
}

// countSent returns how often a text has been in a request.
func countSent(relay *testenv.Relay, text string) *atomic.Int64 {
	var count atomic.Int64
	relay.Observe(func(request []byte) { count.Add(int64(strings.Count(string(request), text))) })
	return &count
}

func describe(event zookeeper.Event) string {
	return strings.TrimSpace(fmt.Sprint(event.Kind, " ", event.Node.Path, " ", string(event.Node.Data)))
}

func TestACacheReportsChangesAndOutages(t *testing.T) {
	s := newSite(t)
	c, relay := s.relayed(brief)
	writer := s.client()
	s.create(writer, "/t/a", "1")
	cache := s.cache(c.TreeCache("/t"))
	var events journal
	go func() {
		for event := range cache.Events(s.ctx) {
			events.add(describe(event))
		}
		events.add("ended")
	}()
	events.await(t, "added /t", "added /t/a 1", "synced")
	_, err := writer.Set(s.ctx, "/t/a", []byte("2"), 0)
	s.must(err)
	events.await(t, "updated /t/a 2")

	relay.BlackHole()
	events.await(t, "stale")
	s.must(writer.DeleteAll(s.ctx, "/t/a"))
	s.create(writer, "/t/b", "3")
	s.awaitState(c, zookeeper.Lost)
	node, _ := cache.Get("/t/a")
	equal(t, "the last view", fmt.Sprint(string(node.Data), cache.Stale()), "2true")
	relay.Heal()
	events.await(t, "removed /t/a 2", "added /t/b 3", "synced")
	cache.Close()
	events.await(t, "ended")
	s.is(cache.Ready(s.ctx), zookeeper.ErrClosed)
}

func TestASlowReaderBlocksNobodyAndGetsTheNetEffect(t *testing.T) {
	s := newSite(t)
	c := s.client()
	s.create(c, "/t/changed", "old")
	s.create(c, "/t/remade", "old")
	cache := s.cache(c.ChildrenCache("/t"))
	next, stop := iter.Pull(cache.Events(s.ctx))
	defer stop()
	expect := func(wants ...string) {
		for _, want := range wants {
			event, _ := next()
			equal(t, "the next event", describe(event), want)
		}
	}
	expect("added /t/changed old", "added /t/remade old", "synced")
	await := func(path, data string) {
		testenv.Wait(t, path, func() bool { node, _ := cache.Get(path); return string(node.Data) == data })
	}
	for i := range 50 {
		passing := fmt.Sprint("/t/passing", i)
		s.create(c, passing, "x")
		await(passing, "x")
		_, err := c.Multi(s.ctx, zookeeper.DeleteOp(passing, 0), zookeeper.SetOp("/t/changed", []byte(fmt.Sprint(i)), zookeeper.AnyVersion))
		s.must(err)
		await(passing, "")
	}
	_, err := c.Multi(s.ctx, zookeeper.DeleteOp("/t/remade", 0), zookeeper.CreateOp("/t/remade", []byte("new"), zookeeper.Persistent))
	s.must(err)
	await("/t/remade", "new")
	await("/t/changed", "49")
	equal(t, "the number of changes kept for the reader", cache.Unread(), 2)
	expect("removed /t/remade old", "updated /t/changed 49", "added /t/remade new")
}

func TestACacheLeavesOutWhatItMayNotRead(t *testing.T) {
	s := newSite(t)
	c := s.client()
	s.create(c, "/t/open", "")
	owner := s.client(zookeeper.WithCredentials("app", "secret"))
	s.create(owner, "/t/private", "")
	tree, err := c.TreeCache("/")
	s.must(errors.Join(err, tree.Ready(s.ctx)))
	equal(t, "the number of nodes", len(tree.Nodes()), 3)
	cache, err := c.NodeCache("/t/private")
	s.must(err)
	s.is(cache.Ready(s.ctx), zookeeper.ErrDenied)
	s.must(owner.SetACL(s.ctx, "/t/private", []zookeeper.ACL{zookeeper.Anyone(zookeeper.PermRead)}, 0))
	testenv.Wait(t, "the opened node", func() bool { return len(tree.Nodes()) == 4 && len(cache.Nodes()) == 1 })
}

func TestACacheFindsWhatNoWatchReports(t *testing.T) {
	onBothVersions(t, func(s site, newRelay relayMaker) {
		c, _ := s.through(newRelay, endless)
		owner := s.client(zookeeper.WithCredentials("app", "secret"))
		private := zookeeper.Digest(zookeeper.PermAll, "app", "secret")
		allow := func(path string, acl zookeeper.ACL) {
			s.must(owner.SetACL(s.ctx, path, []zookeeper.ACL{acl}, zookeeper.AnyVersion))
		}
		everyone, large := zookeeper.Anyone(zookeeper.PermAll), strings.Repeat("1", 2000)
		for path, data := range map[string]string{"/t/gone": "", "/t/large": large, "/t/leaf": "", "/t/shut/in": "", "/t/small": "1"} {
			s.create(c, path, data)
		}
		tree, children, late := s.cache(c.TreeCache("/t")), s.cache(c.ChildrenCache("/t")), s.cache(c.NodeCache("/late"))

		for _, path := range []string{"/late", "/t/large/new", "/t/leaf/new", "/t/new"} {
			s.create(owner, path, "")
			allow(path, everyone)
		}
		for _, path := range []string{"/t/large", "/t/small"} {
			allow(path, private)
			_, err := owner.Set(s.ctx, path, []byte("2"), 0)
			s.must(err)
			allow(path, everyone)
		}
		allow("/t/shut", private)
		allow("/t/gone", private)
		s.must(owner.Delete(s.ctx, "/t/gone", 0))
		for _, cache := range []*zookeeper.Cache{tree, children, late} {
			cache.RecheckEvery(20 * time.Millisecond)
		}
		s.awaitView(tree, "/t /t/large2 /t/large/new /t/leaf /t/leaf/new /t/new /t/small2")
		s.awaitView(children, "/t/large2 /t/leaf /t/new /t/small2")
		s.awaitView(late, "/late")

		allow("/t/shut", everyone)
		s.awaitView(tree, "/t /t/large2 /t/large/new /t/leaf /t/leaf/new /t/new /t/shut /t/shut/in /t/small2")
		allow("/late", private)
		testenv.Wait(s, "the root to be denied", func() bool { return errors.Is(late.Ready(s.ctx), zookeeper.ErrDenied) })
	})
}

func TestACacheSetsOneWatchAndIgnoresWhatIsBelowItsLevel(t *testing.T) {
	s := newSite(t)
	c, relay := s.relayed(endless)
	writer := s.client()
	s.fill(writer, "/t", 2, 50)
	tree := s.cache(c.TreeCache("/t"))
	equal(t, "the number of nodes", len(tree.Nodes()), 103)
	s.awaitWatches("/t")
	tree.Close()
	s.awaitWatches()

	children, node := s.cache(c.ChildrenCache("/t")), s.cache(c.NodeCache("/t/0"))
	sent := countSent(relay, s.chroot)
	s.fill(writer, "/t/0/deep", 5, 5)
	s.create(writer, "/t/last", "")
	s.awaitView(children, "/t/0/ /t/1/ /t/last")
	_, err := writer.Set(s.ctx, "/t/0", []byte("x"), 0)
	s.must(err)
	s.awaitView(children, "/t/0x /t/1/ /t/last")
	s.awaitView(node, "/t/0x")
	equal(t, "the number of reads", sent.Load(), 3)
}

// mirror is a cache, and the view that its events alone give.
type mirror struct {
	cache *zookeeper.Cache
	shows func(path string) bool

	mu        sync.Mutex
	delivered map[string]string
}

func version(node zookeeper.Node) string {
	return fmt.Sprint(string(node.Data), node.CreatedZxid, node.ModifiedZxid)
}

func (m *mirror) follow(s site) {
	for event := range m.cache.Events(s.ctx) {
		m.mu.Lock()
		if _, known := m.delivered[event.Node.Path]; event.Node.Path != "" {
			equal(s, "that the node of "+describe(event)+" was known", known, event.Kind != zookeeper.Added)
			if m.delivered[event.Node.Path] = version(event.Node); event.Kind == zookeeper.Removed {
				delete(m.delivered, event.Node.Path)
			}
		}
		m.mu.Unlock()
	}
}

func (m *mirror) equals(truth map[string]string) bool {
	want, cached := maps.Clone(truth), make(map[string]string)
	maps.DeleteFunc(want, func(path, _ string) bool { return !m.shows(path) })
	for _, node := range m.cache.Nodes() {
		cached[node.Path] = version(node)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Equal(cached, want) && maps.Equal(m.delivered, want) && !m.cache.Stale()
}

func TestCachesEqualTheServerAfterRandomChanges(t *testing.T) {
	onBothVersions(t, changeAtRandom)
}

func changeAtRandom(s site, newRelay relayMaker) {
	t := s.T
	seed := cmp.Or(*seed, rand.Uint64N(1<<32))
	t.Logf("-seed %d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	c, relay := s.through(newRelay, time.Second)
	admin := s.server.Admin(t)
	admin.Put(s.chroot, "")
	mirrors := []*mirror{
		{cache: s.cache(c.NodeCache("/r/0")), shows: func(p string) bool { return p == "/r/0" }},
		{cache: s.cache(c.ChildrenCache("/r")), shows: func(p string) bool { return path.Dir(p) == "/r" }},
		{cache: s.cache(c.TreeCache("/r")), shows: func(string) bool { return true }},
	}
	for _, m := range mirrors {
		m.delivered = make(map[string]string)
		go m.follow(s)
	}
	changes, exists := 0, map[string]bool{s.chroot: true}
	change := func(count int) {
		for goal := changes + count; changes < goal; {
			node := s.chroot + "/r"
			for range random.IntN(4) {
				node += fmt.Sprint("/", random.IntN(4))
			}
			data := []byte(fmt.Sprint(changes))
			open := testenv.WorldACL(testenv.PermAll)
			var err error
			switch choice := random.IntN(100); {
			case !exists[node] && !exists[path.Dir(node)]:
				continue
			case !exists[node]:
				_, err = admin.Create(node, data, 0, open)
				exists[node] = true
			case choice < 3:
				admin.DeleteTree(node)
				maps.DeleteFunc(exists, func(p string, _ bool) bool { return strings.HasPrefix(p, node) })
			case choice < 30:
				_, err = admin.Set(node, data, -1)
			case exists[node+"/0"] || exists[node+"/1"] || exists[node+"/2"] || exists[node+"/3"]:
				continue
			case choice < 80:
				err = admin.Delete(node, -1)
				delete(exists, node)
			default:
				err = admin.Multi(proto.Write{Op: proto.OpDelete, Path: node, Version: -1}, proto.Write{Op: proto.OpCreate, Path: node, Data: data, ACL: open})
			}
			s.must(err)
			changes++
		}
	}
	// A round ends with changes, so that a fault's own catching up cannot hide a lost watch.
	for round := 0; changes < 5_000; round++ {
		switch {
		case round%25 == 10:
			relay.BlackHole()
			change(40)
			s.awaitState(c, zookeeper.Lost)
			relay.Heal()
		case round%2 == 0:
			for range 1 + random.IntN(3) {
				relay.Reset()
				change(random.IntN(10))
			}
		}
		change(80)
		truth := make(map[string]string)
		for node := range admin.Tree(s.chroot + "/r") {
			data, stat, err := admin.Get(node)
			s.must(err)
			truth[strings.TrimPrefix(node, s.chroot)] = fmt.Sprint(string(data), stat.Czxid, stat.Mzxid)
		}
		for i, m := range mirrors {
			testenv.Wait(t, fmt.Sprintf("cache %d to equal the server in round %d", i, round), func() bool { return m.equals(truth) })
		}
	}
}
