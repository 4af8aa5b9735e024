//go:build linux && cluster

package e2e

import (
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// throughEachFault runs the tests of failover_test.go on a store that onEachStore leaves out.
// newCluster returns a cluster on an empty store, and that store's place.
func throughEachFault(t *testing.T, newCluster func(t *testing.T, lease time.Duration) (*cluster.Cluster, testenv.Place)) {
	// It is first and alone, for the reason that its own test gives.
	t.Run("short outage", func(t *testing.T) {
		c, place := newCluster(t, sturdy)
		shortOutage(t, c, place)
	})
	run := func(name string, lease time.Duration, test func(*testing.T, *cluster.Cluster)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, _ := newCluster(t, lease)
			test(t, c)
		})
	}
	for name, kill := range kills {
		run("killed "+name, endless, kill.twice)
	}
	run("killed standby", endless, killedStandby)
	run("long drain", sturdy, longDrain)
	run("ignored TERM", endless, ignoredTerm)
	run("frozen member", lease, frozenMember)
	run("frozen guard", lease, frozenGuard)
	run("dead host", lease, deadHost)
	run("short pause", sturdy, shortPause)
	run("start together", endless, startTogether)
	for name, outlastSession := range map[string]bool{"short black hole": false, "long black hole": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, place := newCluster(t, lease)
			blackHole(t, c, place, outlastSession)
		})
	}
}
