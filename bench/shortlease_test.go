//go:build linux && bench

package bench

import (
	"fmt"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
)

// measureKills returns the times from the leader's kill to its successor's first act.
func measureKills(t *testing.T, c contender, runs int, cycle time.Duration) (times samples) {
	for range runs {
		t.Run(c.name, func(t *testing.T) {
			l := c.three(t, 100)
			settle(cycle)
			term, began := l.Latest(), clock.Now()
			l.members[term.ID].Signal(syscall.SIGKILL)
			times = append(times, l.AwaitNext(term).First-began)
		})
	}
	return times
}

func TestShortestLease(t *testing.T) {
	server := stockZooKeeper(t)
	ours := batonContender(t, server.Address, format.MinLease)
	t.Run("killed", func(t *testing.T) {
		ofBaton, ofCurator := measureKills(t, ours, 20, format.MinLease/4), measureKills(t, curatorContender(t, server.Address), slowRuns, 2*time.Second)
		speedUp := float64(ofCurator.median()) / float64(ofBaton.median())
		judge(killed+", lease 200 ms: 20 times as fast as Curator", speedUp >= 20, "%.1f times; %v; Curator %v", speedUp, ofBaton, ofCurator)
	})
	for name, busyLoops := range map[string]int{"idle": 0, "busy": runtime.NumCPU()} {
		t.Run(name, func(t *testing.T) {
			l := ours.three(t, 0)
			for range busyLoops {
				// The limit ends a loop even if this process is killed.
				testenv.Start(t, exec.Command("prlimit", fmt.Sprint("--cpu=", int(hold.Seconds())+1), "sh", "-c", "while :; do :; done"))
			}
			before := len(l.Terms())
			time.Sleep(*hold)
			l.AwaitActAfter(clock.Now())
			terms, none := l.Terms()[before-1:], time.Duration(0)
			for i, term := range terms[1:] {
				none += term.First - terms[i].Last
			}
			report("Lease 200 ms, "+name, fmt.Sprintf("%d terms lost in %v, which left nobody active for %s in all", len(terms)-1, *hold, ms(none)))
		})
	}
}
