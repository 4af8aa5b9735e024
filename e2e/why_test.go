//go:build linux

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

func onZooKeeperAndRedis(t *testing.T, lease time.Duration, test func(*testing.T, *cluster.Cluster)) {
	t.Parallel()
	for _, kind := range []string{"zookeeper", "redis"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, cluster.New(t, program(t), testenv.NewPlace(t, kind).URL(), lease))
		})
	}
}

// awaitProblem returns the first status whose problem has all the texts.
func awaitProblem(t *testing.T, c *cluster.Cluster, texts ...string) (status baton.Status) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log("the last problem:", status.Problem)
		}
	}()
	testenv.Wait(t, fmt.Sprintf("a problem with %q", texts), func() bool {
		status = c.Status()
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(status.Problem, text) })
	})
	return status
}

func assertMatches(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("%q does not match:\n%s", pattern, text)
	}
}

func TestStatusTellsADeadURLFromAFailingCheckAndACrashLoop(t *testing.T) {
	onZooKeeperAndRedis(t, endless, func(t *testing.T, c *cluster.Cluster) {
		dead := testenv.FreeAddress(t)
		a := joinSidecar(t, c, "a", "--health-http=http://user:hunter2@"+dead+"/?key=hunter2")
		joinSidecar(t, c, "b", "--health-cmd=echo hunter2; exit 4")
		c.Launch("c", c.MemberCommand("c", shell("echo hunter2; exit 3"), "--restart"))
		refused := "the health check failed: GET from " + dead + ": connection refused"
		status := awaitProblem(t, c, "no member can take the role", "a: "+refused,
			"b: the health check failed: its command exited with code 4", "c: the command exited with code 3")
		assertEqual(t, "the condition", status.Condition, baton.ConditionDown)
		for _, m := range status.Members {
			assertEqual(t, "that "+m.ID+" has a since", m.Since.IsZero(), false)
			assertEqual(t, "that "+m.ID+" has a next try", m.NextTry.After(m.Since), m.ID == "c")
		}
		a.expect("/ready", 503, `"reason":"`+refused, `"since":"`)
		testenv.Wait(t, "the failures to share an entry", func() bool {
			history := c.History()
			return len(history) == 1 && history[0].Count >= 3
		})
		table := c.Operate("status").Stdout()
		assertMatches(t, table, `\na +\d\S+ +- +`+regexp.QuoteMeta(refused))
		assertNoSecret(t, "what is stored", fmt.Sprint(table, c.Status(), c.History()))
	})
}

func TestAFailingFenceIsExplainedAndFillsNoHistory(t *testing.T) {
	onZooKeeperAndRedis(t, endless, func(t *testing.T, c *cluster.Cluster) {
		c.Flags = []string{"--fence=exit 7"}
		term := c.JoinThree()
		c.Members["a"].Kill()
		awaitProblem(t, c, "a is not fenced (b, c: the fence hook failed: it exited with code 7)", `baton fenced "a"`)
		testenv.Wait(t, "both to fail again", func() bool {
			history := c.History()
			return len(history) == 3 && history[1].Count > 1 && history[2].Count > 1
		})
		c.MustOperate("fenced", "a")
		c.AwaitWhole(term)
		assertMatches(t, c.MustOperate("history"), `TIMES.*\n.* 1 +unclean +the member was killed\n(.* [2-9] +unclean +the fence hook failed.*\n){2}.* 1 +active +-\n$`)
	})
}

func TestAfterAFailedStandbyHookTheHistoryDoesNotBlameTheLease(t *testing.T) {
	onZooKeeperAndRedis(t, sturdy, func(t *testing.T, c *cluster.Cluster) {
		c.Flags = []string{"--on-standby=exit 5"}
		a := joinSidecar(t, c, "a")
		a.await("/active", 200)
		b := joinSidecar(t, c, "b")
		const reason = "the on-standby hook failed: it exited with code 5"
		assertRefused(t, c.Operate("handover"), 1, reason)
		a.expect("/ready", 503, reason, `"next_try":"`)
		// Now it is the guard that runs the hook.
		last := joinSidecar(t, c, "c")
		b.Kill()
		last.await("/active", 200)
		for _, entry := range c.History()[:2] {
			assertEqual(t, "the reason of "+entry.ID, entry.Reason, reason+", so the role was not released")
		}
	})
}

