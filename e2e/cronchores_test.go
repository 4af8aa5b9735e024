//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// chores runs the commands for one group's jobs.
type chores struct {
	*cluster.Cluster
	t *testing.T
}

// run checks a command's exit code, and that its output has some texts.
func (c chores) run(code int, line string, wants ...string) *testenv.Process {
	c.t.Helper()
	words := strings.Fields(line)
	p := c.Baton(slices.Concat([]string{"cron", words[0], "--group", cluster.Group}, words[1:])...)
	if p.ExitCode() != code {
		c.t.Fatalf("cron %s exited with %d, want %d: %s%s", line, p.ExitCode(), code, p.Stdout(), p.Stderr())
	}
	assertContains(c.t, p.Stdout()+p.Stderr(), wants...)
	return p
}

func (c chores) awaitJob(name, what string, holds func(cron.Summary) bool) {
	c.t.Helper()
	testenv.Wait(c.t, name+" "+what, func() bool {
		var jobs []cron.Summary
		testenv.Must(c.t, json.Unmarshal([]byte(c.run(0, "list --json").Stdout()), &jobs))
		return slices.ContainsFunc(jobs, func(job cron.Summary) bool { return job.Name == name && holds(job) })
	})
}

func hasSucceeded(job cron.Summary) bool { return !job.LastSuccess.IsZero() }

// never is a schedule whose time does not come during a test.
const never = "0 0 0 1 1 ? 2099"

func onTwoStores(t *testing.T, lease time.Duration, test func(*testing.T, *cluster.Cluster)) {
	t.Parallel()
	t.Run("zookeeper", func(t *testing.T) {
		t.Parallel()
		test(t, onZooKeeper(t, lease).Cluster)
	})
	t.Run("file", func(t *testing.T) {
		t.Parallel()
		test(t, onFiles(t, lease))
	})
}

func TestCronsChoresAcrossAFailover(t *testing.T) {
	onTwoStores(t, endless, func(t *testing.T, group *cluster.Cluster) {
		c, ticks, starts := chores{group, t}, newHookLog(t), newHookLog(t)
		c.Flags = []string{"--crontab", writeFile(t, fmt.Sprintf(`
BATON_NAME=tick
* * * * * ? %[2]s
BATON_KEEP_OUTPUT=1K
BATON_NAME=bill
%[1]s %[3]s; echo "billed on $BATON_ID"
BATON_NAME=broken
%[1]s echo "no route from $BATON_ID" >&2; exit 7
BATON_NAME=hang
%[1]s echo waiting; exec sleep 600
`, never, ticks.note("tick"), starts.note("$BATON_TRIGGER")))}
		a := joinCron(c.Cluster, "a", nil)
		c.awaitJob("tick", "to succeed", hasSucceeded)
		joinCron(c.Cluster, "b", nil)

		c.run(0, "disable --reason=audit tick", "tick is disabled since", ": audit")
		c.awaitJob("tick", "to end", func(job cron.Summary) bool { return len(job.Running) == 0 })
		ticked := len(ticks.lines())
		c.run(1, "trigger --wait broken", "failed, code 7, manual, on a", "baton cron logs")

		// With the group paused, nobody is active until it is resumed.
		c.MustOperate("pause")
		a.Signal(syscall.SIGTERM)
		a.ExitCode()
		waited := c.run(0, "trigger bill", "no member is active").Stdout()
		c.run(0, "list", "triggers waiting: 1", "failed, code 7, manual", "disabled since")
		c.MustOperate("resume")
		c.awaitJob("bill", "to succeed", hasSucceeded)
		assertEqual(t, "the output", c.run(0, "logs bill", "succeeded, manual, on b").Stdout(), "billed on b\n")
		assertEqual(t, "the output", c.run(0, "logs --failed broken").Stdout(), "no route from a\n")
		c.run(1, "logs tick", "--keep-output")

		c.run(0, "trigger hang")
		c.awaitJob("hang", "to run", func(job cron.Summary) bool { return len(job.Running) == 1 })
		c.run(0, "list", "running on b since")
		c.run(0, "stop hang", "Runs ended: 1")
		c.run(0, "logs hang", "stopped, manual, on b")
		c.run(0, "stop hang", "is not running")
		c.run(0, "history", "stopped, manual", "skipped, disabled")

		assertEqual(t, "the number of ticks", len(ticks.lines()), ticked)
		c.run(0, "enable tick", "tick is enabled")
		testenv.Wait(t, "a tick on b", func() bool { return slices.Contains(ticks.lines(), "b tick") })
		assertEqual(t, "the manual runs", len(starts.lines()), 1)
		assertContains(t, waited, "ID "+strings.TrimPrefix(starts.lines()[0], "b ")+".")
		c.run(1, "trigger bil", `did you mean "bill"`)
		c.run(1, "trigger flock", "give a job's name")
		assertContains(t, c.MustOperate("status"), "degraded", "job broken: failed")
		c.run(2, "trigger", "takes one job's name")
	})
}

