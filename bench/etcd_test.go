//go:build linux && bench

package bench

import (
	"os/exec"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/testenv"
)

// TestEtcdElection runs baton beside the election of etcd's Go client, on one stock server.
func TestEtcdElection(t *testing.T) {
	server, program := testenv.StartEtcd(t), testenv.Build(t, "bench/peers/etcdelection", "-tags=bench")
	shortest := batonContender(t, "etcd://"+server.Address, format.MinLease)
	shortest.name = "baton at its shortest lease"
	contenders := []contender{
		batonContender(t, "etcd://"+server.Address, shortLease),
		{"etcd", server.Address, func(address, path, id, acts string, _ int) *exec.Cmd {
			return exec.Command(program, address, path, id, acts)
		}},
	}
	times := make(results)
	t.Run(resigned, func(t *testing.T) {
		contests := []*contest{contenders[0].three(t, 0), contenders[1].three(t, 0)}
		contests[1].members["a"].AwaitLog("TTL of 2 s")
		// They take turns, so that noise hits both alike.
		for range resignations {
			for i, l := range contests {
				times.add(resigned, contenders[i].name, l.resign())
				time.Sleep(30 * time.Millisecond)
			}
		}
	})
	for _, c := range append(contenders, shortest) {
		measureFaults(t, c, 20, times)
	}
	faults := []string{killed, frozen, successorFrozen, resigned}
	if t.Failed() || len(times) < len(faults) {
		return
	}
	for _, fault := range faults {
		for _, name := range []string{"baton", shortest.name} {
			if ours, theirs := times[fault][name], times[fault]["etcd"]; len(ours) > 0 {
				speedUp := float64(theirs.median()) / float64(ours.median())
				judge(fault+", on etcd: 4 times as fast as its own election", speedUp >= 4, "%.1f times; %s %v; etcd %v", speedUp, name, ours, theirs)
			}
		}
	}
}
