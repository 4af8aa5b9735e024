//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// hookLog is a file that hooks add a line to.
type hookLog struct {
	t    *testing.T
	path string
}

func newHookLog(t *testing.T) hookLog { return hookLog{t, filepath.Join(t.TempDir(), "hooks")} }

func (l hookLog) note(text string) string {
	return fmt.Sprintf(`echo "$BATON_ID %s" >>%s`, text, l.path)
}

// flags returns all three hooks.
func (l hookLog) flags() []string {
	return []string{
		"--fence", l.note("fences $BATON_PREVIOUS_ID"), "--on-standby", l.note("standby"),
		"--on-active", l.note("active after $BATON_PREVIOUS_ID:$BATON_PREVIOUS_CLEAN"),
	}
}

func (l hookLog) lines() []string {
	data, _ := os.ReadFile(l.path)
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
}

func (l hookLog) await(want ...string) {
	l.t.Helper()
	testenv.Wait(l.t, fmt.Sprintf("the hooks %q", want), func() bool { return len(l.lines()) >= len(want) })
	if got := l.lines(); !slices.Equal(got, want) {
		l.t.Fatalf("the hooks were %q, want %q", got, want)
	}
	testenv.Must(l.t, os.Remove(l.path))
}

func awaitFile(path string) string { return "until [ -e " + path + " ]; do sleep 0.01; done" }

func touch(t *testing.T, path string) { testenv.Must(t, os.WriteFile(path, nil, 0o600)) }

func TestHooksSurroundTheCommandWhoeverDies(t *testing.T) {
	onEachStore(t, endless, func(t *testing.T, c *cluster.Cluster) {
		log := newHookLog(t)
		c.Flags = log.flags()
		term := c.JoinThree()
		c.Join("d")
		c.Join("e")
		log.await("a active after :true")
		for _, step := range []struct {
			end  func()
			want []string
		}{
			{func() { c.Members["a"].Signal(syscall.SIGTERM) }, []string{"a standby", "b active after a:true"}},
			{c.Members["b"].Kill, []string{"b standby", "c fences b", "c active after b:false"}},
			{func() { _ = syscall.Kill(c.Guard("c"), syscall.SIGKILL) }, []string{"c standby", "d fences c", "d active after c:false"}},
			{func() { _ = syscall.Kill(term.PIDs[0], syscall.SIGKILL) }, []string{"d standby", "e fences d", "e active after d:false"}},
		} {
			step.end()
			term = c.AwaitWhole(term)
			log.await(step.want...)
		}
	})
}

func TestFailedHooksGiveUpTheRoleAndTheFenceStaysOwed(t *testing.T) {
	t.Parallel()
	c, log, gate := onZooKeeper(t, endless), newHookLog(t), filepath.Join(t.TempDir(), "gate")
	c.Flags = log.flags()
	c.Join("a")
	term := c.AwaitWhole(testenv.Term{})
	log.await("a active after :true")
	c.Join("b", "--fence", "exit 7")
	c.Join("c", "--on-active", "sleep 60", "--hook-timeout=1s")
	c.Join("d", "--fence", awaitFile(gate)+"; "+log.note("fences $BATON_PREVIOUS_ID"))
	c.Members["a"].Kill()
	c.Members["d"].AwaitLog("fencing")
	assertEqual(t, "who has run the command", c.Latest().ID, "a")
	touch(t, gate)
	assertEqual(t, "the successor", c.AwaitWhole(term).ID, "d")
	log.await("a standby", "c fences a", "c standby", "d fences a", "d fences c", "d active after c:false")
	assertContains(t, c.MustOperate("history"), "the fence hook failed: it exited with code 7", "the on-active hook failed: it was killed after 1s")
}

func TestASidecarIsReleasedEarlyOnlyIfItsStandbyHookSucceeded(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		hook     string
		signal   syscall.Signal
		released bool
	}{{"true", syscall.SIGKILL, true}, {"false", syscall.SIGKILL, false}, {"", syscall.SIGKILL, false}, {"false", syscall.SIGTERM, false}} {
		t.Run(fmt.Sprint(test), func(t *testing.T) {
			c := onFiles(t, endless)
			a := joinSidecar(t, c, "a", "--on-standby", test.hook)
			a.await("/active", 200)
			b := joinSidecar(t, c, "b")
			a.Signal(test.signal)
			if a.AwaitLog(fmt.Sprint("released=", test.released)); test.released {
				b.await("/active", 200)
			}
			assertEqual(t, "the number of terms", len(c.History()), map[bool]int{true: 2, false: 1}[test.released])
			assertEqual(t, "a clean end", c.History()[0].Clean, false)
		})
	}
}

