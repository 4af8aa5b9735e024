//go:build linux

package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

func startLock(c *cluster.Cluster, id string, command []string, flags ...string) *testenv.Process {
	cmd := c.MemberCommand(id, command, flags...)
	cmd.Args[1] = "lock"
	return c.Launch(id, cmd)
}

func TestALockRunsItsCommandOnce(t *testing.T) {
	onEachStore(t, endless, func(t *testing.T, c *cluster.Cluster) {
		holder := startLock(c, "a", c.Actor(), "--wait=0")
		term, log := c.AwaitWhole(testenv.Term{}), newHookLog(t)
		assertRefused(t, startLock(c, "impatient", shell(log.note("ran")), "--wait=0"), 1, "a holds billing")
		assertRefused(t, startLock(c, "unsure", shell(log.note("ran")), "--wait", ""), 2, "not a length of time")
		b := startLock(c, "b", shell(log.note("began")+"; sleep 0.1; "+log.note("ended")+"; exit 7"))
		c.AwaitMembers("a", "b")
		last := startLock(c, "c", shell(log.note("ran")), "--wait=1h")
		c.AwaitMembers("a", "b", "c")

		holder.Signal(syscall.SIGTERM)
		assertRefused(t, holder, 1, "before the command had finished")
		c.AssertGone(term)
		assertEqual(t, "the command's code", b.ExitCode(), 7)
		assertEqual(t, "the last one's code", last.ExitCode(), 0)
		assertEqual(t, "that it logs its routine", strings.Contains(last.Stderr(), "INFO"), false)
		if lines := log.lines(); !slices.Equal(lines, []string{"b began", "b ended", "c ran"}) {
			t.Errorf("the commands wrote %q", lines)
		}
		c.AwaitMembers()
	})
}

func TestALostLockStopsItsCommand(t *testing.T) {
	onEachStore(t, lease, func(t *testing.T, c *cluster.Cluster) {
		holder := startLock(c, "a", c.Actor())
		term := c.AwaitWhole(testenv.Term{})
		holder.Signal(syscall.SIGSTOP)
		startLock(c, "b", c.Actor())
		c.AwaitWhole(term)
		c.AssertGone(term)
		holder.Signal(syscall.SIGCONT)
		assertRefused(t, holder, 1, "the lock was lost")
	})
}

// A limit on the size of files stands for a full disk, which only root can make.
func TestALockGivesUpOnAFullDiskAndWarnsOnce(t *testing.T) {
	t.Parallel()
	for name, used := range map[string]bool{"a new group": false, "a free lock": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := onFiles(t, endless)
			if used {
				assertEqual(t, "the first caller's code", startLock(c, "a", shell("true")).ExitCode(), 0)
			}
			// The log goes through a pipe, which has no size.
			cmd := exec.CommandContext(testenv.Context(t), "sh", "-c", `ulimit -f 0; exec "$@"`, "sh", c.Binary, "lock", "--store", c.Store,
				"--group", cluster.Group, "--wait=2s", "--log-level=debug", "--", "echo", "it ran")
			output, _ := cmd.CombinedOutput()
			log := string(output)
			assertEqual(t, "the exit code", cmd.ProcessState.ExitCode(), 1)
			assertContains(t, log, "file too large; check that the store has room")
			assertEqual(t, "the number of warnings", strings.Count(log, "cannot take part"), 1)
			assertEqual(t, "that it claims to have recovered", strings.Contains(log, "in touch"), false)
			assertEqual(t, "that the command ran", strings.Contains(log, "it ran"), false)
		})
	}
}
