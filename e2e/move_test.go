//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

func TestACronGroupMovesToAnotherStore(t *testing.T) {
	released := testenv.Released(t)
	t.Parallel()
	for from, to := range map[string]string{"zookeeper": "postgres", "mysql": "zookeeper"} {
		t.Run(from+" to "+to, func(t *testing.T) {
			t.Parallel()
			old, next := cluster.New(t, program(t), testenv.NewPlace(t, from).URL(), sturdy), cluster.New(t, program(t), testenv.NewPlace(t, to).URL(), sturdy)
			builds, starts := mixed{old, map[string]string{"a": program(t), "b": released}}, newHookLog(t)
			job := shell(starts.note("$BATON_SCHEDULED_TIME"))
			awaitRun := func(c *cluster.Cluster, id string) {
				testenv.Wait(t, "a run of "+id+"'s", func() bool {
					return slices.ContainsFunc(cronHistory(t, c), func(e cron.Entry) bool { return e.Member == id && e.Outcome == cron.Succeeded })
				})
			}
			a := joinCron(builds.as("a"), "a", job, everySecond)
			awaitRun(old, "a")
			b := joinCron(builds.as("b"), "b", job, everySecond)
			builds.as("a").MustOperate("handover", "--to=b")
			awaitRun(old, "b")
			before := old.Status().Active.Token

			// The new store's file may have a member's other settings too.
			config := filepath.Join(t.TempDir(), "new.yaml")
			testenv.Must(t, os.WriteFile(config, []byte("store: '"+next.Store+"'\ngroup: other\nlease: 3s\n"), 0o600))
			assertContains(t, old.MustOperate("move", "--to-config="+config), "has moved to")
			assertContains(t, old.MustOperate("move", "--to-config="+config), "has moved to")
			joinCron(next, "c", job, everySecond)
			awaitRun(next, "c")
			assertEqual(t, "that the token has risen", next.Status().Active.Token > before, true)
			assertEqual(t, "that b's term ended clean", next.History()[1].Clean, true)

			a.AwaitLog("moved to " + next.Status().Store)
			assertEqual(t, "the warnings about the mover's jobs", strings.Count(a.Stderr(), "member=baton-move its_jobs"), 0)
			b.AwaitLog("use the baton release that wrote it")
			assertRefused(t, old.Operate("remove", "--yes"), 1, "has members")
			for _, p := range []*testenv.Process{a, b, next.Members["c"]} {
				p.Signal(syscall.SIGTERM)
				p.ExitCode()
			}
			assertContains(t, old.MustOperate("remove", "--yes"), "Its seal is kept")
			for id, reason := range map[string]string{"a": "the group has moved to", "b": "unknown format version"} {
				late := old.Launch("late", builds.as(id).MemberCommand("late", shell(starts.note("late"))))
				assertEqual(t, "a late member's exit code", late.ExitCode(), 1)
				assertContains(t, late.Stderr(), reason)
			}

			entries, claims := cronHistory(t, next), make(map[string]bool)
			for i, e := range entries {
				assertEqual(t, "the time of the next entry", e.Scheduled.Sub(entries[0].Scheduled), time.Duration(i)*time.Second)
				claims[e.Member+" "+e.Scheduled.UTC().Format(time.RFC3339)] = true
			}
			for _, line := range starts.lines() {
				assertEqual(t, "that the start "+line+" is the only one of its entry", claims[line], true)
				delete(claims, line)
			}
		})
	}
}

func TestAGroupWithTasksIsNotMovedButIsRemoved(t *testing.T) {
	t.Parallel()
	z, elsewhere := onZooKeeper(t, lease), onFiles(t, lease)
	task(z.Cluster, "submit", "payload")
	assertRefused(t, z.Operate("move", "--to="+elsewhere.Store), 1, "has tasks")
	assertRefused(t, elsewhere.Operate("status"), 1, "has no group")
	worker := joinWorker(z.Cluster, "a", shell("cat"))
	assertRefused(t, z.Operate("remove", "--yes"), 1, "stop them first")
	worker.Signal(syscall.SIGTERM)
	worker.ExitCode()
	z.MustOperate("remove", "--yes")
	groups, _, err := z.server.Admin(t).Children(filepath.Dir(z.node("")))
	testenv.Must(t, err)
	assertEqual(t, "the nodes that are left", strings.Join(groups, " "), "")
}

func TestRemoveAsksFirstAndOutwaitsADeadHolder(t *testing.T) {
	t.Parallel()
	c := onFiles(t, lease)
	c.Join("a")
	c.AwaitWhole(testenv.Term{})
	c.KillHost("a")
	c.AwaitMembers()
	remove := func(answer string) *testenv.Process {
		cmd := cluster.Command(c.Binary, "remove", "--store", c.Store, "--group", cluster.Group)
		cmd.Stdin = strings.NewReader(answer)
		return testenv.Start(t, cmd)
	}
	for _, answer := range []string{"", "no\n"} {
		p := remove(answer)
		assertEqual(t, "the exit code without a yes", p.ExitCode(), 1)
		assertContains(t, p.Stderr(), "Delete "+cluster.Group, "nothing is removed")
	}
	p := remove("Y\r\n")
	assertEqual(t, "the exit code", p.ExitCode(), 0)
	assertContains(t, p.Stderr(), "waiting for its lease")
	left, err := os.ReadDir(storeFolder(t, c))
	testenv.Must(t, err)
	assertEqual(t, "the number of files left", len(left), 0)
}

func TestAMoveKeepsTheOldStoresPasswordFromTheNew(t *testing.T) {
	t.Parallel()
	old, next := onZooKeeper(t, endless), onZooKeeper(t, endless)
	old.Env = []string{"BATON_AUTH=billing:old-secret"}
	old.Join("a")
	term := old.AwaitWhole(testenv.Term{})
	assertRefused(t, old.Operate("move", "--to="+next.Store), 2, "--to-config")
	assertEqual(t, "the token after the refusal", old.Status().Active.Token, term.Token)

	auth, config := filepath.Join(t.TempDir(), "auth"), filepath.Join(t.TempDir(), "new.yaml")
	testenv.Must(t, os.WriteFile(auth, []byte("billing:new-secret\n"), 0o600))
	testenv.Must(t, os.WriteFile(config, []byte("auth-file: "+auth+"\n"), 0o600))
	old.MustOperate("move", "--to="+next.Store, "--to-config="+config)
	assertEqual(t, "the exit code with the old password", old.Operate("history", "--store="+next.Store).ExitCode(), 1)
	next.Env = []string{"BATON_AUTH=billing:new-secret"}
	assertEqual(t, "the last token on the new store", next.History()[0].Token, term.Token)
}
