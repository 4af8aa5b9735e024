//go:build linux && bench

package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/store/filestore"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// TestStores takes the stores in turn, so that noise hits all alike.
func TestStores(t *testing.T) {
	server, program := stockZooKeeper(t), testenv.Build(t, "internal/testenv/libmember", "-tags=bench")
	admin := server.Admin(t)
	admin.Put("/commit", "")
	warmServer(t, server, admin)
	kinds := slices.Concat([]string{"zookeeper", "file"}, testenv.ServerKinds)
	three := func(t *testing.T, kind string) *contest {
		url := server.Address + testenv.Chroot()
		if kind == "file" {
			url = filestore.URL(filepath.Join(t.TempDir(), "store"))
		} else if kind != "zookeeper" {
			url = testenv.NewPlace(t, kind).URL()
		}
		return contender{"baton", url, func(url, _, id, acts string, _ int) *exec.Cmd {
			return cluster.Command(program, url, shortLease.String(), id, acts)
		}}.three(t, 0)
	}
	handovers, crashes := make(map[string]samples), make(map[string]samples)
	t.Run("handover", func(t *testing.T) {
		var contests []*contest
		for _, kind := range kinds {
			contests = append(contests, three(t, kind))
		}
		for range resignations {
			for i, l := range contests {
				handovers[kinds[i]] = append(handovers[kinds[i]], l.resign())
				time.Sleep(30 * time.Millisecond)
			}
		}
	})
	for range 20 {
		for _, kind := range kinds {
			t.Run(kind, func(t *testing.T) {
				l := three(t, kind)
				settle(shortLease / 4)
				began := clock.Now()
				l.members[l.term.ID].Signal(syscall.SIGKILL)
				crashes[kind] = append(crashes[kind], l.AwaitNext(l.term).First-began)
			})
		}
	}
	if t.Failed() {
		return
	}
	for _, kind := range kinds {
		judge("Crash on "+kind+": within the lease + 100 ms", crashes[kind].worst() <= shortLease+100*time.Millisecond, "%v", crashes[kind])
		ratio := float64(handovers[kind].median()) / float64(handovers["zookeeper"].median())
		if figures := fmt.Sprintf("%.1f times; %v", ratio, handovers[kind]); kind == "mysql" {
			report("Handover on mysql, which cannot notify", figures)
		} else {
			judge("Handover on "+kind+": within 3 times ZooKeeper's", ratio <= 3, "%s", figures)
		}
	}
}
