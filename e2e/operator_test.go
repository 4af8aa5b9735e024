//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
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

func assertRefused(t *testing.T, p *testenv.Process, code int, text string) {
	t.Helper()
	assertEqual(t, "the exit code", p.ExitCode(), code)
	assertContains(t, p.Stderr(), text)
}

func TestHandoverCordonAndPause(t *testing.T) {
	onEachStore(t, endless, func(t *testing.T, c *cluster.Cluster) {
		term := c.JoinThree()
		next := func(id string) {
			t.Helper()
			term = c.AwaitWhole(term)
			assertEqual(t, "the successor", term.ID, id)
		}
		for _, id := range []string{"d", "e", "f"} {
			c.Join(id)
		}
		assertRefused(t, c.Operate("handover", "--to=z"), 1, `no member "z"`)
		assertRefused(t, c.Operate("handover", "f"), 2, "--to ID")
		assertContains(t, c.MustOperate("handover", "--to=f"), "f is active")
		next("f")

		// The first three in line are cordoned, and the takeover does not wait for them.
		for _, id := range []string{"b", "c", "d"} {
			c.MustOperate("cordon", id)
		}
		c.Members["f"].Kill()
		next("e")
		c.MustOperate("cordon", "e")
		assertEqual(t, "the active member when cordon returns", c.Status().Active.ID, "a")
		next("a")
		assertRefused(t, c.Operate("cordon", "a"), 1, "--force")
		assertRefused(t, c.Operate("handover"), 1, "no healthy standby")

		c.Members["e"].Kill()
		c.Join("e").AwaitLog("cordoned=true")
		c.MustOperate("cordon", "a", "--force")
		assertRefused(t, c.Operate("handover"), 3, "no member is active")
		assertContains(t, c.Operate("status").Stdout(), "Active: none", "Cordon: b, c, d, e, a")

		assertContains(t, c.Operate("pause").Stderr(), "nobody takes over")
		c.MustOperate("uncordon", "b")
		c.MustOperate("uncordon", "c")
		c.MustOperate("handover", "--to=c")
		next("c")
		c.Members["c"].Kill()
		c.Join("c")
		next("c")
		c.Members["c"].Kill()
		c.MustOperate("resume")
		next("b")

		var holders string
		for _, entry := range c.History() {
			holders += fmt.Sprint(entry.ID, ":", entry.Clean, " ")
		}
		assertEqual(t, "the history", holders, "a:true f:false e:true a:true c:false c:false b:false ")
	})
}

func TestAGroupGetsALeaderWhenAHandoversTargetFreezes(t *testing.T) {
	onEachStore(t, lease, func(t *testing.T, c *cluster.Cluster) {
		term := c.JoinThree()
		c.Members["c"].Signal(syscall.SIGSTOP)
		assertRefused(t, c.Operate("handover", "--to=c"), 1, "c did not take the role")
		if gap := c.AwaitNext(term).First - c.Refresh(term).Last; gap < lease/2 {
			t.Errorf("the role was kept for its target for only %v", gap)
		}
	})
}

func TestThePolicyOutlivesTheRecord(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, lease)
	z.JoinThree()
	z.MustOperate("cordon", "b")
	z.AwaitActAfter(clock.Now() + lease)
	term := z.Latest()
	z.server.Admin(t).DeleteTree(z.node("lease"))
	z.AwaitNext(term)
	assertEqual(t, "the cordons", fmt.Sprint(z.Status().Cordoned), "[b]")
}

func TestPreemptionAndTheDelays(t *testing.T) {
	t.Parallel()
	c := onZooKeeper(t, endless)
	c.Flags = []string{"--reclaim-delay=1h"}
	c.Join("a")
	first := c.AwaitWhole(testenv.Term{})
	c.Join("b", "--priority=1", "--preempt-after=100ms", "--takeover-delay=300ms")
	second := c.AwaitWhole(first)
	if gap := second.First - c.Refresh(first).Last; second.ID != "b" || gap < 300*time.Millisecond {
		t.Errorf("%s followed after %v", second.ID, gap)
	}
	c.Members["b"].Kill()
	c.AwaitMembers("a")
	c.Join("b")
	assertEqual(t, "the successor of an unclean end", c.AwaitNext(second).ID, "b")
}

