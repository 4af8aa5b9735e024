//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

func awaitActive(t *testing.T, c *cluster.Cluster, id string) {
	t.Helper()
	testenv.Wait(t, id+" to be active", func() bool {
		active := c.Status().Active
		return active != nil && active.ID == id && !active.Starting
	})
}

func TestTheRedisExamplePromotesTheReplicaWithTheMostData(t *testing.T) {
	t.Parallel()
	c, servers := onZooKeeper(t, sturdy).Cluster, make(map[string]*testenv.Redis)
	follows := func(id, master string) {
		t.Helper()
		testenv.Wait(t, id+" to follow "+master, func() bool {
			info := servers[id].Do("info", "replication")
			return strings.Contains(info, "master_port:"+testenv.Port(servers[master].Address)) && strings.Contains(info, "master_link_status:up")
		})
	}
	for _, id := range []string{"a", "b", "c"} {
		server := testenv.StartRedis(t, testenv.ReadSource(t, "examples/redis/redis.conf"))
		cmd := c.MemberCommand(id, nil, "--config", testenv.Source("examples/redis/baton.yaml"), "--advertise", server.Address,
			"--priority", map[bool]string{true: "9", false: "0"}[id == "b"])
		cmd.Env = append(cmd.Env, "REDIS_PORT="+testenv.Port(server.Address))
		servers[id] = server
		c.Launch(id, cmd).AwaitLog("msg=healthy")
		awaitActive(t, c, "a")
	}
	follows("b", "a")
	follows("c", "a")

	// b, which is first in line and has the higher priority, misses the writes.
	servers["b"].Do("replicaof", "127.0.0.1", "0")
	servers["a"].Do("eval", "for i = 1, 1000 do redis.call('set', i, i) end", "0")
	testenv.Wait(t, "c to have the keys", func() bool { return strings.TrimSpace(servers["c"].Do("dbsize")) == "1000" })
	assertEqual(t, "b's keys", strings.TrimSpace(servers["b"].Do("dbsize")), "0")

	servers["a"].Restart()
	awaitActive(t, c, "c")
	for _, id := range []string{"a", "b"} {
		follows(id, "c")
		assertEqual(t, id+"'s keys", strings.TrimSpace(servers[id].Do("dbsize")), "1000")
	}
}

func TestABadProgressOrADeclinedTermShowsInTheStatus(t *testing.T) {
	onZooKeeperAndFiles(t, func(t *testing.T, c *cluster.Cluster) {
		log, folder := newHookLog(t), t.TempDir()
		saveText(t, folder+"/progress", "hunter2")
		problem := func(text string) {
			t.Helper()
			testenv.Wait(t, text, func() bool { return strings.Contains(c.Status().Problem, text) })
		}
		c.Join("a", append(log.flags(), "--progress-cmd", "cat "+folder+"/progress", "--accept-cmd", "[ -n \"$BATON_TOKEN\" ] && exit 7")...)
		problem("must print one whole number")
		assertNoSecret(t, "the status", c.MustOperate("history")+c.Status().Problem)
		saveText(t, folder+"/progress", "\ufeff9\r\n")
		problem("it declined the term: it exited with code 7")
		c.Join("b", append(log.flags(), "--progress-cmd", "echo 1")...)
		log.await("b active after a:true")
	})
}

