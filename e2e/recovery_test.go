//go:build linux

package e2e

import (
	"log/slog"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

const suspicion = "may have lost writes"

// awaitUptime waits until a Redis is sure to have been up for longer than a time.
func awaitUptime(t *testing.T, server *testenv.Redis, least time.Duration) {
	t.Helper()
	testenv.Wait(t, "the server's uptime", func() bool {
		_, rest, _ := strings.Cut(server.Do("INFO", "server"), "uptime_in_seconds:")
		seconds, err := strconv.Atoi(strings.Fields(rest)[0])
		testenv.Must(t, err)
		return time.Duration(seconds-1)*time.Second > least
	})
}

func TestANewCallerWaitsOutAHolderThatRedisForgot(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		settings []string
		snapshot bool
		cause    election.Suspicion
	}{
		"with no data":       {cause: election.Restarted},
		"with a snapshot":    {snapshot: true, cause: election.Restarted},
		"with INFO withheld": {settings: []string{"user default on nopass ~* &* +@all -info"}, cause: election.AgeUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.StartRedis(t, test.settings...)
			c, relay := cluster.New(t, program(t), "redis://"+server.Address, 2*time.Second), testenv.NewRelay(t, server.Address)
			if test.snapshot {
				assertEqual(t, "the first caller's code", startLock(c, "first", shell("true")).ExitCode(), 0)
				server.Do("SAVE")
			}
			holder := startLock(c, "a", c.Actor(), "--store=redis://"+relay.Address)
			term := c.AwaitWhole(testenv.Term{})

			// Cut off, the holder cannot tell the store what it has forgotten. The log of acts fails on an overlap.
			relay.BlackHole()
			server.Restart()
			caller := startLock(c, "b", c.Actor(), "--wait=0", "--lease=3s")
			assertEqual(t, "the successor", c.AwaitWhole(term).ID, "b")
			c.AssertGone(term)
			assertRefused(t, holder, 1, "the lock was lost")
			if log := caller.Stderr(); test.cause == election.AgeUnknown || strings.Contains(log, suspicion) {
				assertContains(t, log, string(test.cause))
			}
			assertRefused(t, startLock(c, "impatient", shell("true"), "--wait=0"), 1, "b holds billing")
		})
	}
}

func TestAStoreThatWasDownWhenFirstDialledIsNotBelieved(t *testing.T) {
	onEachServer(t, endless, func(t *testing.T, c *cluster.Cluster, place testenv.Place) {
		address := testenv.FreeAddress(t)
		caller := startLock(c, "a", c.Actor(), "--store="+place.Via(address))
		caller.AwaitLog("cannot take part")
		testenv.NewRelayAt(t, address, place.Address)
		caller.AwaitLog(string(election.WasDown))
		assertEqual(t, "that it is active", c.Status().Active != nil, false)
	})
}

func TestATimeThatMayHaveRunBeforeAPowerCutIsNotStarted(t *testing.T) {
	t.Parallel()
	server, starts := testenv.StartRedis(t), newHookLog(t)
	c := cluster.New(t, program(t), "redis://"+server.Address, lease)
	join := func(id string) *testenv.Process {
		return joinCron(c, id, shell(starts.note("$BATON_SCHEDULED_TIME")), everySecond)
	}
	join("a")
	awaitEntry(t, c, cron.Succeeded)
	server.Do("SAVE")
	saved := len(starts.lines())
	testenv.Wait(t, "runs that the snapshot lacks", func() bool { return len(starts.lines()) > saved+1 })
	c.KillHost("a")
	server.Restart()

	// The election itself no longer doubts a store that has been up for a lease.
	awaitUptime(t, server, lease)
	b := join("b")
	testenv.Wait(t, "a run on b", func() bool { return strings.Contains(strings.Join(starts.lines(), "\n"), "b ") })
	b.Signal(syscall.SIGTERM)
	b.ExitCode()
	assertEqual(t, "that b waited for the store's age", strings.Contains(b.Stderr(), suspicion), false)

	outcomes, started := make(map[int64]cron.Outcome), make(map[string]bool)
	for _, entry := range cronHistory(t, c) {
		outcomes[entry.Scheduled.Unix()] = entry.Outcome
	}
	for i, line := range starts.lines() {
		id, text, _ := strings.Cut(line, " ")
		at, err := time.Parse(time.RFC3339, text)
		testenv.Must(t, err)
		assertEqual(t, "that "+text+" started twice", started[text], false)
		if started[text] = true; id == "a" && i > saved {
			assertEqual(t, "the outcome of "+text, outcomes[at.Unix()], cron.Unknown)
		}
	}
}

// rawGroup returns a handle on the cluster's group, below the election.
func rawGroup(t *testing.T, c *cluster.Cluster) *group.Handle {
	s, err := group.Open(c.Store, storeurl.Options{Logger: slog.New(slog.DiscardHandler)})
	testenv.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s.Group(cluster.Group, group.Options{Lease: c.Lease})
}

func TestDamagedCronEntriesEndNoMember(t *testing.T) {
	onEachStore(t, sturdy, func(t *testing.T, c *cluster.Cluster) {
		assertEqual(t, "the founder's code", startLock(c, "founder", shell("true")).ExitCode(), 0)
		damaged := []format.Value{{Key: "bill", Data: []byte(`{"version":1,"mark":`)}, {Key: "empty", Data: []byte{}}}
		testenv.Must(t, rawGroup(t, c).Put(testenv.Context(t), format.CronSpace, format.Fence{}, damaged))
		a := joinCron(c, "a", shell("true"), everySecond, "--name=bill")
		a.AwaitLog("a job has ended")
		assertContains(t, a.Stderr(), "state was damaged", "bill~damaged")
		awaitEntry(t, c, cron.Succeeded)
	})
}

// A test cannot set a process's clock back, so this one drives the election itself.
func TestATokenIsAtLeastTheStoresTimeWhenTheMembersClockIsBehind(t *testing.T) {
	onEachServer(t, endless, func(t *testing.T, c *cluster.Cluster, _ testenv.Place) {
		began := time.Now()
		handle := rawGroup(t, c)
		machine := election.New(election.Config{Self: format.Member{ID: "a", Process: "p", Lease: format.MillisOf(endless)}})
		for events := []election.Event{election.Join{}}; len(events) > 0; events = events[1:] {
			for _, action := range machine.Step(election.Now{Clock: clock.Now(), Wall: began.AddDate(-10, 0, 0)}, events[0]) {
				switch action := action.(type) {
				case election.Call:
					reply := action.Perform(testenv.Context(t), handle)
					testenv.Must(t, reply.Err)
					events = append(events, reply)
				case election.Begin:
					assertEqual(t, "that the token has reached the store's time", action.Token >= began.UnixMilli(), true)
					return
				}
			}
		}
		t.Fatal("no term began")
	})
}
