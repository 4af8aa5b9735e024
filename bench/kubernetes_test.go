//go:build linux && bench

package bench

import (
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// groupsAtOnce lets the waits for client-go's long lease overlap.
const groupsAtOnce = 5

// leaseContender is an election on a Lease, with one choice of times.
type leaseContender struct {
	title string
	// cycle is the time in which renewals and retries repeat.
	cycle  time.Duration
	rounds int
	on     func(testenv.Place) contender
}

func batonOnKubernetes(t *testing.T, lease time.Duration) leaseContender {
	program := testenv.Build(t, "internal/testenv/libmember", "-tags=bench")
	return leaseContender{fmt.Sprint("baton, lease ", lease), lease / 4, 3, func(place testenv.Place) contender {
		return contender{"baton", place.URL(), func(url, _, id, acts string, _ int) *exec.Cmd {
			return cluster.Command(program, url, lease.String(), id, acts)
		}}
	}}
}

func clientGo(t *testing.T, lease, renewDeadline, retry time.Duration, rounds int) leaseContender {
	program := testenv.LeaderElection(t)
	return leaseContender{fmt.Sprintf("client-go, %v/%v/%v", lease, renewDeadline, retry), retry, rounds, func(place testenv.Place) contender {
		return contender{"client-go", place.Kubeconfig(place.Address), func(kubeconfig, _, id, acts string, _ int) *exec.Cmd {
			return exec.Command(program, kubeconfig, place.Name, cluster.Group, id, acts, lease.String(), renewDeadline.String(), retry.String())
		}}
	}}
}

func TestKubernetesBesideClientGo(t *testing.T) {
	ours := batonOnKubernetes(t, time.Second)
	stock := clientGo(t, 15*time.Second, 10*time.Second, 2*time.Second, 2)
	// It compares times in whole seconds, so under a lease of 1 s it can take a live leader for dead.
	quick := clientGo(t, 2*time.Second, time.Second, 100*time.Millisecond, 3)
	contenders, server := []leaseContender{ours, stock, quick}, testenv.StartKubernetes(t)
	t.Run("requests", func(t *testing.T) {
		countRequests(t, server, append(contenders, batonOnKubernetes(t, baton.DefaultLease)))
	})

	times, overlaps := make(results), make(results)
	for _, fault := range []string{killed, frozen, resigned} {
		for round := range ours.rounds {
			for _, c := range contenders {
				if round < c.rounds {
					t.Run(c.title+"/"+fault, func(t *testing.T) { c.measure(t, server, fault, times, overlaps) })
				}
			}
		}
	}
	if t.Failed() || len(times) < 3 {
		return
	}
	for _, fault := range []string{killed, frozen, resigned} {
		for _, c := range contenders {
			report(fault+", "+c.title, times[fault][c.title])
			// Their lengths would only tell how long this test has kept a leader frozen.
			runs := overlaps[fault][c.title]
			twice := slices.DeleteFunc(slices.Clone(runs), func(length time.Duration) bool { return length == 0 })
			report(fault+", two leaders, "+c.title, fmt.Sprintf("in %d of %d runs", len(twice), len(runs)))
		}
	}
	for _, fault := range []string{killed, frozen} {
		speedUp := float64(times[fault][stock.title].median()) / float64(times[fault][ours.title].median())
		judge(fault+": 10 times as fast as client-go's defaults", speedUp >= 10, "%.1f times", speedUp)
	}
	handover, theirs := times[resigned][ours.title].median(), times[resigned][quick.title].median()
	judge(resigned+": no slower than client-go with a short retry", handover <= theirs, "%s against %s", ms(handover), ms(theirs))
}

// measure causes a fault in each of several new groups, one after another.
func (c leaseContender) measure(t *testing.T, server *testenv.Kubernetes, fault string, times, overlaps results) {
	var contests [groupsAtOnce]*contest
	for i := range contests {
		contests[i] = c.on(server.Place()).three(t, 0)
	}
	var began [groupsAtOnce]time.Duration
	for i, l := range contests {
		settle(c.cycle)
		// The term may have changed while the other groups started.
		l.term = l.AwaitActAfter(clock.Now())
		switch began[i] = clock.Now(); fault {
		case killed:
			l.members[l.term.ID].Signal(syscall.SIGKILL)
		case frozen:
			l.members[l.term.ID].Signal(syscall.SIGSTOP)
		case resigned:
			_, err := fmt.Fprintln(l.stdin[l.term.ID], "resign")
			testenv.Must(t, err)
		}
	}
	var next [groupsAtOnce]testenv.Term
	for i, l := range contests {
		next[i] = l.AwaitNext(l.term)
		l.members[l.term.ID].Signal(syscall.SIGCONT)
	}
	time.Sleep(c.cycle + 500*time.Millisecond)
	for i, l := range contests {
		if fault == resigned {
			began[i] = l.Refresh(l.term).Last
		}
		times.add(fault, c.title, next[i].First-began[i])
		overlaps.add(fault, c.title, overlap(l.Acts, l.term, next[i]))
	}
}

// countRequests reads from the audit log what an idle group of three asks of the server.
func countRequests(t *testing.T, server *testenv.Kubernetes, contenders []leaseContender) {
	const window = 30 * time.Second
	var namespaces []string
	for _, c := range contenders {
		place := server.Place()
		c.on(place).three(t, 0)
		namespaces = append(namespaces, place.Name)
	}
	from := time.Now().Add(2 * time.Second)
	time.Sleep(time.Until(from) + window + time.Second)
	requests := server.Requests()
	for i, c := range contenders {
		total, kinds := 0, make(map[string]int)
		for _, r := range requests {
			if at := r.RequestReceivedTimestamp.Sub(from); r.ObjectRef.Namespace == namespaces[i] && at >= 0 && at < window {
				total++
				kinds[r.Verb+" "+r.ObjectRef.Resource]++
			}
		}
		var parts []string
		for _, kind := range slices.Sorted(maps.Keys(kinds)) {
			parts = append(parts, fmt.Sprintf("%s %.2f", kind, float64(kinds[kind])/window.Seconds()))
		}
		if total == 0 {
			t.Errorf("the audit log has no request of %s", c.title)
		}
		report("Requests a second from a group of three, "+c.title, fmt.Sprintf("%.2f (%s)", float64(total)/window.Seconds(), strings.Join(parts, ", ")))
	}
}
