//go:build linux

package zkstore

import (
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/zk"
)

func TestAReadTellsOfAnOutageButNotOfOneServerThatIsDown(t *testing.T) {
	server := testenv.SharedZooKeeper(t)
	afterOutage := func(servers ...string) bool {
		s := Open(zk.Config{Target: zk.Target{Servers: servers, Chroot: testenv.Chroot()}, Logger: slog.New(slog.DiscardHandler)})
		defer s.Close()
		snapshot, err := s.Load(testenv.Context(t), "g", store.Query{})
		testenv.Must(t, err)
		return snapshot.SinceOutage > 0
	}
	var dials atomic.Int32
	relay := testenv.NewRelay(t, server.Address)
	relay.Edit(func(hello []byte) []byte {
		if dials.Add(1) <= 2 {
			return nil
		}
		return hello
	})
	if !afterOutage(relay.Address) {
		t.Error("two rounds of failures went untold")
	}
	// The servers are tried in a random order.
	for range 5 {
		if afterOutage(testenv.FreeAddress(t), server.Address) {
			t.Error("one server that is down counts as an outage")
		}
	}
}
