//go:build linux

package zk

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/zk/proto"
)

func watchedPaths(conn *Conn) int {
	conn.session.watches.mu.Lock()
	defer conn.session.watches.mu.Unlock()
	return len(conn.session.watches.paths)
}

// awaitWatches goes by the server's own count, and so is not for parallel tests.
func awaitWatches(t *testing.T, server *testenv.ZooKeeper, count int) {
	t.Helper()
	testenv.Wait(t, fmt.Sprint("the server to have ", count, " watches"), func() bool { return server.Metric(t, "zk_watch_count") == count })
}

// lastingClient has a session that no stall of a test ends.
func lastingClient(t *testing.T, address string) (*Client, *Conn) {
	config := target(address)
	config.SessionTimeout = 40 * time.Second
	client := connect(t, config)
	conn := liveConn(t, client)
	testenv.Must(t, conn.MakePath(testenv.Context(t), "/"))
	return client, conn
}

// whileAway keeps a relay's clients from the server during a call.
func whileAway(relay *testenv.Relay, call func()) {
	relay.Edit(func([]byte) []byte { return nil })
	relay.Reset()
	call()
	relay.Edit(nil)
}

func TestADropBetweenTheRequestsThatRestoreWatchesLosesNoEvent(t *testing.T) {
	server, ctx := testenv.SharedZooKeeper(t), testenv.Context(t)
	relay, admin := testenv.NewRelay(t, server.Address), server.Admin(t)
	client, conn := lastingClient(t, relay.Address)
	// Together they are more than the server takes in one request.
	const count, length = 300, 4 << 10
	name := func(i int) string { return fmt.Sprint("/", i, strings.Repeat("x", length)) }
	all := make([]atomic.Int32, count)
	each := func(step func(i int) error) {
		testenv.Must(t, Each(count, make([]struct{}, count), func(i int, _ struct{}) error { return step(i) }))
	}
	create := func(name string) error {
		_, err := admin.Create(conn.Abs(name), nil, 0, testenv.WorldACL(testenv.PermAll))
		return err
	}
	each(func(i int) (err error) {
		w := &Watcher{Fire: func() { all[i].Add(1) }}
		if i%3 == 0 {
			_, _, err = conn.Exists(ctx, name(i), w)
		} else if err = create(name(i)); err == nil && i%3 == 1 {
			_, err = conn.Get(ctx, name(i), w)
		} else if err == nil {
			_, err = conn.Children(ctx, name(i), w)
		}
		return err
	})
	change := func(half int) {
		each(func(i int) (err error) {
			switch {
			case i%2 != half:
			case i%3 == 0:
				err = create(name(i))
			case i%3 == 1:
				_, err = admin.Set(conn.Abs(name(i)), nil, AnyVersion)
			default:
				err = create(name(i) + "/child")
			}
			return err
		})
	}
	assertFired := func(want func(i int) int32) {
		t.Helper()
		testenv.Must(t, conn.Ping(ctx))
		for i := range all {
			if fired := all[i].Load(); fired != want(i) {
				t.Fatalf("watch %d has fired %d times", i, fired)
			}
		}
	}

	// The first request's reply has a zxid from after the changes, and the second is lost.
	var dropped <-chan struct{}
	whileAway(relay, func() {
		change(0)
		dropped = relay.DropAfterReply(proto.OpSetWatches)
	})
	testenv.Receive(t, "the drop", dropped)
	conn = nextConn(t, client, conn)
	assertFired(func(i int) int32 { return int32(1 - i%2) })
	awaitWatches(t, server, count/2)
	change(1)
	assertFired(func(int) int32 { return 1 })
}

func TestAWatchLeavesTheServerWithItsLastWatcher(t *testing.T) {
	server, ctx := testenv.SharedZooKeeper(t), testenv.Context(t)
	client, conn := lastingClient(t, server.Address)
	for name, c := range map[string]struct {
		watch func(*Watcher) error
		// The server counts a watch in each of its two tables.
		counts []int
	}{
		"data":       {func(w *Watcher) error { _, err := conn.Get(ctx, "/", w); return err }, []int{1}},
		"children":   {func(w *Watcher) error { _, err := conn.Children(ctx, "/", w); return err }, []int{1}},
		"persistent": {func(w *Watcher) error { return conn.AddWatch(ctx, "/", false, w) }, []int{2}},
		"recursive":  {func(w *Watcher) error { return conn.AddWatch(ctx, "/", true, w) }, []int{1, 2}},
	} {
		awaitWatches(t, server, 0)
		first, second := &Watcher{}, &Watcher{}
		testenv.Must(t, errors.Join(c.watch(first), c.watch(second)))
		conn.Unwatch("/", first)
		testenv.Must(t, conn.Touch(ctx))
		if count := server.Metric(t, "zk_watch_count"); !slices.Contains(c.counts, count) {
			t.Errorf("the server has %d watches for one of kind %s", count, name)
		}
		client.Forget(second)
	}
	awaitWatches(t, server, 0)
}

func TestACallThatFailsLeavesNoWatch(t *testing.T) {
	old := maxReply
	maxReply = 10_000
	t.Cleanup(func() { maxReply = old })
	server := testenv.SharedZooKeeper(t)
	relay := testenv.NewRelay(t, server.Address)
	_, conn := lastingClient(t, relay.Address)
	server.Admin(t).Put(conn.Abs("/large"), strings.Repeat("x", 50_000))
	if _, err := conn.Get(testenv.Context(t), "/large", &Watcher{}); err == nil {
		t.Error("the large read has succeeded")
	}

	relay.BlackHole()
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for _, call := range []func() error{
		listing(ctx, conn, &Watcher{}),
		func() error { _, err := conn.Get(ctx, "/", &Watcher{}); return err },
		func() error { _, _, err := conn.Exists(ctx, "/missing", &Watcher{}); return err },
		func() error { return conn.AddWatch(ctx, "/tree", true, &Watcher{}) },
	} {
		callers.Go(func() {
			if err := call(); !errors.Is(err, context.Canceled) {
				t.Errorf("a call returned %v", err)
			}
		})
	}
	testenv.Wait(t, "the calls to be sent", func() bool { return watchedPaths(conn) == 4 })
	cancel()
	testenv.Await(t, "the calls to return", callers.Wait)
	relay.Heal()
	testenv.Must(t, conn.Touch(testenv.Context(t)))
	awaitWatches(t, server, 0)
	if !conn.Alive() || watchedPaths(conn) != 0 {
		t.Errorf("%d paths are left, and the connection's life is %v", watchedPaths(conn), conn.Alive())
	}
}

// endsLate is a context that ends after its call's reply has come, but before the caller has looked.
type endsLate struct {
	context.Context
	cancel func()
	conn   *Conn
}

func (c endsLate) Done() <-chan struct{} {
	_ = c.conn.Ping(c.Context) // Its reply follows the call's.
	c.cancel()
	return c.Context.Done()
}

func TestACallWhoseWatchIsSetDoesNotFail(t *testing.T) {
	_, conn := lastingClient(t, testenv.SharedZooKeeper(t).Address)
	for range 20 {
		ctx, cancel := context.WithCancel(t.Context())
		testenv.Must(t, conn.AddWatch(endsLate{ctx, cancel, conn}, "/", true, &Watcher{}))
	}
}