func TestTriggersAroundCrashesAreNeitherLostNorStartedTwice(t *testing.T) {
	onTwoStores(t, sturdy, func(t *testing.T, group *cluster.Cluster) {
		c, starts := chores{group, t}, newHookLog(t)
		join := func(id string) {
			joinCron(c.Cluster, id, shell(starts.note("$BATON_TRIGGER")), "--schedule", never, "--name=job", "--overlap=allow")
		}
		join("a")
		c.awaitJob("job", "to be listed", func(cron.Summary) bool { return true })
		var ids []string
		trigger := func() {
			words := strings.Fields(c.run(0, "trigger job").Stdout())
			ids = append(ids, strings.TrimSuffix(words[len(words)-1], "."))
		}
		for _, pair := range [][2]string{{"a", "b"}, {"b", "a"}} {
			join(pair[1])
			trigger()
			trigger()
			c.KillHost(pair[0])
			trigger()
			c.run(0, "trigger --wait job", "succeeded, manual, on "+pair[1])
		}
		c.awaitJob("job", "to be idle", func(job cron.Summary) bool { return job.Triggers+len(job.Running) == 0 })
		entries, log := cronHistory(t, c.Cluster), strings.Join(starts.lines(), "\n")
		assertEqual(t, "the number of entries", len(entries), len(ids)+2)
		for i, id := range ids {
			at := slices.IndexFunc(entries, func(e cron.Entry) bool { return e.Trigger == id })
			if at < 0 {
				t.Fatalf("the trigger %s is not in %+v", id, entries)
			}
			// Only one that came before a crash can have been cut off, perhaps before its first line.
			count, outcome := strings.Count(log, id), entries[at].Outcome
			succeeded, cutOff := outcome == cron.Succeeded && count == 1, outcome == cron.Interrupted && count <= 1 && i%3 != 2
			if !succeeded && !cutOff {
				t.Errorf("the trigger %s is %s, and has started %d times", id, outcome, count)
			}
		}
	})
}

func TestChoresSayThatAReleasedMemberWouldIgnoreThem(t *testing.T) {
	// Before the parallel tests begin, so that the compiler starves none of their members.
	builds := map[string]string{"old": testenv.Released(t), "new": program(t)}
	t.Parallel()
	m := mixed{onFiles(t, endless), builds}
	c, gate := chores{m.Cluster, t}, t.TempDir()+"/gate"
	crontab := writeFile(t, "BATON_NAME=job\n* * * * * ? true\nBATON_NAME=slow\n* * * * * ? until [ -e "+gate+" ]; do sleep 0.1; done\n")
	for _, id := range []string{"old", "new"} {
		joinCron(m.as(id), id, nil, "--crontab", crontab)
		awaitEntry(t, m.Cluster, cron.Succeeded)
	}
	for _, command := range []string{"trigger job", "disable job", "stop slow"} {
		c.run(1, command, "the active member, old, runs an older baton")
	}
	testenv.Must(t, os.WriteFile(gate, nil, 0o600))
	c.MustOperate("handover")
	c.run(0, "trigger --wait job", "an older baton runs on old")
	c.run(0, "disable job", "an older baton runs on old, which runs disabled jobs too")

	// The released member reads what ours has stored, and its writes do not undo the disabling.
	c.MustOperate("handover")
	c.awaitJob("job", "to run on old", func(job cron.Summary) bool {
		return job.Last.Member == "old" && job.Last.Outcome == cron.Succeeded
	})
	c.run(0, "list", "runs disabled jobs too", "disabled since")
	c.MustOperate("handover")
	c.awaitJob("job", "to be skipped again", func(job cron.Summary) bool { return job.Recent[len(job.Recent)-1].Disabled })
}