func TestAllGroupsHaveOneLineEachWithProblemsFirst(t *testing.T) {
	onZooKeeperAndRedis(t, endless, func(t *testing.T, c *cluster.Cluster) {
		c.Baton("lock", "--group=a-lock", "--", "true")
		c.Baton("lock", "--group=b-moved", "--lease=200ms", "--", "true")
		elsewhere := onFiles(t, endless).Store
		assertEqual(t, "the exit code of the move", c.Baton("move", "--group=b-moved", "--to="+elsewhere).ExitCode(), 0)
		c.Baton("run", "--group=z-gone", "--id=z", "--", "sh", "-c", "exit 9")
		c.Launch("fine", c.MemberCommand("fine", shell("exec sleep 600"), "--group=a-service")).AwaitLog("active")
		sick := filepath.Join(t.TempDir(), "sick")
		term := c.JoinThree("--health-cmd=! [ -e "+sick+" ]", "--health-grace=0s", "--health-interval=50ms", "--health-timeout=1m")
		touch(t, sick)
		c.AwaitWhole(term)
		assertMatches(t, c.MustOperate("history"), ` failed +the health check failed: its command exited with code 1\n`)
		testenv.Wait(t, "a's backoff to end", func() bool {
			status := c.Status()
			return status.Condition == baton.ConditionOK && len(status.Members) == 3 && status.Members[2].ID == "a"
		})
		c.MustOperate("cordon", "--reason=a new disk", "c")

		all := c.Baton("status")
		assertEqual(t, "the exit code", all.ExitCode(), 0)
		assertMatches(t, all.Stdout(), `\nGROUP .*\nz-gone +down +- +- +no member is running \(z was last active: the command exited with code 9\); start one\n`+
			`billing +degraded +b +[01] of 2 +.*c: cordoned by \S+@\S+: a new disk\na-service +ok +fine +- +-\na-lock +free +- +- +-\n`+
			`b-moved +moved +- +- +it has moved to `+regexp.QuoteMeta(elsewhere)+`\n$`)
		var statuses []baton.Status
		testenv.Must(t, json.Unmarshal([]byte(c.Baton("status", "--json").Stdout()), &statuses))
		assertEqual(t, "the first in the JSON", fmt.Sprint(len(statuses), statuses[0].Group, " ", statuses[0].Condition), "5a-lock free")
	})
}

func TestNotesAndHandoversBesideAReleasedMember(t *testing.T) {
	released := testenv.Released(t)
	onZooKeeperAndRedis(t, endless, func(t *testing.T, c *cluster.Cluster) {
		m := mixed{c, map[string]string{"old": released, "new": program(t)}}
		m.as("old").Join("old", "--priority=1")
		term := c.AwaitWhole(testenv.Term{})
		m.as("new").Join("new")
		c.MustOperate("cordon", "--force", "--reason=a new disk", "absent")
		c.MustOperate("pause", "--reason=a migration")
		// The released member rewrites the record twice.
		c.Members["old"].Kill()
		m.as("old").Join("old", "--priority=1")
		c.AwaitWhole(term)
		assertContains(t, c.MustOperate("status"), "Active: old")
		assertMatches(t, m.as("new").MustOperate("status"), `(?s)Paused: .*since \d\S+, by \S+@\S+: a migration\n.*absent since \d\S+, by \S+@\S+: a new disk\n.*Older: .* on old\n`)

		c.MustOperate("resume")
		handover := c.Operate("handover", "--to=new")
		assertEqual(t, "the exit code", handover.ExitCode(), 0)
		assertContains(t, handover.Stderr(), `"old" runs an older baton, so "old" takes the role back if it has --preempt-after`)

		// The released build reads an entry that several terms share, and goes on after it.
		c.Launch("loop", c.MemberCommand("loop", shell("exit 3"), "--restart"))
		c.MustOperate("cordon", "--force", "old")
		c.Members["new"].Kill()
		testenv.Wait(t, "a repeated failure", func() bool {
			return slices.ContainsFunc(c.History(), func(e baton.HistoryEntry) bool { return e.Count > 1 })
		})
		term = c.Latest()
		c.MustOperate("uncordon", "old")
		c.AwaitWhole(term)
		for _, build := range []string{"old", "new"} {
			var ids []string
			for _, entry := range m.as(build).History() {
				ids = append(ids, entry.ID)
			}
			assertEqual(t, "the history that the "+build+" build shows", fmt.Sprint(slices.Compact(ids)), "[old new loop old]")
		}
	})
}

func TestAnActiveMemberKeepsItsTermWhenItsDescriptionChanges(t *testing.T) {
	onEachStore(t, endless, func(t *testing.T, c *cluster.Cluster) {
		group := openGroup(t, c.Store)
		member, err := group.NewMember(baton.Config{ID: "a", Lease: endless})
		testenv.Must(t, err)
		ctx, leave := context.WithCancel(testenv.Context(t))
		defer leave()
		testenv.Must(t, member.Run(ctx, func(ctx context.Context, _ *baton.Term) error {
			c.Join("b", "--priority=-1")
			for _, text := range []string{"a bad file", "another bad file"} {
				member.SetWarning(text)
				testenv.Must(t, member.SetMetadata("why", text))
				testenv.Wait(t, text+" in the status", func() bool {
					status := c.Status()
					return status.Problem == "a: "+text && slices.ContainsFunc(status.Members, func(m baton.MemberStatus) bool { return m.Metadata["why"] == text })
				})
			}
			testenv.Must(t, context.Cause(ctx))
			// Under this lease, only a watch can bring the news in time.
			c.Launch("operator", cluster.Command(c.Binary, "handover", "--store", c.Store, "--group", cluster.Group))
			testenv.Receive(t, "the handover", ctx.Done())
			assertEqual(t, "the cause", context.Cause(ctx), baton.ErrHandover)
			return baton.Outcome{Clean: true, Leave: true}
		}))
		assertEqual(t, "the successor", c.AwaitWhole(testenv.Term{}).ID, "b")
	})
}
