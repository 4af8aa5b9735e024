//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// awaitPIDs waits until a file holds a number of PIDs, and returns them.
func awaitPIDs(t *testing.T, path string, count int) (pids []int) {
	t.Helper()
	testenv.Wait(t, fmt.Sprint(count, " PIDs"), func() bool {
		text, _ := os.ReadFile(path)
		pids = nil
		for word := range strings.FieldsSeq(string(text)) {
			pid, _ := strconv.Atoi(word)
			pids = append(pids, pid)
		}
		return len(pids) >= count
	})
	t.Cleanup(func() { killSurvivors(t, pids...) })
	return pids[:count]
}

func awaitGone(t *testing.T, pids ...int) {
	t.Helper()
	testenv.Wait(t, fmt.Sprint("the end of ", pids), func() bool { return !slices.ContainsFunc(pids, testenv.Running) })
}

// flusher returns a script for a service that takes a while to stop, and says when it has.
func flusher(t *testing.T, log hookLog, name string) string {
	return writeFile(t, fmt.Sprintf(`trap 'trap "" INT TERM; sleep 0.3; %s; exit' INT TERM; %s; while :; do sleep 0.02; done`,
		log.note(name+" flushed"), log.note(name+" ready")))
}

func TestAServiceBehindAShellGetsTermAndItsTime(t *testing.T) {
	t.Parallel()
	for _, stop := range []string{"TERM", "handover", "Ctrl-C", "setsid", "frozen guard"} {
		t.Run(stop, func(t *testing.T) {
			t.Parallel()
			c, log := onFiles(t, endless), newHookLog(t)
			command := shell("sh " + flusher(t, log, "srv") + "; exit")
			switch stop {
			case "setsid":
				command = shell("(setsid sh " + flusher(t, log, "srv") + " &); sleep 600")
			case "Ctrl-C":
				// Unlike a shell, this parent does not wait for a child that was interrupted too.
				command = shell("env --default-signal sh " + flusher(t, log, "srv") + " & exec sleep 600")
			case "frozen guard":
				c.Lease = 2 * sturdy
			}
			a, keyboard := onTerminal(t, c, "a", command)
			log.await("a srv ready")
			c.Join("b")
			switch stop {
			case "handover":
				c.MustOperate("handover")
			case "Ctrl-C":
				_, err := keyboard.WriteString("\x03")
				testenv.Must(t, err)
			case "frozen guard":
				testenv.Must(t, syscall.Kill(c.Guard("a"), syscall.SIGSTOP))
			default:
				a.Signal(syscall.SIGTERM)
			}
			assertPrevious(t, c.AwaitWhole(testenv.Term{}), "a", stop != "frozen guard")
			assertEqual(t, "what the service did before the successor", fmt.Sprint(log.lines()), "[a srv flushed]")
		})
	}
}

func TestAServerStopsItsOwnWorkersInOrderAndKeepsWhatAHookStarted(t *testing.T) {
	t.Parallel()
	c, log, tunnel := onFiles(t, endless), newHookLog(t), filepath.Join(t.TempDir(), "tunnel")
	server := writeFile(t, fmt.Sprintf(`sh %s & trap 'sleep 0.6; kill -0 $(cat %s) && %s; kill $!; wait; exit' TERM; %s; wait`,
		flusher(t, log, "worker"), tunnel, log.note("server drained"), "echo trapped"))
	a := c.Launch("a", c.MemberCommand("a", shell("sh "+server+"; exit"), "--stop-timeout=1h", "--on-active", "sleep 600 & echo $! >"+tunnel))
	log.await("a worker ready")
	awaitOutput(t, a, "trapped")
	a.Signal(syscall.SIGTERM)
	assertEqual(t, "the exit code", a.ExitCode(), 0)
	log.await("a server drained", "a worker flushed")
	assertEqual(t, "the life of the hook's process", testenv.Running(awaitPIDs(t, tunnel, 1)[0]), false)
}

func TestADescendantThatIgnoresTermMakesTheStopUnclean(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	c.ActorFlags = []string{"-stubborn"}
	a := c.Join("a", "--stop-timeout=200ms")
	term := c.AwaitWhole(testenv.Term{})
	c.Join("b", "--stop-timeout=1h")
	c.Join("c")
	a.Signal(syscall.SIGTERM)
	term = c.AwaitWhole(term)
	assertPrevious(t, term, "a", false)
	assertRefused(t, a, 1, "did not stop in time")

	// A command that ends unasked costs no stop timeout.
	testenv.Must(t, syscall.Kill(term.PIDs[0], syscall.SIGTERM))
	assertEqual(t, "the successor", c.AwaitWhole(term).ID, "c")
	c.AssertGone(term)
}