func TestTheStandbyHookRunsOnceWhenHalfOfASidecarFreezes(t *testing.T) {
	t.Parallel()
	for _, half := range []string{"member", "guard"} {
		t.Run(half, func(t *testing.T) {
			c, log, gate := onFiles(t, sturdy), newHookLog(t), filepath.Join(t.TempDir(), "gate")
			// What the first hook leaves running must go, although the last one is slow.
			leftover := strings.Join(c.Actor(), " ") + " -drain=1h &"
			a := joinSidecar(t, c, "a", "--on-active", leftover, "--on-standby", log.note("begins")+";"+awaitFile(gate)+";"+log.note("ends"))
			a.await("/active", 200)
			term := c.AwaitWhole(testenv.Term{})
			c.Join("b")
			frozen := map[string]int{"member": a.PID(), "guard": c.Guard("a")}[half]
			testenv.Must(t, syscall.Kill(frozen, syscall.SIGSTOP))
			if half == "member" {
				c.AwaitWhole(term)
			} else {
				// With a new guard the member renews again, so the successor may wait for the hook.
				testenv.Wait(t, "the on-standby hook", func() bool { return len(log.lines()) > 0 })
			}
			c.AssertGone(term)
			a.Signal(syscall.SIGCONT)
			a.AwaitLog("stopping")
			touch(t, gate)
			c.AwaitWhole(term)
			a.await("/standby", 200)
			log.await("a begins", "a ends")
		})
	}
}

func TestHooksNeverRunTogetherWhileTheRoleFlaps(t *testing.T) {
	t.Parallel()
	c, log := onZooKeeper(t, endless), newHookLog(t)
	slow := func(hook string) string { return log.note(hook) + "; sleep 0.2; " + log.note("done") }
	a := joinSidecar(t, c.Cluster, "a", "--on-active", slow("active"), "--on-standby", slow("standby"))
	admin := c.server.Admin(t)
	var want []string
	for range 3 {
		testenv.Wait(t, "the next on-active hook", func() bool { return len(log.lines()) > len(want) })
		admin.DeleteTree(c.node("active"))
		want = append(want, "a active", "a done", "a standby", "a done")
	}
	testenv.Wait(t, "the last on-active hook", func() bool { return len(log.lines()) > len(want) })
	a.await("/active", 200)
	log.await(append(want, "a active", "a done")...)
}

func TestAFailedStandbyHookIsRepeatedAndBenchesTheMember(t *testing.T) {
	t.Parallel()
	c, log, mended := onFiles(t, lease), newHookLog(t), filepath.Join(t.TempDir(), "mended")
	a := joinSidecar(t, c, "a", "--on-standby", "[ -e "+mended+" ] && "+log.note("$BATON_TOKEN"))
	a.await("/active", 200)
	token := c.Status().Active.Token
	joinSidecar(t, c, "b")
	assertRefused(t, c.Operate("handover"), 1, "ended unclean")
	a.expect("/ready", 503, "unhealthy")
	touch(t, mended)
	a.await("/standby", 200)
	log.await(fmt.Sprint("a ", token))
}

func TestARestartedMemberRunsTheStandbyHookThatItsGuardCouldNot(t *testing.T) {
	onEachStore(t, sturdy, func(t *testing.T, c *cluster.Cluster) {
		log := newHookLog(t)
		c.Flags = []string{"--on-standby", log.note("standby")}
		joinSidecar(t, c, "a").await("/active", 200)
		b := joinSidecar(t, c, "b")
		c.KillHost("a")
		a := joinSidecar(t, c, "a", "--priority=-1")
		log.await("a standby")
		b.await("/active", 200)

		// It knows from the history too, and leaves a live namesake's service alone.
		a.Signal(syscall.SIGTERM)
		a.ExitCode()
		joinSidecar(t, c, "a")
		log.await("a standby")
		joinSidecar(t, c, "b")
		job := b.hold()
		for range 6 {
			job.await("active")
		}
		assertEqual(t, "the hooks", fmt.Sprint(log.lines()), "[]")
	})
}
