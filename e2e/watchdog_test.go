//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// awaitSettled returns the first term once its processes are older than the kernel's cover needs.
func awaitSettled(t *testing.T, c *cluster.Cluster) testenv.Term {
	t.Helper()
	term := c.AwaitWhole(testenv.Term{})
	t.Cleanup(func() { killSurvivors(t, term.PIDs...) })
	c.AwaitActAfter(clock.Now() + time.Second)
	return term
}

// killSurvivors ends what a failed test has orphaned.
func killSurvivors(t *testing.T, pids ...int) {
	for _, pid := range pids {
		if t.Failed() && testenv.Running(pid) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

// signalBoth stops the member and its guard, so that neither sees what happens to the other.
func signalBoth(t *testing.T, member, guard int, sig syscall.Signal) {
	t.Helper()
	for _, pid := range []int{member, guard} {
		testenv.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
		testenv.Wait(t, "the stop", func() bool { return testenv.Stat(pid)[0] == "T" })
	}
	testenv.Must(t, syscall.Kill(guard, sig))
	testenv.Must(t, syscall.Kill(member, sig))
}

func TestTheKernelStopsTheCommandWhenMemberAndGuardFailTogether(t *testing.T) {
	t.Parallel()
	for kind, join := range map[string]func(*cluster.Cluster, string, []string){
		"command": func(c *cluster.Cluster, id string, command []string) {
			c.Launch(id, c.MemberCommand(id, command)).AwaitLog("joined")
		},
		"cron job": func(c *cluster.Cluster, id string, command []string) { joinCron(c, id, command, everySecond) },
		"task": func(c *cluster.Cluster, id string, command []string) {
			if joinWorker(c, id, command); id == "a" {
				task(c, "submit", "x")
			}
		},
	} {
		for fault, sig := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
			t.Run(kind+" "+fault, func(t *testing.T) {
				t.Parallel()
				c := onZooKeeper(t, sturdy).Cluster
				c.ActorFlags = []string{"-drain=1h"}
				// The actor is no child of baton's, and on a change of user the kernel forgets a parent's death signal.
				command := append(shell(`"$@"; exit`), "sh")
				if os.Geteuid() == 0 {
					command = append([]string{"setpriv", "--reuid=65534", "--inh-caps=+dac_override", "--ambient-caps=+dac_override"}, command...)
				}
				command = append(command, c.Actor()...)
				if kind == "task" {
					command = append(shell(`BATON_TOKEN=$BATON_ATTEMPT exec "$@"`), append([]string{"sh"}, command...)...)
				}
				join(c, "a", command)
				term := awaitSettled(t, c)
				signalBoth(t, c.Members["a"].PID(), c.Guard("a"), sig)
				join(c, "b", command)
				c.AwaitNext(term)
				c.AssertGone(term)
			})
		}
	}
}

func TestAMemberFrozenWithItsGuardRunsItsStandbyHookAndStandsAgain(t *testing.T) {
	t.Parallel()
	c, log := onFiles(t, sturdy), newHookLog(t)
	a := c.Join("a", "--on-standby", log.note("standby"))
	term := awaitSettled(t, c)
	b := c.Join("b")
	signalBoth(t, a.PID(), c.Guard("a"), syscall.SIGSTOP)
	second := c.AwaitWhole(term)
	c.AssertGone(term)
	a.Signal(syscall.SIGCONT)
	log.await("a standby")
	b.Signal(syscall.SIGTERM)
	assertEqual(t, "who is active next", c.AwaitNext(second).ID, "a")
}

// The member cannot tell that from the kernel's kill of a guard that was frozen too.
func TestAGuardThatIsKilledAfterItsDeadlineIsReplaced(t *testing.T) {
	t.Parallel()
	c := onFiles(t, sturdy)
	a := c.Join("a")
	term := awaitSettled(t, c)
	b, guard := c.Join("b"), c.Guard("a")
	a.Signal(syscall.SIGSTOP)
	second := c.AwaitWhole(term)
	testenv.Must(t, syscall.Kill(guard, syscall.SIGKILL))
	awaitGone(t, guard)
	a.Signal(syscall.SIGCONT)
	a.AwaitLog("started another guard")
	b.Signal(syscall.SIGTERM)
	assertEqual(t, "who is active next", c.AwaitNext(second).ID, "a")
}

func TestTheKernelSparesTheNeighboursInATerminalsPipeline(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	member, pids := c.MemberCommand("a", append(append(shell(`"$@"; exit`), "sh"), c.Actor()...)), filepath.Join(t.TempDir(), "pids")
	cmd := cluster.Command("sh", append([]string{"-c", `"$@" | sh -c 'echo $$ >"$0"; exec sleep 600' "$0"`, pids}, member.Args...)...)
	cmd.Env = member.Env
	pipeline, _ := launchOnTerminal(t, c, "a", cmd)
	term := awaitSettled(t, c)
	neighbour := awaitPIDs(t, pids, 1)[0]
	children := testenv.Children(pipeline.PID())
	baton := children[slices.IndexFunc(children, func(pid int) bool { return pid != neighbour })]
	assertEqual(t, "the command's process group", testenv.Stat(term.PIDs[0])[2], testenv.Stat(neighbour)[2])
	signalBoth(t, baton, testenv.Children(baton)[0], syscall.SIGKILL)
	awaitGone(t, term.PIDs...)
	assertEqual(t, "the lives of the neighbour and the shell", fmt.Sprint(testenv.Running(neighbour), pipeline.Exited()), "true false")
}

// No test may put the host to sleep, so this one asks the kernel which clock wakes the process.
func TestDeadlinesAreOnTheClockThatCountsSleep(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, sturdy)
	z.Join("member")
	z.Launch("hold", cluster.Command(z.Binary, "zk", "latch", "--store", z.Store, "/latch", "--", "sleep", "600")).AwaitLog("holding")
	armed := regexp.MustCompile(`clockid: 7\n(?s:.*)it_value: \((\d+), [1-9]`)
	for id, p := range z.Members {
		testenv.Wait(t, "a timer of the "+id+" on CLOCK_BOOTTIME", func() bool {
			files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", p.PID()))
			return slices.ContainsFunc(files, func(file string) bool {
				info, _ := os.ReadFile(file)
				match := armed.FindSubmatch(info)
				if match == nil {
					return false
				}
				seconds, _ := strconv.Atoi(string(match[1]))
				return seconds < 60
			})
		})
	}
}