func TestACommandThatFailsEverywhereBacksOffAndShowsInTheHistory(t *testing.T) {
	t.Parallel()
	c := onZooKeeper(t, endless)
	for _, id := range []string{"a", "b", "c"} {
		c.Launch(id, c.MemberCommand(id, shell("exit 9"), "--restart"))
	}
	for _, member := range c.Members {
		member.AwaitLog("after=2s")
	}
	var history []baton.HistoryEntry
	testenv.Wait(t, "an entry of three terms for each member", func() bool {
		history = c.History()
		return len(history) == 3 && !slices.ContainsFunc(history, func(e baton.HistoryEntry) bool { return e.Count < 3 })
	})
	for _, entry := range history {
		assertEqual(t, "the reason", entry.Reason, "the command exited with code 9")
		// The backoffs between its terms are 0.5 s, 1 s, and then at least 2 s.
		if lasted := entry.Ended.Sub(entry.Started); lasted < 1490*time.Millisecond+time.Duration(entry.Count-3)*2*time.Second {
			t.Errorf("%s had %d terms in %v", entry.ID, entry.Count, lasted)
		}
	}
}

func TestWatchFollowsWithoutJoining(t *testing.T) {
	onEachStore(t, endless, func(t *testing.T, c *cluster.Cluster) {
		watch := func(flags ...string) *testenv.Process {
			return testenv.Start(t, cluster.Command(c.Binary, append([]string{"watch", "--store", c.Store, "--group", cluster.Group}, flags...)...))
		}
		lines, script := watch(), watch("--exec", `echo "[$BATON_ACTIVE_ID]"; cat; false`)
		awaitOutput(t, script, "[]")
		const odd = "$(echo b)"
		for _, id := range []string{"a", odd} {
			c.Launch(id, c.MemberCommand(id, []string{"sleep", "600"})).AwaitLog("joined")
			awaitOutput(t, script, "[a]")
		}
		c.MustOperate("handover")
		awaitOutput(t, script, "["+odd+"]\n{")
		c.MustOperate("pause")
		awaitOutput(t, lines, `"paused":true`)
		lines.Signal(syscall.SIGTERM)
		assertEqual(t, "the exit code", lines.ExitCode(), 0)
		var last baton.Status
		for line := range strings.Lines(lines.Stdout()) {
			testenv.Must(t, json.Unmarshal([]byte(line), &last))
		}
		assertEqual(t, "the active member", last.Active.ID, odd)
		c.AwaitMembers(odd, "a")
	})
}

func TestWatchRepeatsAFailedCommandAndNamesNoMemberThatIsStarting(t *testing.T) {
	t.Parallel()
	c, gate := onFiles(t, endless), filepath.Join(t.TempDir(), "gate")
	c.Join("a", "--on-active", awaitFile(gate))
	testenv.Wait(t, "the takeover", func() bool { return c.Status().Active != nil })
	script := testenv.Start(t, cluster.Command(c.Binary, "watch", "--store", c.Store, "--group", cluster.Group, "--exec", `echo "[$BATON_ACTIVE_ID]"; false`))
	awaitOutput(t, script, "[]\n[]\n")
	touch(t, gate)
	awaitOutput(t, script, "[a]")
}

// unregister freezes a member, so that it cannot register again, and deletes every registration.
func (z zooCluster) unregister(t *testing.T, id string) {
	z.Members[id].Signal(syscall.SIGSTOP)
	z.server.Admin(t).DeleteTree(z.node("members"))
}

func TestAValidHolderIsActiveWithoutARegistration(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, endless)
	z.Join("a")
	term := z.AwaitWhole(testenv.Term{})
	z.unregister(t, "a")
	assertContains(t, z.MustOperate("status"), fmt.Sprint("Active: a, token ", term.Token), "not registered")
	assertRefused(t, z.Operate("cordon", "a"), 1, "no other member")
	z.MustOperate("uncordon", "a")
}

