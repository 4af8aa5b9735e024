//go:build linux && interop

package zookeeper_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/zookeeper"
)

func TestInteropReadsAndCachesOutlastAPartitionButRecipesWait(t *testing.T) {
	t.Parallel()
	ensemble := testenv.StartReadOnlyEnsemble(t)
	lone := ensemble.InMode(t, "follower")
	s, majority := siteOn(t, lone), ensemble.Addresses(lone)
	far := s.open(strings.Join(majority, ","), endless)
	s.create(far, "/config/a", "1")
	_, err := far.Counter("/counter").Add(s.ctx, 1)
	s.must(err)

	credentials := zookeeper.WithCredentials("user", "secret")
	s.create(s.open(lone.Address, endless, credentials), "/private", "hidden")

	early := s.open(lone.Address, 2*brief, zookeeper.WithReadOnly())
	hold, err := early.Mutex("/mutex").Lock(s.ctx)
	s.must(err)
	earlyCache := s.cache(early.TreeCache("/config"))
	var states journal
	s.awaitState(early, zookeeper.Connected)
	go func() {
		for state := range early.States(s.ctx) {
			states.add(string(state))
		}
	}()
	states.await(t, "connected")

	heal := ensemble.CutOff(lone)
	s.awaitState(early, zookeeper.ReadOnly)
	_, err = far.Set(s.ctx, "/config/a", []byte("2"), zookeeper.AnyVersion)
	s.must(err)
	s.create(far, "/config/b", "new")
	testenv.Receive(t, "the end of the hold", hold.Context().Done())

	// This client reaches the quorum at first, and so sees more than the lone server has.
	relay := testenv.NewRelay(t, majority[0])
	ahead := s.open(lone.Address+","+relay.Address, 2*brief, zookeeper.WithReadOnly())
	s.must(ahead.Sync(s.ctx))
	aheadCache := s.cache(ahead.TreeCache("/config"))
	equal(t, "the data while the quorum is in reach", s.data(ahead, "/config/a"), "2")
	relay.BlackHole()
	s.awaitState(ahead, zookeeper.ReadOnly)

	late := s.open(lone.Address+","+relay.Address, 2*brief, zookeeper.WithReadOnly(), credentials)
	lateCache := s.cache(late.TreeCache("/config"))
	caches := map[*zookeeper.Cache]string{earlyCache: "1", lateCache: "1", aheadCache: "2"}
	for cache, want := range caches {
		s.must(cache.Ready(s.ctx))
		node, _ := cache.Get("/config/a")
		equal(t, "the cached data", string(node.Data), want)
		equal(t, "whether the cache is stale", cache.Stale(), true)
	}
	for _, client := range []*zookeeper.Client{early, late} {
		node, err := client.Get(s.ctx, "/config/a")
		s.must(err)
		equal(t, "the data", string(node.Data), "1")
		equal(t, "whether it is stale", node.Stale, true)
		names, err := client.Children(s.ctx, "/config")
		s.must(err)
		equal(t, "the children", strings.Join(names, ","), "a")
		if _, err := client.Get(s.ctx, "/config/b"); !errors.Is(err, zookeeper.ErrNoNode) || !strings.Contains(err.Error(), "may be stale") {
			t.Errorf("a node that the server has not heard of gave %v", err)
		}
	}
	equal(t, "a private node", s.data(late, "/private"), "hidden")
	_, err = early.Get(s.ctx, "/private")
	s.is(err, zookeeper.ErrDenied)
	assertAllElseWaits(s, late, s.open(lone.Address, 2*brief))
	s.is(hold.Check(), zookeeper.ErrHoldLost)

	// The lone server stays cut off, so only the client's own dialling can find the quorum.
	relay.Heal()
	s.awaitState(late, zookeeper.Connected)
	equal(t, "the lone server's mode", lone.Mode(), "read-only")
	heal()
	s.awaitState(early, zookeeper.Reconnected)
	states.await(t, "suspended")
	for cache := range caches {
		testenv.Wait(t, "a cache to catch up", func() bool { return !cache.Stale() && len(cache.Nodes()) == 3 })
		node, _ := cache.Get("/config/a")
		equal(t, "the cached data", string(node.Data), "2")
	}
	node, err := early.Get(s.ctx, "/config/a")
	s.must(err)
	equal(t, "whether the data is stale with a quorum", node.Stale, false)
	_, err = late.Mutex("/mutex").Lock(s.ctx)
	s.must(err)
}

