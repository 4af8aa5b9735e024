//go:build linux && interop

package zk

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
)

func serverWithFlags(t *testing.T, flags ...string) *testenv.ZooKeeper {
	server := testenv.NewZooKeeper(t, "forceSync=no")
	server.JavaFlags = append(server.JavaFlags, flags...)
	server.Start(t)
	server.Await(t)
	return server
}

func TestInteropMoreSeedsOfWatchesThatShareAPath(t *testing.T) {
	t.Parallel()
	server := serverWithFlags(t)
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed+1), func(t *testing.T) { playWatches(t, server, rand.New(rand.NewPCG(seed+1, 0))) })
	}
}

func TestInteropTheServerDeletesNodesWithATTLAndEmptiedContainers(t *testing.T) {
	t.Parallel()
	server := serverWithFlags(t, "-Dzookeeper.extendedTypesEnabled=true", "-Dznode.container.checkIntervalMs=50")
	_, conn := lastingClient(t, server.Address)
	ctx := testenv.Context(t)
	for _, ops := range [][]Op{
		{Create("/longest", nil, Persistent).WithTTL(MaxTTL)},
		{Create("/box", nil, Container), Create("/box/brief-", nil, Sequential).WithTTL(100 * time.Millisecond)},
		{Create("/brief", nil, Persistent).WithTTL(100 * time.Millisecond)},
	} {
		_, err := conn.Commit(ctx, ops...)
		testenv.Must(t, err)
	}
	testenv.Wait(t, "one node to be left", func() bool {
		names, err := conn.Children(ctx, "/", nil)
		testenv.Must(t, err)
		return showNames(names) == "longest"
	})
}

func TestInteropAThrottledWriteHasATypedErrorAndIsNotApplied(t *testing.T) {
	t.Parallel()
	server := serverWithFlags(t, "-Dzookeeper.throttled_op_wait_time=100",
		"-Dzookeeper.request_throttle_max_requests=1", "-Dzookeeper.request_throttle_stall_time=5")
	config, ctx := target(server.Address), testenv.Context(t)
	config.Chroot, config.SessionTimeout = "", 40*time.Second
	conn := liveConn(t, connect(t, config))
	var applied, throttled atomic.Int32
	testenv.Wait(t, "a write to be throttled", func() bool {
		calls := make([]struct{}, 900)
		testenv.Must(t, Each(len(calls), calls, func(int, struct{}) error {
			switch _, err := conn.Commit(ctx, Set("/", nil, AnyVersion)); {
			case err == nil:
				applied.Add(1)
			case errors.Is(err, ErrThrottled) && Passing(err) && !errors.Is(err, ErrLinkLost):
				throttled.Add(1)
			default:
				return err
			}
			return nil
		}))
		return throttled.Load() > 0
	})
	var node Node
	testenv.Wait(t, "a read", func() bool {
		var err error
		node, err = conn.Get(ctx, "/", nil)
		return err == nil
	})
	if node.Version != applied.Load() {
		t.Errorf("%d writes have succeeded and %d were throttled, but the version is %d", applied.Load(), throttled.Load(), node.Version)
	}
}

func TestInteropAServerThatRequiresSASLGivesATypedError(t *testing.T) {
	t.Parallel()
	server := serverWithFlags(t, "-Dzookeeper.sessionRequireClientSASLAuth=true",
		"-Dzookeeper.authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider")
	if _, err := connect(t, target(server.Address)).Conn(testenv.Context(t)); !errors.Is(err, ErrAuthRequired) || !errors.Is(err, ErrDenied) {
		t.Errorf("connecting returned %v", err)
	}
}

func TestInteropTheOptimizedWatchManagerHasOnlyOneTimeWatches(t *testing.T) {
	t.Parallel()
	server := serverWithFlags(t, "-Dzookeeper.watchManagerName=org.apache.zookeeper.server.watch.WatchManagerOptimized")
	_, conn := lastingClient(t, server.Address)
	ctx := testenv.Context(t)
	if err := conn.AddWatch(ctx, "/", true, &Watcher{}); !errors.Is(err, ErrUnsupported) {
		t.Errorf("a persistent watch returned %v", err)
	}
	w, changed := NewWatcher()
	_, err := conn.Get(ctx, "/", w)
	testenv.Must(t, err)
	_, err = conn.Commit(ctx, Set("/", nil, AnyVersion))
	testenv.Must(t, err)
	testenv.Receive(t, "the event", changed)
}
