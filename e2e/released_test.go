//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// mixed is a group whose member a is of one build, and b of the other. a comes first, and so makes the group.
type mixed struct {
	*cluster.Cluster
	builds map[string]string
}

// as makes the next members and operators' commands those of a member's build.
func (m mixed) as(id string) *cluster.Cluster {
	m.Binary = m.builds[id]
	return m.Cluster
}

func TestReleasedMembersShareAGroupWithOurs(t *testing.T) {
	// Before the parallel tests begin, so that the compiler starves none of their members.
	released, ours := testenv.Released(t), program(t)
	t.Parallel()
	for direction, builds := range map[string]map[string]string{
		"upgrade":   {"a": released, "b": ours},
		"downgrade": {"a": ours, "b": released},
	} {
		onStores := func(name string, lease time.Duration, test func(*testing.T, mixed)) {
			t.Run(direction+"/"+name, func(t *testing.T) {
				onEachStore(t, lease, func(t *testing.T, c *cluster.Cluster) { test(t, mixed{c, builds}) })
			})
		}
		onStores("handover and pause", endless, mixedHandoverAndPause)
		onStores("failover", lease, mixedFailover)
		onStores("cron", endless, mixedCron)
		t.Run(direction+"/tasks", func(t *testing.T) {
			t.Parallel()
			mixedTasks(t, mixed{onZooKeeper(t, endless).Cluster, builds})
		})
	}
}

func mixedHandoverAndPause(t *testing.T, m mixed) {
	m.as("a").Join("a")
	term := m.AwaitWhole(testenv.Term{})
	m.as("b").Join("b")
	next := func(id string, clean bool) {
		t.Helper()
		previous := term.ID
		term = m.AwaitWhole(term)
		assertEqual(t, "the successor", term.ID, id)
		assertPrevious(t, term, previous, clean)
	}
	m.as("b").MustOperate("handover", "--to=b")
	next("b", true)

	// The pause outlives the other build's writes, and keeps its standby from taking over.
	m.as("b").MustOperate("pause")
	m.Members["b"].Kill()
	m.as("a").AwaitMembers("a")
	assertEqual(t, "the pause", m.Status().Paused, true)
	m.as("b").Join("b")
	next("b", false)
	m.as("a").MustOperate("resume")
	m.Members["b"].Kill()
	next("a", false)

	for _, id := range []string{"a", "b"} {
		var holders string
		for _, entry := range m.as(id).History() {
			holders += fmt.Sprint(entry.ID, ":", entry.Clean, " ")
		}
		assertEqual(t, "the history that "+id+"'s build shows", holders, "a:true b:false b:false a:false ")
	}
}

// The log of acts fails the test if b misses a's renewals, or comes too soon after them.
func mixedFailover(t *testing.T, m mixed) {
	m.as("a").Join("a")
	m.AwaitWhole(testenv.Term{})
	m.as("b").Join("b")
	m.AwaitActAfter(clock.Now() + lease*3/2)
	m.KillHost("a")
	assertEqual(t, "the successor", m.AwaitActAfter(clock.Now()).ID, "b")
}

func mixedCron(t *testing.T, m mixed) {
	starts := newHookLog(t)
	for _, id := range []string{"a", "b"} {
		joinCron(m.as(id), id, shell(starts.note("$BATON_SCHEDULED_TIME")), everySecond)
		awaitEntry(t, m.Cluster, cron.Succeeded)
	}
	m.Members["a"].Kill()
	testenv.Wait(t, "a run of b's", func() bool {
		return slices.ContainsFunc(cronHistory(t, m.Cluster), func(e cron.Entry) bool { return e.Member == "b" && e.Outcome == cron.Succeeded })
	})
	m.Members["b"].Signal(syscall.SIGTERM)
	assertEqual(t, "b's exit code", m.Members["b"].ExitCode(), 0)

	for _, reader := range []string{"a", "b"} {
		entries, claims := cronHistory(t, m.as(reader)), make(map[string]bool)
		for i, e := range entries {
			assertEqual(t, "the time of the next entry", e.Scheduled.Sub(entries[0].Scheduled), time.Duration(i)*time.Second)
			claims[fmt.Sprint(e.Member, e.Scheduled.Unix())] = true
		}
		for _, line := range starts.lines() {
			id, text, _ := strings.Cut(line, " ")
			at, err := time.Parse(time.RFC3339, text)
			testenv.Must(t, err)
			claim := fmt.Sprint(id, at.Unix())
			assertEqual(t, "that the start "+line+" is the only one of its entry", claims[claim], true)
			delete(claims, claim)
		}
	}
}

func mixedTasks(t *testing.T, m mixed) {
	// The first attempt at "hang" lasts until its worker is killed.
	command := shell(`p=$(cat); [ "$p$BATON_ATTEMPT" = hang1 ] && exec sleep 600; printf %s "$p"`)
	submit := func(by, payload string) string {
		return strings.TrimSpace(task(m.as(by), "submit", payload).Stdout())
	}
	// Small payloads travel with their assignment, and large ones do not.
	roundTrips := func() {
		t.Helper()
		for _, payload := range []string{"small", strings.Repeat("x", 64<<10)} {
			for by, reader := range map[string]string{"a": "b", "b": "a"} {
				id := submit(by, payload)
				assertEqual(t, "that the result is the payload", task(m.as(reader), "result", "--wait=40s", id).Stdout() == payload, true)
			}
		}
	}
	joinWorker(m.as("a"), "a", command)
	roundTrips()
	hung := submit("b", "hang")
	testenv.Wait(t, "the task to run", func() bool { return strings.Contains(task(m.Cluster, "list", "--state=running").Stdout(), hung) })
	// a is the master, and its one place is taken, so it assigns these to b.
	joinWorker(m.as("b"), "b", command)
	roundTrips()
	m.as("a").MustOperate("handover", "--to=b")
	m.Members["a"].Kill()
	assertEqual(t, "the result of the lost worker's task", task(m.as("a"), "result", "--wait=40s", hung).Stdout(), "hang")
}
