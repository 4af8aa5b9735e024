//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// contend starts "baton zk RECIPE /leader", and waits until so many are in the line.
func (z zooCluster) contend(t *testing.T, recipe, id string, inLine int, command []string, flags ...string) *testenv.Process {
	args := slices.Concat([]string{"zk", recipe, "--id", id, "/leader"}, flags, []string{"--"}, command)
	cmd := cluster.Command(z.Binary, args...)
	cmd.Env = append(cmd.Env, "BATON_STORE="+z.Store)
	p, admin := z.Launch(id, cmd), z.server.Admin(t)
	testenv.Wait(t, id+" to be in line", func() bool { names, _, _ := admin.Children(z.chroot + "/leader"); return len(names) == inLine })
	return p
}

func TestZKLatchSupervisesItsCommand(t *testing.T) {
	t.Parallel()
	type scene struct {
		zooCluster
		a     *testenv.Process
		relay *testenv.Relay
	}
	for name, test := range map[string]struct {
		session string
		fault   func(scene)
		// mend is set if a is to join the line again.
		mend func(scene)
	}{
		"TERM":          {"40s", func(s scene) { s.a.Signal(syscall.SIGTERM) }, nil},
		"member killed": {"40s", func(s scene) { s.a.Kill() }, nil},
		"guard killed":  {"40s", func(s scene) { _ = syscall.Kill(s.Guard("a"), syscall.SIGKILL) }, nil},
		"member frozen": {"4s", func(s scene) { s.a.Signal(syscall.SIGSTOP) }, func(s scene) { s.a.Signal(syscall.SIGCONT) }},
		"guard frozen":  {"4s", func(s scene) { _ = syscall.Kill(s.Guard("a"), syscall.SIGSTOP) }, func(scene) {}},
		"cut off":       {"4s", func(s scene) { s.relay.BlackHole() }, func(s scene) { s.relay.Heal() }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scene{zooCluster: onZooKeeper(t, lease)}
			var through string
			s.relay, through = s.relayed(t)
			s.a = s.contend(t, "latch", "a", 1, s.Actor(), through, "--session-timeout", test.session)
			first := s.AwaitWhole(testenv.Term{})
			b := s.contend(t, "latch", "b", 2, s.Actor())
			test.fault(s)
			second := s.AwaitWhole(first)
			assertEqual(t, "the successor", second.ID, "b")
			s.AssertGone(first)
			switch name {
			case "TERM":
				assertEqual(t, "the exit code", s.a.ExitCode(), 0)
			case "member killed":
				s.a.AwaitLog("released=true")
			case "guard killed":
				assertRefused(t, s.a, 1, "the guard was killed")
			default:
				test.mend(s)
				b.Signal(syscall.SIGTERM)
				assertEqual(t, "who leads next", s.AwaitWhole(second).ID, "a")
			}
		})
	}
}

func TestZKLockRunsOnceOrFails(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, lease)
	once := z.Baton("zk", "lock", "--id=x", "/leader", "--", "sh", "-c", `echo "$BATON_ID $((BATON_TOKEN > 0))"; exit 7`)
	assertEqual(t, "the code and output", fmt.Sprint(once.ExitCode(), once.Stdout()), "7x 1\n")

	holder := z.contend(t, "lock", "a", 1, z.Actor())
	term := z.AwaitWhole(testenv.Term{})
	assertRefused(t, z.Baton("zk", "lock", "--wait=0", "/leader", "--", "true"), 1, "is held")
	assertRefused(t, z.Baton("zk", "lock", "--wait=1s", "/leader", "--", "true"), 1, "after 1s")
	waiter := z.contend(t, "lock", "b", 2, shell("true"))
	assertContains(t, z.Baton("zk", "tree", "--data", "/leader").Stdout(), "(ephemeral) = a\n  _c_")
	waiter.Signal(syscall.SIGTERM)
	assertRefused(t, waiter, 1, "before the command had finished")
	z.server.Admin(t).DeleteTree(z.chroot + "/leader")
	assertRefused(t, holder, 1, "its node was deleted")
	z.AssertGone(term)
}

func TestZKTreeGetAndWatch(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, lease)
	admin := z.server.Admin(t)
	admin.Put(z.chroot+"/app/b/deep", "\x00\x01")
	admin.Put(z.chroot+"/app/a", "two\nlines")
	assertEqual(t, "the tree", z.Baton("zk", "tree", "--data", "/app/").Stdout(), "/app\n  a = two\\nlines\n  b\n    deep = 0x0001\n")
	assertEqual(t, "the top", z.Baton("zk", "tree", "--depth=1").Stdout(), "/\n  app (2 below)\n")
	assertEqual(t, "the data", z.Baton("zk", "get", "/app/b/deep").Stdout(), "\x00\x01")
	assertContains(t, z.Baton("zk", "get", "/app/b/deep", "--json").Stdout(), `"data_base64": "AAE="`, `"version": 1`)
	var nodes []struct{ Path string }
	testenv.Must(t, json.Unmarshal([]byte(z.Baton("zk", "tree", "--json", "/app/b").Stdout()), &nodes))
	assertEqual(t, "the nodes", fmt.Sprint(nodes), "[{/app/b} {/app/b/deep}]")

	watch := testenv.Start(t, cluster.Command(z.Binary, "zk", "watch", "--store", z.Store, "/app"))
	awaitOutput(t, watch, "synced")
	admin.Put(z.chroot+"/app/a", "new")
	awaitOutput(t, watch, "updated /app/a = new\n")
	admin.DeleteTree(z.chroot + "/app/b")
	awaitOutput(t, watch, "removed /app/b\n")
	watch.Signal(syscall.SIGINT)
	assertEqual(t, "the exit code and the number of nodes added", fmt.Sprint(watch.ExitCode(), strings.Count(watch.Stdout(), "added")), "0 4")

	assertRefused(t, z.Baton("zk", "get", "/none"), 1, "does not exist")
	assertRefused(t, z.Baton("zk", "get", "app"), 2, "start it with a slash")
	assertRefused(t, z.Baton("zk", "latch", "app", "--", "true"), 2, "start it with a slash")
	assertRefused(t, z.Baton("zk", "latch", "/app"), 2, "a path and a command")
	assertRefused(t, z.Baton("zk", "tree", "--store=local"), 2, "only on ZooKeeper")
}
