//go:build linux && bench

package bench

import (
	"context"
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
)

const (
	killed          = "Leader killed"
	frozen          = "Leader frozen"
	successorFrozen = "Leader resigns, next in line frozen"
	resigned        = "Leader resigns"
	slowRuns        = 5
	resignations    = 200
)

// results holds the times with no leader, by fault and contender.
type results map[string]map[string]samples

func (r results) add(fault, contender string, took time.Duration) {
	if r[fault] == nil {
		r[fault] = make(map[string]samples)
	}
	r[fault][contender] = append(r[fault][contender], took)
}

func (r results) speedUp(fault string) float64 {
	return float64(r[fault]["Curator"].median()) / float64(r[fault]["baton"].median())
}

// overlap returns how far a term's acts reached into the next, or zero.
func overlap(acts *testenv.Acts, term, next testenv.Term) time.Duration {
	return max(acts.Refresh(term).Last-next.First, 0)
}

func reportOverlaps(fault, contender string, overlaps samples) {
	count := 0
	for _, length := range overlaps {
		if length > 0 {
			count++
		}
	}
	report(fault+", two leaders, "+contender, fmt.Sprintf("in %d of %d runs, for up to %s", count, len(overlaps), ms(overlaps.worst())))
}

func TestPeers(t *testing.T) {
	server := stockZooKeeper(t)
	contenders := []contender{
		batonContender(t, server.Address, shortLease), curatorContender(t, server.Address), kazooContender(server.Address), etcdContender(t),
	}
	times := make(results)
	t.Run(resigned, func(t *testing.T) {
		commits := measureResignations(t, server, contenders, times)
		report("One commit", commits)
		ours, theirs := times[resigned]["baton"].median(), times[resigned]["Curator"].median()
		judge(resigned+": within Curator's + one commit", ours <= theirs+commits.median(),
			"%v against %v + %v", ours.Round(time.Microsecond), theirs.Round(time.Microsecond), commits.median().Round(time.Microsecond))
	})
	for _, c := range contenders {
		measureFaults(t, c, slowRuns, times)
	}
	faults := []string{killed, frozen, successorFrozen, resigned}
	if t.Failed() || len(times) < len(faults) {
		return
	}
	for _, fault := range faults {
		for _, c := range contenders {
			report(fault+", "+c.name, times[fault][c.name])
		}
	}
	testenv.Must(t, os.WriteFile("../docs/takeover.svg", chart(times, faults, contenders), 0o600))

	for _, fault := range []string{killed, frozen} {
		judge(fault+": within the lease + 30 ms", times[fault]["baton"].worst() <= shortLease+30*time.Millisecond, "%v", times[fault]["baton"])
		judge(fault+": 8 times faster than Curator", times.speedUp(fault) >= 8, "%.1f times", times.speedUp(fault))
	}
	judge(successorFrozen+": 20 times faster than Curator", times.speedUp(successorFrozen) >= 20, "%.1f times", times.speedUp(successorFrozen))

	for victim, target := range map[string]float64{"command": 500, "member": 300} {
		t.Run("supervised "+victim, func(t *testing.T) {
			took := newStage(t, server, "zookeeper", 10*time.Second).kill(victim, 20)
			speedUp := float64(times[killed]["Curator"].median()) / float64(took.median())
			judge(fmt.Sprintf("Supervised %s killed: %.0f times as fast as Curator", victim, target), speedUp >= target, "%.0f times; %v", speedUp, took)
		})
	}
}

// warmServer compiles the server's code for baton's transactions and for plain
// writes, as Curator's warm-up does for its creates and deletes.
func warmServer(t *testing.T, server *testenv.ZooKeeper, admin testenv.Admin) {
	client, err := baton.Open(server.Address, quiet)
	testenv.Must(t, err)
	defer client.Close()
	var warming sync.WaitGroup
	for group := range 20 {
		member, err := client.Group(fmt.Sprint("warm-", group)).NewMember(baton.Config{})
		testenv.Must(t, err)
		warming.Go(func() {
			for range 300 {
				_ = member.Run(t.Context(), func(context.Context, *baton.Term) error { return nil })
				_, _ = admin.Set("/commit", nil, -1)
			}
		})
	}
	warming.Wait()
}

// measureResignations takes the contenders in turn, so that noise hits all alike.
func measureResignations(t *testing.T, server *testenv.ZooKeeper, contenders []contender, times results) (commits samples) {
	var contests []*contest
	for _, c := range contenders {
		contests = append(contests, c.three(t, 2000))
	}
	admin := server.Admin(t)
	admin.Put("/commit", "")
	warmServer(t, server, admin)
	for run := -resignations / 2; run < resignations; run++ {
		for i, l := range contests {
			if took := l.resign(); run >= 0 {
				times.add(resigned, contenders[i].name, took)
			}
			time.Sleep(30 * time.Millisecond)
		}
		began := time.Now()
		_, err := admin.Set("/commit", make([]byte, 200), -1)
		testenv.Must(t, err)
		if run >= 0 {
			commits = append(commits, time.Since(began))
		}
	}
	return commits
}

func measureFaults(t *testing.T, c contender, peersRuns int, times results) {
	runs, cycle := peersRuns, 2*time.Second
	if c.isBaton() {
		runs, cycle = 20, shortLease/4
	}
	var overlaps samples
	for _, fault := range []string{killed, frozen, successorFrozen} {
		for range runs {
			t.Run(c.name+"/"+fault, func(t *testing.T) {
				l := c.three(t, 100)
				settle(cycle)
				leader, began := l.members[l.term.ID], clock.Now()
				switch fault {
				case successorFrozen:
					l.members["b"].Signal(syscall.SIGSTOP)
					times.add(fault, c.name, l.resign())
				case killed:
					leader.Signal(syscall.SIGKILL)
					times.add(fault, c.name, l.AwaitNext(l.term).First-began)
				case frozen:
					leader.Signal(syscall.SIGSTOP)
					next := l.AwaitNext(l.term)
					times.add(fault, c.name, next.First-began)
					leader.Signal(syscall.SIGCONT)
					time.Sleep(500 * time.Millisecond)
					overlaps = append(overlaps, overlap(l.Acts, l.term, next))
				}
			})
		}
	}
	if len(overlaps) > 0 {
		reportOverlaps("Leader frozen, then thawed", c.name, overlaps)
	}
}

// TestCutOff cuts the leader's server off from the other servers, but not from the leader.
func TestCutOff(t *testing.T) {
	const fault = "Leader's server cut off"
	ensemble := testenv.StartEnsemble(t, 3, 0)
	for _, c := range []contender{batonContender(t, "", shortLease), curatorContender(t, ""), kazooContender("")} {
		var overlaps samples
		for range 3 {
			t.Run(c.name, func(t *testing.T) {
				ensemble.Await(t)
				island, leader := ensemble.InMode(t, "follower"), ensemble.InMode(t, "leader")
				l := c.start(t, 0, island.Address, leader.Address)
				defer ensemble.CutOff(island)()
				next := l.AwaitNext(l.term)
				testenv.Wait(t, "the server to notice", func() bool { return island.Mode() == "" })
				time.Sleep(500 * time.Millisecond)
				overlaps = append(overlaps, overlap(l.Acts, l.term, next))
			})
		}
		if len(overlaps) > 0 {
			reportOverlaps(fault, c.name, overlaps)
		}
	}
}
