//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

func joinWorker(c *cluster.Cluster, id string, command []string, flags ...string) *testenv.Process {
	cmd := c.MemberCommand(id, command, flags...)
	cmd.Args = slices.Replace(cmd.Args, 1, 2, "task", "worker")
	p := c.Launch(id, cmd)
	p.AwaitLog("taking tasks")
	return p
}

func task(c *cluster.Cluster, command string, args ...string) *testenv.Process {
	return c.Baton(append([]string{"task", command, "--group", cluster.Group}, args...)...)
}

func TestTasksFromTheCommandLine(t *testing.T) {
	t.Parallel()
	c, address := onZooKeeper(t, endless).Cluster, testenv.FreeAddress(t)
	submit := func(args ...string) string { return strings.TrimSpace(task(c, "submit", args...).Stdout()) }
	early := submit("--key=k", " two words ")
	assertEqual(t, "the repeated task", submit("--key=k", " two words "), early)
	assertRefused(t, task(c, "result", early), 1, "still pending")
	worker := joinWorker(c, "a", shell(`p=$(cat); case $p in
		fail) seq 5000 >&2; exit 3;;
		hang) exec sleep 600;;
		*) sleep 600 & printf '%s|%s\0' "$p" $BATON_ATTEMPT;; esac`), "--concurrency=3", "--http", address)
	assertEqual(t, "the result", task(c, "result", "--wait=1m", early).Stdout(), " two words |1\x00")

	batch := task(c, "submit", "--wait", "--retries=1", "--backoff=1ms", "--lines", writeFile(t, "\ufeffone\r\n\r\nfail\r\nthree"))
	assertRefused(t, batch, 1, "1 of 3 tasks have no result")
	ids := strings.Fields(batch.Stdout())
	assertEqual(t, "the results", task(c, "result", ids[0]).Stdout()+task(c, "result", ids[2]).Stdout(), "one|1\x00three|1\x00")
	assertContains(t, task(c, "list", "--json", "--state=failed").Stdout(), ids[1], `"attempt": 2`, `"exit_code": 3`, `4999\n5000\n"`)
	assertRefused(t, task(c, "submit", "--wait", "--time-limit=100ms", "hang"), 1, "time limit")

	hung := submit("hang")
	testenv.Wait(t, "the task to run", func() bool { return strings.Contains(task(c, "list", "--state=running").Stdout(), hung) })
	_, metrics := testenv.Fetch("GET", "http://"+address+"/metrics", "")
	assertContains(t, metrics, `baton_task_running{group="billing",id="a"} 1`, `baton_task_capacity{group="billing",id="a"} 3`, `outcome="retried"} 1`)
	assertContains(t, task(c, "cancel", hung).Stdout(), "is cancelled")
	testenv.Wait(t, "its command to end", func() bool { return len(testenv.Children(c.Guard("a"))) == 0 })
	assertRefused(t, task(c, "retry", early), 1, "is done")
	assertRefused(t, task(c, "submit", "--lines", writeFile(t, "a\n"+strings.Repeat("x", 70_000))), 2, "line 2 is too large")
	assertRefused(t, task(c, "submit", strings.Repeat("x", 70_000)), 2, "too large")
	assertRefused(t, task(c, "submit", "--payload-file", writeFile(t, strings.Repeat("x", 70_000))), 2, "too large")
	assertRefused(t, task(c, "submit", "--retries=-1", "x"), 2, "out of range")
	assertEqual(t, "the result of a file", task(c, "result", submit("--wait", "--payload-file", writeFile(t, "\xff\r\n\nb"))).Stdout(), "\xff\r\n\nb|1\x00")
	assertRefused(t, task(c, "list", "--store=local"), 2, "only on ZooKeeper")
	worker.Signal(syscall.SIGTERM)
	assertEqual(t, "the exit code", worker.ExitCode(), 0)
}

func TestATasksCommandIsDeadBeforeItsNextAttempt(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(zooCluster, *testenv.Relay){
		"cut off":       func(_ zooCluster, relay *testenv.Relay) { relay.BlackHole() },
		"worker killed": func(z zooCluster, _ *testenv.Relay) { z.Members["a"].Kill() },
		"worker frozen": func(z zooCluster, _ *testenv.Relay) { z.Members["a"].Signal(syscall.SIGSTOP) },
		"guard killed":  func(z zooCluster, _ *testenv.Relay) { _ = syscall.Kill(z.Guard("a"), syscall.SIGKILL) },
		"guard frozen":  func(z zooCluster, _ *testenv.Relay) { _ = syscall.Kill(z.Guard("a"), syscall.SIGSTOP) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			z, pids := onZooKeeper(t, lease), newHookLog(t)
			relay, through := z.relayed(t)
			command := shell(fmt.Sprintf(`if [ $BATON_ATTEMPT = 1 ]; then trap '' TERM; (setsid sleep 600 & %s); sleep 600; fi
				read _ pid <%s; [ -e /proc/$pid ] && echo alive || echo dead`, pids.note("$!"), pids.path))
			joinWorker(z.Cluster, "a", command, through)
			id := strings.TrimSpace(task(z.Cluster, "submit", "").Stdout())
			testenv.Wait(t, "the first attempt", func() bool { return len(pids.lines()) > 0 })
			orphan, err := strconv.Atoi(strings.TrimPrefix(pids.lines()[0], "a "))
			testenv.Must(t, err)
			joinWorker(z.Cluster, "b", command)
			assertEqual(t, "that the descendant runs", testenv.Running(orphan), true)
			fault(z, relay)
			assertEqual(t, "the descendant at the next attempt", task(z.Cluster, "result", "--wait=40s", id).Stdout(), "dead\n")
		})
	}
}

func TestTheChecksumsExample(t *testing.T) {
	t.Parallel()
	store, program, folder := onZooKeeper(t, lease).Store, testenv.Build(t, "examples/checksums"), testenv.Source("packaging")
	testenv.Start(t, cluster.Command(program, store))
	sums := testenv.Start(t, cluster.Command(program, store, folder))
	assertEqual(t, "the exit code", sums.ExitCode(), 0)
	check := testenv.Start(t, cluster.Command("sha256sum", "--check", "--strict", writeFile(t, sums.Stdout())))
	assertEqual(t, "sha256sum's exit code", check.ExitCode(), 0)
	assertContains(t, check.Stdout(), "alerts.yml: OK")
}
