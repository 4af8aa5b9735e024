//go:build linux

package zookeeper_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/zookeeper"
)

func TestMain(m *testing.M) {
	// Short ticks allow short sessions, and containers are reaped at once. This server never crashes.
	testenv.ConfigureShared([]string{"tickTime=200", "maxSessionTimeout=600000", "forceSync=no"}, "-Dznode.container.checkIntervalMs=20", "-Dznode.container.maxPerMinute=6000000",
		"-Dzookeeper.extendedTypesEnabled=true", "-Dzookeeper.enforceQuota=true")
	testenv.Main(m)
}

const (
	// brief is a session for tests that wait for it to expire, and endless one that no wait outlasts.
	brief, endless = 3 * time.Second, 10 * time.Minute
)

// site is a chroot on the shared server.
type site struct {
	*testing.T
	server *testenv.ZooKeeper
	chroot string
	// ctx ends a call that hangs.
	ctx context.Context
}

func newSite(t *testing.T) site {
	t.Parallel()
	return siteOn(t, testenv.SharedZooKeeper(t))
}

func siteOn(t *testing.T, server *testenv.ZooKeeper) site {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return site{t, server, testenv.Chroot(), ctx}
}

func (s site) open(address string, timeout time.Duration, options ...zookeeper.Option) *zookeeper.Client {
	options = append(options, zookeeper.WithSessionTimeout(timeout), zookeeper.WithLogger(slog.New(slog.DiscardHandler)))
	client, err := zookeeper.Open(address+s.chroot, options...)
	s.must(err)
	s.Cleanup(func() { _ = client.Close() })
	return client
}

func (s site) client(options ...zookeeper.Option) *zookeeper.Client {
	return s.open(s.server.Address, endless, options...)
}

func (s site) relayed(timeout time.Duration) (*zookeeper.Client, *testenv.Relay) {
	return s.through(testenv.NewRelay, timeout)
}

// relayMaker is testenv.NewRelay, or NewOldRelay for the ways of ZooKeeper 3.5.
type relayMaker func(testing.TB, string) *testenv.Relay

// onBothVersions runs a test with a server of today, and with one that has no persistent watches.
func onBothVersions(t *testing.T, test func(site, relayMaker)) {
	t.Parallel()
	t.Run("3.8", func(t *testing.T) { test(newSite(t), testenv.NewRelay) })
	t.Run("3.5", func(t *testing.T) { test(newSite(t), testenv.NewOldRelay) })
}

func (s site) through(newRelay relayMaker, timeout time.Duration) (*zookeeper.Client, *testenv.Relay) {
	relay := newRelay(s, s.server.Address)
	client := s.open(relay.Address, timeout)
	s.must(client.Sync(s.ctx))
	return client, relay
}

func (s site) must(err error) {
	s.Helper()
	testenv.Must(s, err)
}

func (s site) is(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Errorf("got %v, want %v", err, want)
	}
}

func (s site) create(client *zookeeper.Client, path, data string) {
	s.Helper()
	_, err := client.Create(s.ctx, path, []byte(data), zookeeper.CreateOptions{Parents: true})
	s.must(err)
}

func (s site) data(client *zookeeper.Client, path string) string {
	node, err := client.Get(s.ctx, path)
	if errors.Is(err, zookeeper.ErrNoNode) {
		return "no node"
	}
	s.must(err)
	return string(node.Data)
}

// awaitChildren waits for a node to have so many, and returns them.
func (s site) awaitChildren(client *zookeeper.Client, path string, count int) (names []string) {
	s.Helper()
	testenv.Wait(s, "the children of "+path, func() bool {
		names, _ = client.Children(s.ctx, path)
		return len(names) == count
	})
	return names
}

// awaitWatches waits until the server lists just these paths below the chroot as having watches on their data.
func (s site) awaitWatches(want ...string) {
	s.Helper()
	testenv.Wait(s, fmt.Sprint("the server's watches to be ", want), func() bool {
		var paths []string
		answer := s.server.Ask("wchp")
		for line := range strings.Lines(answer) {
			if path, ours := strings.CutPrefix(line, s.chroot); ours {
				paths = append(paths, strings.TrimSpace(path))
			}
		}
		slices.Sort(paths)
		return answer != "" && slices.Equal(paths, want)
	})
}

func (s site) awaitState(client *zookeeper.Client, state zookeeper.State) {
	s.Helper()
	testenv.Wait(s, "the state "+string(state), func() bool { return client.State() == state })
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

// journal collects what another goroutine sees.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

// await compares, and then forgets, the next lines.
func (j *journal) await(t testing.TB, want ...string) {
	t.Helper()
	var got []string
	testenv.Wait(t, strings.Join(want, ", "), func() bool {
		j.mu.Lock()
		defer j.mu.Unlock()
		if len(j.lines) >= len(want) {
			got, j.lines = j.lines[:len(want)], j.lines[len(want):]
		}
		return got != nil
	})
	equal(t, "what came", strings.Join(got, ", "), strings.Join(want, ", "))
}