func TestASidecarRestartsUnderHandsOff(t *testing.T) {
	for _, end := range []string{"stopped", "killed", "frozen", "killed with its guard"} {
		t.Run(end, func(t *testing.T) {
			t.Parallel()
			c, log := onFiles(t, sturdy), newHookLog(t)
			join := func(id string) *testenv.Process {
				return c.Launch(id, c.MemberCommand(id, nil, append(log.flags(), "--no-health")...))
			}
			a := join("a")
			awaitActive(t, c, "a")
			join("b").AwaitLog("joined")
			c.MustOperate("pause", "--hands-off")
			switch end {
			case "stopped":
				a.Signal(syscall.SIGTERM)
				assertEqual(t, "the exit code", a.ExitCode(), 0)
			case "killed":
				a.Kill()
			case "frozen":
				a.Signal(syscall.SIGSTOP)
			default:
				c.KillHost("a")
			}
			testenv.Wait(t, "the term's end", func() bool { return c.Status().Active == nil })
			assertRefused(t, c.Operate("resume"), 1, "may still be active")
			assertRefused(t, c.Operate("handover", "--to", "b"), 1, "baton resume")
			if end == "frozen" {
				a.Signal(syscall.SIGCONT)
			} else {
				join("a")
			}
			awaitActive(t, c, "a")
			c.MustOperate("resume")
			c.MustOperate("handover")
			log.await("a active after :true", "a active after a:false", "a standby", "b active after a:true")
		})
	}
}

func TestHandsOffIsRefusedForACommand(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	c.Join("a")
	awaitActive(t, c, "a")
	assertRefused(t, c.Operate("pause", "--hands-off"), 1, "takes a sidecar")
}

func TestProgressAndHandsOffAreRefusedBesideAReleasedMember(t *testing.T) {
	t.Parallel()
	c := onZooKeeper(t, endless).Cluster
	c.Launch("a", c.MemberCommand("a", nil, "--no-health"))
	awaitActive(t, c, "a")
	old := c.MemberCommand("old", nil, "--no-health")
	old.Path, old.Args[0] = testenv.Released(t), testenv.Released(t)
	c.Launch("old", old).AwaitLog("joined")
	assertRefused(t, c.Operate("pause", "--hands-off"), 1, "an older baton runs on old")
	b := c.Launch("b", c.MemberCommand("b", nil, "--no-health", "--progress-cmd", "echo 1"))
	assertEqual(t, "the exit code", b.ExitCode(), 1)
	assertContains(t, b.Stderr(), "old runs an older baton", "upgrade every member first")
}

func TestAScriptKeepsCheckpointsOnlyWhileItsTermLasts(t *testing.T) {
	onZooKeeperAndFiles(t, func(t *testing.T, c *cluster.Cluster) {
		log := newHookLog(t)
		script := fmt.Sprintf(`n=$(%[1]s checkpoint get --default 0 n) && %[1]s checkpoint set n $((n - 1)) && printf 'a\n\0b' | %[1]s checkpoint set raw &&
			%[2]s && exec sleep 600`, c.Binary, log.note("read $n"))
		for _, id := range []string{"a", "b"} {
			// The store is a flag, so that the script does not inherit it.
			c.Launch(id, cluster.Command(c.Binary, "run", "--store", c.Store, "--group", cluster.Group, "--id", id, "--", "sh", "-c", script)).AwaitLog("joined")
		}
		log.await("a read 0")
		stale := fmt.Sprint(c.Status().Active.Token)
		c.MustOperate("handover")
		log.await("b read -1")
		checkpoint := func(verb string, args ...string) *testenv.Process {
			return c.Baton(append([]string{"checkpoint", verb, "--group", cluster.Group}, args...)...)
		}
		assertRefused(t, checkpoint("set", "--token", stale, "n", "5"), 1, "not the token of a present term")
		assertRefused(t, checkpoint("get", "--token", stale, "--default", "0", "n"), 1, "not the token of a present term")
		assertRefused(t, checkpoint("set", "n", "5"), 2, "BATON_TOKEN is not set")
		assertEqual(t, "the value", checkpoint("get", "n").Stdout(), "-2")
		assertEqual(t, "the bytes", checkpoint("get", "raw").Stdout(), "a\n\x00b")
		assertEqual(t, "a deletion's code", checkpoint("delete", "--token", fmt.Sprint(c.Status().Active.Token), "n").ExitCode(), 0)
		assertRefused(t, checkpoint("get", "n"), 1, "--default")
	})
}