func TestAJobsDescendantInASessionOfItsOwnGetsTerm(t *testing.T) {
	t.Parallel()
	c, log := onFiles(t, endless), newHookLog(t)
	a := joinCron(c, "a", shell("setsid sh "+flusher(t, log, "srv")+" & wait"), everySecond, "--stop-timeout=0s")
	log.await("a srv ready")
	a.Signal(syscall.SIGTERM)
	a.ExitCode()
	assertEqual(t, "what the service did", fmt.Sprint(log.lines()), "[a srv flushed]")
}

// scatter returns a script that leaves two processes outside its group, and writes their PIDs to a file.
func scatter(t *testing.T) (script, pids string) {
	pids = filepath.Join(t.TempDir(), "pids")
	return fmt.Sprintf(`(setsid sleep 600 & echo $! >>%[1]s); timeout 600 sleep 600 & echo $! >>%[1]s`, pids), pids
}

func TestNothingIsLeftOfAHealthCheck(t *testing.T) {
	t.Parallel()
	for end, rest := range map[string]string{"passes": "", "times out": "; wait", "member stopped": "; wait", "member killed": "; wait"} {
		t.Run(end, func(t *testing.T) {
			t.Parallel()
			script, file := scatter(t)
			timeout, second := "1h", newHookLog(t)
			if end == "times out" {
				timeout = "1s"
			}
			if end == "member killed" {
				rest = "; sleep 1; " + second.note("has passed") + rest
			}
			a := joinSidecar(t, onFiles(t, endless), "a", "--health-cmd", script+rest, "--health-timeout", timeout)
			pids := awaitPIDs(t, file, 2)
			switch end {
			case "member stopped":
				a.Signal(syscall.SIGTERM)
			case "member killed":
				second.await("a has passed")
				a.Kill()
			}
			awaitGone(t, pids...)
		})
	}
}

func TestNothingIsLeftOfAStandbyHookThatTimedOut(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	script, file := scatter(t)
	c.Join("a", "--on-standby", script+"; wait", "--hook-timeout=1s")
	c.AwaitWhole(testenv.Term{})
	assertRefused(t, c.Operate("cordon", "--force", "a"), 1, "ended unclean")
	// The first run is the term's, and the second a repeat.
	awaitGone(t, awaitPIDs(t, file, 4)...)
}

func TestAHealthCheckSparesTheOrphansOfOthers(t *testing.T) {
	t.Parallel()
	c, checks, file := onFiles(t, endless), newHookLog(t), filepath.Join(t.TempDir(), "pids")
	// As in an entrypoint: a daemon is started before baton, and makes an orphan during a check.
	daemon := fmt.Sprintf(`echo $$ >%[1]s; %[2]s; (sleep 600 & echo $! >>%[1]s); exec sleep 600`, file, awaitFile(checks.path))
	check := checks.note("check") + fmt.Sprintf(`; until [ $(wc -l <%s) = 2 ]; do sleep 0.02; done; sleep 0.2`, file)
	member := c.MemberCommand("a", nil, "--health-cmd", check, "--health-interval=20ms", "--health-timeout=1m")
	cmd := cluster.Command("sh", append([]string{"-c", `setsid sh -c "$0" & exec "$@"`, daemon}, member.Args...)...)
	cmd.Env = member.Env
	c.Launch("a", cmd)
	pids := awaitPIDs(t, file, 2)
	testenv.Wait(t, "two more checks", func() bool { return len(checks.lines()) > 2 })
	assertEqual(t, "the lives of the daemon and its orphan", fmt.Sprint(testenv.Running(pids[0]), testenv.Running(pids[1])), "true true")
}

func TestAServiceThatAHookStartedGetsTermAndItsTime(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]string{"command": {"sleep", "600"}, "sidecar": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, log := onFiles(t, endless), newHookLog(t)
			stop := func(service, timeout string) (code int, clean bool) {
				a := c.Launch("a", c.MemberCommand("a", command, "--no-health", "--stop-timeout", timeout, "--on-active", service+" &"))
				log.await("a srv ready")
				a.AwaitLog("msg=active")
				a.Signal(syscall.SIGTERM)
				code = a.ExitCode()
				history := c.History()
				return code, history[len(history)-1].Clean
			}
			assertEqual(t, "the end", fmt.Sprint(stop("sh "+flusher(t, log, "srv"), "1h")), "0 true")
			log.await("a srv flushed")
			assertEqual(t, "the end if TERM is ignored", fmt.Sprint(stop("(trap '' TERM; "+log.note("srv ready")+"; exec sleep 600)", "100ms")), "1 false")
		})
	}
}
