//go:build linux

package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
)

func TestAFailedStandbyHookStaysOwedWhenTheMemberStartsAgain(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"guard killed", "member stopped", "member killed"} {
		t.Run(end, func(t *testing.T) {
			t.Parallel()
			c, log, mended := onFiles(t, endless), newHookLog(t), filepath.Join(t.TempDir(), "mended")
			address := testenv.FreeAddress(t)
			flags := []string{"--restart", "--http", address, "--on-standby", "[ -e " + mended + " ] && " + log.note("standby")}
			a := c.Join("a", flags...)
			term := c.AwaitWhole(testenv.Term{})
			c.Join("b")
			switch end {
			case "guard killed":
				testenv.Must(t, syscall.Kill(c.Guard("a"), syscall.SIGKILL))
				a.AwaitLog("rejoining")
			case "member stopped":
				a.Signal(syscall.SIGTERM)
				assertRefused(t, a, 1, "on-standby")
			case "member killed":
				a.Kill()
			}
			c.AwaitWhole(term)
			if a.Exited() {
				a = c.Join("a", flags...)
			}
			port := sidecar{a, t, "http://" + address}
			testenv.Wait(t, "a to show as unhealthy", func() bool {
				for _, member := range c.Status().Members {
					if member.ID == "a" && !member.Healthy {
						return true
					}
				}
				return false
			})
			port.expect("/standby", 503, "unhealthy")
			touch(t, mended)
			log.await("a standby")
			port.await("/standby", 200)
		})
	}
}

func TestTheGuardOfAKilledSidecarReleasesOnlyIfNoHoldIsOpen(t *testing.T) {
	t.Parallel()
	for _, open := range []bool{true, false} {
		t.Run(fmt.Sprint("open=", open), func(t *testing.T) {
			t.Parallel()
			a := joinSidecar(t, onFiles(t, endless), "a", "--on-standby", "true")
			job := a.hold()
			if job.await("active"); !open {
				testenv.Must(t, job.Close())
				testenv.Wait(t, "the hold's end", func() bool {
					_, metrics := testenv.Fetch("GET", a.url+"/metrics", "")
					return strings.Contains(metrics, `baton_holds{group="billing",id="a"} 0`)
				})
			}
			a.Kill()
			a.AwaitLog("the member has died")
			assertContains(t, a.Stderr(), fmt.Sprint("released=", !open))
		})
	}
}

func TestWhatASecondDeadGuardLeavesIsKilledToo(t *testing.T) {
	t.Parallel()
	c, file := onFiles(t, endless), filepath.Join(t.TempDir(), "pids")
	a := c.Join("a", "--on-standby", fmt.Sprintf(`[ -e %[1]s ] && exit; sleep 600 & echo $PPID $! >%[1]s; wait`, file))
	c.AwaitWhole(testenv.Term{})
	testenv.Must(t, syscall.Kill(c.Guard("a"), syscall.SIGKILL))
	pids := awaitPIDs(t, file, 2)
	testenv.Must(t, syscall.Kill(pids[0], syscall.SIGKILL))
	assertRefused(t, a, 1, "the guard was killed")
	assertEqual(t, "the life of the hook's child", testenv.Running(pids[1]), false)
}

func TestAHoldIsRefusedIfAStopWouldGiveItNoTime(t *testing.T) {
	t.Parallel()
	a := joinSidecar(t, onFiles(t, endless), "a", "--stop-timeout=0s")
	a.await("/active", 200)
	response, err := (&http.Client{Timeout: time.Minute}).Get(a.url + "/hold")
	testenv.Must(t, err)
	defer response.Body.Close()
	line, _ := bufio.NewReader(response.Body).ReadString('\n')
	assertEqual(t, "the status", response.StatusCode, http.StatusConflict)
	assertContains(t, line, "--stop-timeout")
}

func TestAFailedStandbyHookStaysOwedAlthoughTheDefaultIDChanges(t *testing.T) {
	t.Parallel()
	c, log := onFiles(t, endless), newHookLog(t)
	// The two differ in their environment alone.
	start := func(name string) *testenv.Process {
		cmd := c.MemberCommand(name, c.Actor(), "--on-standby", "echo standby $NAME >>"+log.path+"; exit 1")
		cmd.Args = slices.Delete(cmd.Args, 2, 4) // The ID.
		cmd.Env = append(cmd.Env, "NAME="+name)
		return c.Launch(name, cmd)
	}
	a := start("a")
	term := c.AwaitWhole(testenv.Term{})
	start("b").AwaitLog("joined")
	a.Signal(syscall.SIGTERM)
	assertRefused(t, a, 1, "on-standby")
	log.await("standby a")
	c.AwaitWhole(term)
	start("a").AwaitLog("a hook failed")
	assertEqual(t, "the hook that ran", log.lines()[0], "standby a")
}

func TestASidecarKilledBeforeItsFirstHookIsReleased(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	a := c.Launch("a", c.MemberCommand("a", nil, "--no-health", "--on-standby", "true", "--takeover-delay", "1h"))
	a.AwaitLog("taking over")
	c.Join("b")
	a.Kill()
	assertEqual(t, "the successor", c.AwaitWhole(testenv.Term{}).ID, "b")
}