func TestAGroupThatDoesNotExistIsAnErrorThatNamesTheNearest(t *testing.T) {
	onEachStore(t, endless, func(t *testing.T, c *cluster.Cluster) {
		assertOneLine(t, c.Operate("status"), 1, `no group "billing"`, "nor any other")
		for _, group := range []string{"audit", cluster.Group, "reports"} {
			assertEqual(t, "the exit code", c.Baton("lock", "--group", group, "--", "true").ExitCode(), 0)
		}
		commands := []string{"status --json", "history"}
		if strings.HasPrefix(c.Store, "zk:") {
			commands = append(commands, "status", "cron history", "cron reset", "handover", "cordon --force a", "uncordon a", "pause", "resume",
				"task list", "task result 5f1c0a9be2d34c7788a01b6e", "task cancel 5f1c0a9be2d34c7788a01b6e", "task retry 5f1c0a9be2d34c7788a01b6e")
		}
		for _, command := range commands {
			assertOneLine(t, c.Baton(append(strings.Fields(command), "--group=biling")...), 1, `no group "biling"; did you mean "billing"?`)
		}
		assertEqual(t, "the exit code for a group that has no members", c.Operate("status").ExitCode(), 3)
	})
}

func TestWatchAndSubmitMayComeBeforeTheirGroupAndWarnOfATypo(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, endless)
	assertEqual(t, "the first submission's stderr", task(z.Cluster, "submit", "x").Stderr(), "")
	assertContains(t, task(z.Cluster, "list").Stdout(), "pending")
	assertRefused(t, z.Baton("task", "submit", "--group=biling", "x"), 0, `did you mean "billing"?`)

	watch := testenv.Start(t, cluster.Command(z.Binary, "watch", "--store", z.Store, "--group=billings"))
	watch.AwaitLog(`did you mean "billing"?`)
	z.Join("a", "--group=billings")
	awaitOutput(t, watch, `"active":{"id":"a"`)
}

func TestMovingTheRoleFailsIfItBreaksAHold(t *testing.T) {
	t.Parallel()
	for _, command := range [][]string{{"handover"}, {"cordon", "a"}} {
		t.Run(command[0], func(t *testing.T) {
			t.Parallel()
			c := onFiles(t, endless)
			a := joinSidecar(t, c, "a", "--stop-timeout=100ms")
			a.await("/active", 200)
			b := joinSidecar(t, c, "b")
			a.hold().await("active")
			assertOneLine(t, c.Operate(command[0], command[1:]...), 1, "b is active", "a's term ended unclean", "a hold was still open")
			b.expect("/active", 200)
		})
	}
}

func TestAWatchThatIsCutOffIsToldThatItKnowsOfNoActiveMember(t *testing.T) {
	onEachServer(t, sturdy, func(t *testing.T, c *cluster.Cluster, place testenv.Place) {
		relay := testenv.NewRelay(t, place.Address)
		through := "--store=" + place.Via(relay.Address)
		c.Join("a", through)
		first := c.AwaitWhole(testenv.Term{})
		c.Join("b")
		watch := func(flags ...string) *testenv.Process {
			return testenv.Start(t, cluster.Command(c.Binary, append([]string{"watch", through, "--group", cluster.Group}, flags...)...))
		}
		lines, script := watch(), watch("--exec", `echo "[$BATON_ACTIVE_ID$BATON_ACTIVE_TOKEN]" $(cat)`)
		awaitLast := func(p *testenv.Process, texts ...string) {
			t.Helper()
			testenv.Wait(t, fmt.Sprint("a last line with ", texts), func() bool {
				out := strings.TrimSpace(p.Stdout())
				last := out[strings.LastIndex(out, "\n")+1:]
				return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(last, text) })
			})
		}
		awaitLast(script, fmt.Sprint("[a", first.Token, "]"))
		awaitLast(lines, `"active":{"id":"a"`)

		relay.BlackHole()
		awaitLast(script, "[] ", `"active":null`, `"error":"`)
		awaitLast(lines, `"active":null`, `"error":"`, `"id":"a","role":"standby"`)
		second := c.AwaitNext(first)
		relay.Heal()
		awaitLast(script, fmt.Sprint("[b", second.Token, "]"))
	})
}