// assertAllElseWaits makes calls that would succeed, or fail at once, if they used the read-only server.
func assertAllElseWaits(s site, client, plain *zookeeper.Client) {
	ctx, cancel := context.WithTimeout(s.ctx, 3*time.Second)
	defer cancel()
	errorOf := func(_ any, err error) error { return err }
	var calls sync.WaitGroup
	for name, call := range map[string]func() error{
		"a read without the option": func() error { return errorOf(plain.Get(ctx, "/config/a")) },
		"Sync":                      func() error { return client.Sync(ctx) },
		"Set":                       func() error { return errorOf(client.Set(ctx, "/config/a", nil, zookeeper.AnyVersion)) },
		"DeleteAll":                 func() error { return client.DeleteAll(ctx, "/config") },
		"a mutex":                   func() error { return errorOf(client.Mutex("/mutex").TryLock(ctx)) },
		"a read lock":               func() error { return errorOf(client.RWMutex("/rw").TryRLock(ctx)) },
		"a semaphore":               func() error { return errorOf(client.Semaphore("/semaphore", 2).TryAcquire(ctx)) },
		"a latch":                   func() error { return errorOf(client.LeaderLatch("/latch", "x").Lead(ctx)) },
		"the participants":          func() error { return errorOf(client.LeaderLatch("/latch", "x").Participants(ctx)) },
		"a barrier":                 func() error { return client.Barrier("/barrier").Wait(ctx) },
		"the ACL":                   func() error { _, _, err := client.ACL(ctx, "/config"); return err },
		"a counter":                 func() error { return errorOf(client.Counter("/counter").Get(ctx)) },
	} {
		calls.Go(func() {
			if err := call(); !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, zookeeper.ErrOutcomeUnknown) {
				s.Errorf("%s has not waited for the quorum: %v", name, err)
			}
		})
	}
	calls.Wait()
}

func TestInteropAReaderIsToldWhatTheServerLacks(t *testing.T) {
	t.Parallel()
	for hint, flags := range map[string][]string{"-Dreadonlymode.enabled=true": nil, "localSessionsEnabled=true": {"-Dreadonlymode.enabled=true"}} {
		server := testenv.NewEnsemble(t, 2, 0).Servers[0]
		server.JavaFlags = append(server.JavaFlags, flags...)
		server.Start(t)
		if flags != nil {
			server.Await(t)
		}
		s := siteOn(t, server)
		awaitHint(s, s.open(server.Address, brief, zookeeper.WithReadOnly()), hint)
		server.Kill()
	}
}

func TestInteropTheStateIsTrackedAfterARefusal(t *testing.T) {
	s := newSite(t)
	strict := testenv.NewZooKeeper(t)
	strict.JavaFlags = append(strict.JavaFlags, "-Dzookeeper.enforce.auth.enabled=true", "-Dzookeeper.enforce.auth.schemes=digest")
	strict.Start(t)
	strict.Await(t)
	relay := testenv.NewRelay(t, strict.Address)
	client := s.open(relay.Address, endless)
	if err := client.Sync(s.ctx); !errors.Is(err, zookeeper.ErrDenied) || strings.Contains(err.Error(), "%!") {
		t.Errorf("the refusal is %v", err)
	}
	relay.Redirect(s.server.Address)
	s.awaitState(client, zookeeper.Connected)
}

func TestInteropAReadOnlySessionLogsInWithSASL(t *testing.T) {
	t.Parallel()
	server := testenv.NewEnsemble(t, 2, 0, "localSessionsEnabled=true").Servers[0]
	server.JavaFlags = append(server.JavaFlags, "-Dreadonlymode.enabled=true", "-Dzookeeper.sessionRequireClientSASLAuth=true")
	server.UseDigestMD5(t, "secret", "user")
	server.Start(t)
	server.Await(t)
	s := siteOn(t, server)
	s.chroot = ""
	open := func(password string) *zookeeper.Client {
		return s.open(server.Address, brief, zookeeper.WithReadOnly(),
			zookeeper.WithSASL(zookeeper.SASL{Mechanism: "digest-md5"}), zookeeper.WithCredentials("user", password))
	}
	node, err := open("secret").Get(s.ctx, "/zookeeper")
	s.must(err)
	equal(t, "whether the data is stale", node.Stale, true)
	awaitHint(s, open("wrong"), "password")
}

func awaitHint(s site, client *zookeeper.Client, hint string) {
	s.Helper()
	testenv.Wait(s, "the hint "+hint, func() bool {
		ctx, cancel := context.WithTimeout(s.ctx, 200*time.Millisecond)
		defer cancel()
		_, err := client.Get(ctx, "/")
		return errors.Is(err, context.DeadlineExceeded) && strings.Contains(err.Error(), hint)
	})
}
