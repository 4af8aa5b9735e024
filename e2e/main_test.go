//go:build linux

// Package e2e tests the binary, as real processes on real stores.
package e2e

import (
	"flag"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/store/filestore"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

func TestMain(m *testing.M) {
	flag.BoolVar(&testenv.UseReleased, "released", false, "test the released binary, to show that a new test fails there")
	testenv.Main(m)
}

var thorough = flag.Bool("thorough", false, "repeat in full what is otherwise sampled")

// repeats returns a fifth of a count, except in a soak.
func repeats(full int) int {
	if *thorough {
		return full
	}
	return full / 5
}

const (
	lease = time.Second
	// endless is a lease that no wait in a test outlasts, so a takeover under it
	// cannot have waited it out.
	endless = 10 * time.Minute
	// sturdy is a lease for tests in which a term must survive a busy machine.
	sturdy = 3 * time.Second
)

func program(t *testing.T) string {
	t.Helper()
	return testenv.Build(t, "cmd/baton", "-race")
}

func onFiles(t *testing.T, lease time.Duration) *cluster.Cluster {
	t.Helper()
	return cluster.New(t, program(t), filestore.URL(filepath.Join(t.TempDir(), "store")), lease)
}

func storeFolder(t *testing.T, c *cluster.Cluster) string {
	parsed, err := url.Parse(c.Store)
	testenv.Must(t, err)
	return parsed.Path
}

// zooCluster is a cluster under a chroot of its own.
type zooCluster struct {
	*cluster.Cluster
	server *testenv.ZooKeeper
	chroot string
}

func onZooKeeper(t *testing.T, lease time.Duration) zooCluster {
	t.Helper()
	return onServer(t, testenv.SharedZooKeeper(t), lease)
}

func onServer(t *testing.T, server *testenv.ZooKeeper, lease time.Duration) zooCluster {
	t.Helper()
	z := zooCluster{server: server, chroot: testenv.Chroot()}
	z.Cluster = cluster.New(t, program(t), z.url(server.Address), lease)
	return z
}

func (z zooCluster) url(addresses ...string) string {
	return "zk://" + strings.Join(addresses, ",") + z.chroot
}

// node returns the path of the group's node, or of one below it.
func (z zooCluster) node(name string) string {
	return filepath.Join(z.chroot, "baton", cluster.Group, name)
}

// relayed returns a relay to the server, and the flag that makes a member use it.
func (z zooCluster) relayed(t *testing.T) (*testenv.Relay, string) {
	relay := testenv.NewRelay(t, z.server.Address)
	return relay, "--store=" + z.url(relay.Address)
}

func onEachStore(t *testing.T, lease time.Duration, test func(*testing.T, *cluster.Cluster)) {
	onEachServer(t, lease, func(t *testing.T, c *cluster.Cluster, _ testenv.Place) { test(t, c) })
	t.Run("file", func(t *testing.T) {
		t.Parallel()
		test(t, onFiles(t, lease))
	})
}

func onEachServer(t *testing.T, lease time.Duration, test func(*testing.T, *cluster.Cluster, testenv.Place)) {
	t.Parallel()
	aloneOnEachServer(t, lease, test)
}

// aloneOnEachServer keeps all other tests from running meanwhile.
func aloneOnEachServer(t *testing.T, lease time.Duration, test func(*testing.T, *cluster.Cluster, testenv.Place)) {
	for _, kind := range append([]string{"zookeeper"}, testenv.ServerKinds...) {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			place := testenv.NewPlace(t, kind)
			test(t, cluster.New(t, program(t), place.URL(), lease), place)
		})
	}
}

func assertContains(t *testing.T, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

func assertEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func awaitOutput(t *testing.T, p *testenv.Process, text string) {
	t.Helper()
	testenv.Wait(t, text+" on stdout", func() bool { return strings.Contains(p.Stdout(), text) })
}

func shell(script string) []string { return []string{"sh", "-c", script} }

// alertMetrics returns those that the packaged alerts use: cron's, or the rest.
func alertMetrics(t *testing.T, ofCron bool) []string {
	all := regexp.MustCompile(`baton_\w+`).FindAllString(testenv.ReadSource(t, "packaging/alerts.yml"), -1)
	return slices.DeleteFunc(all, func(name string) bool { return strings.HasPrefix(name, "baton_cron_") != ofCron })
}
