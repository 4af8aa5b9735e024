//go:build linux

package e2e

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

type sidecar struct {
	*testenv.Process
	t   *testing.T
	url string
}

// joinSidecar starts a member with no command, and waits until it is in the line.
func joinSidecar(t *testing.T, c *cluster.Cluster, id string, flags ...string) sidecar {
	t.Helper()
	address := testenv.FreeAddress(t)
	if !slices.ContainsFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--health-") }) {
		flags = append(flags, "--no-health")
	}
	p := c.Launch(id, c.MemberCommand(id, nil, append(flags, "--http", address, "--advertise", id+":80")...))
	p.AwaitLog("joined")
	return sidecar{p, t, "http://" + address}
}

func (s sidecar) await(path string, status int) {
	s.t.Helper()
	testenv.AwaitStatus(s.t, s.url+path, status)
}

func (s sidecar) expect(path string, want int, texts ...string) {
	s.t.Helper()
	status, body := testenv.Fetch("GET", s.url+path, "")
	assertEqual(s.t, "the status of "+path, status, want)
	assertContains(s.t, body, texts...)
}

type stream struct {
	io.Closer
	t     *testing.T
	lines *bufio.Scanner
}

func (s sidecar) hold() stream {
	s.t.Helper()
	response, err := (&http.Client{Timeout: time.Minute}).Get(s.url + "/hold?wait=30s")
	testenv.Must(s.t, err)
	s.t.Cleanup(func() { _ = response.Body.Close() })
	assertEqual(s.t, "the status of /hold", response.StatusCode, http.StatusOK)
	return stream{response.Body, s.t, bufio.NewScanner(response.Body)}
}

// await returns the token of the next line in a state.
func (s stream) await(state string) int64 {
	s.t.Helper()
	for s.lines.Scan() {
		var line struct {
			State string
			Token int64
		}
		if testenv.Must(s.t, json.Unmarshal(s.lines.Bytes(), &line)); line.State == state {
			return line.Token
		}
	}
	s.t.Fatalf("the hold ended before it was %s: %v", state, s.lines.Err())
	return 0
}

func TestTheEndpointsFollowTheRole(t *testing.T) {
	onEachStore(t, endless, func(t *testing.T, c *cluster.Cluster) {
		gate := filepath.Join(t.TempDir(), "gate")
		a := joinSidecar(t, c, "a", "--on-active", awaitFile(gate))
		a.await("/standby", 503)
		a.expect("/active", 503, `"state":"switching"`)
		touch(t, gate)
		a.await("/active", 200)
		b, token := joinSidecar(t, c, "b"), c.Status().Active.Token
		a.expect("/active", 200, fmt.Sprint(`"token":`, token))
		a.expect("/ready", 200)
		b.expect("/active", 503, `"active":{"id":"a","address":"a:80"}`)
		b.expect("/hold", 503, `"id":"a"`)
		b.expect("/standby", 200)
		b.expect("/ready", 200)
		b.expect("/status", 200, `"group":"billing"`, fmt.Sprint(token))
		b.expect("/metrics", 200, `baton_standby{group="billing",id="b"} 1`, `baton_active{group="billing",id="b"} 0`)
		a.expect("/metrics", 200, `baton_active{group="billing",id="a"} 1`, `baton_terms_total{group="billing",id="a"} 1`)
		a.expect("/metrics", 200, alertMetrics(t, false)...)

		c.MustOperate("cordon", "a")
		b.await("/active", 200)
		a.expect("/standby", 503, "cordoned")
		a.expect("/ready", 200)
	})
}

func TestThePortDropsSlowAndOversizedRequests(t *testing.T) {
	t.Parallel()
	a := joinSidecar(t, onFiles(t, endless), "a")
	hold := a.hold()
	silent, err := net.Dial("tcp", strings.TrimPrefix(a.url, "http://"))
	testenv.Must(t, err)
	defer silent.Close()
	refusal, err := http.Get(a.url + "/active?" + strings.Repeat("x", 21<<10))
	testenv.Must(t, err)
	defer refusal.Body.Close()
	assertEqual(t, "the status of a long request", refusal.StatusCode, http.StatusRequestHeaderFieldsTooLarge)
	testenv.Must(t, silent.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.ReadAll(silent)
	testenv.Must(t, err)
	// A hold outlasts those limits.
	a.Signal(syscall.SIGTERM)
	hold.await("draining")
}

func TestAHandoverWaitsForAHoldUpToTheStopTimeout(t *testing.T) {
	onEachStore(t, sturdy, func(t *testing.T, c *cluster.Cluster) {
		a, b := joinSidecar(t, c, "a", "--stop-timeout=1m"), joinSidecar(t, c, "b", "--stop-timeout=300ms")
		job := a.hold()
		assertEqual(t, "the token", job.await("active"), c.Status().Active.Token)
		assertContains(t, c.Operate("handover", "--timeout=200ms").Stderr(), "the request stands")
		// The stream has a line for each quarter of a lease.
		for range 6 {
			job.await("draining")
			a.expect("/active", 503)
			a.expect("/hold", 503)
			b.expect("/standby", 200)
		}
		testenv.Must(t, job.Close())

		b.await("/active", 200)
		job = b.hold()
		assertRefused(t, c.Operate("handover"), 1, "ended unclean")
		job.await("ended")
		history := c.History()
		assertEqual(t, "the ends", fmt.Sprint(history[0].Clean, history[1].Clean), "true false")
		assertContains(t, history[1].Reason, "a hold was still open")
	})
}

func TestAHoldIsToldOfALostTerm(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, lease)
	relay, through := z.relayed(t)
	a := joinSidecar(t, z.Cluster, "a", through)
	job := a.hold()
	relay.BlackHole()
	job.await("draining")
	job.await("ended")
	a.expect("/active", 503)
	a.await("/ready", 503)
	// Out of touch, it does not wait for a switch. The client would give up first.
	a.expect("/hold?wait=1m", 503, "offline")
}

func TestTheRoleMovesWhenASidecarsServiceDies(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"tcp", "http", "cmd"} {
		t.Run(kind, func(t *testing.T) {
			c, address, flag := onZooKeeper(t, endless).Cluster, testenv.FreeAddress(t), filepath.Join(t.TempDir(), "up")
			startService := func() (kill func()) {
				listener, err := net.Listen("tcp", address)
				testenv.Must(t, err)
				go func() { _ = http.Serve(listener, http.FileServer(http.Dir(filepath.Dir(flag)))) }()
				touch(t, flag)
				t.Cleanup(func() { _ = listener.Close() })
				return func() {
					if testenv.Must(t, os.Remove(flag)); kind == "tcp" {
						testenv.Must(t, listener.Close())
					}
				}
			}
			check := map[string]string{"tcp": address, "http": "http://user:hunter2@" + address + "/up", "cmd": "cat " + flag}[kind]
			a := joinSidecar(t, c, "a", "--health-"+kind, check, "--health-interval=20ms")
			a.AwaitLog("unhealthy")
			a.expect("/ready", 503, "unhealthy")
			assertEqual(t, "the number of terms", len(c.History()), 0)
			kill := startService()
			a.await("/active", 200)
			b := joinSidecar(t, c, "b")
			kill()
			b.await("/active", 200)
			assertEqual(t, "a clean end", c.History()[0].Clean, false)
			testenv.Wait(t, "a's new registration", func() bool { return strings.Contains(c.Operate("status").Stdout(), "unhealthy") })
			assertContains(t, c.Operate("handover", "--to=a").Stderr(), "a is unhealthy")
			assertEqual(t, "a password in the log", strings.Contains(a.Stderr(), "hunter2"), false)
		})
	}
}

func TestACommandIsCheckedOnlyWhileItRunsAndAfterItsGrace(t *testing.T) {
	t.Parallel()
	c, log := onFiles(t, endless), newHookLog(t)
	c.Join("a", "--health-cmd", log.note("check")+"; sleep 60", "--health-timeout=1s", "--health-fall=2", "--health-interval=20ms", "--health-grace=300ms")
	c.Join("b", "--health-cmd", log.note("check"), "--health-interval=20ms", "--health-grace=1h")
	c.Join("c", "--health-cmd", log.note("check"), "--health-interval=20ms", "--health-grace=0s")
	first := c.AwaitNext(testenv.Term{})
	assertEqual(t, "the successor", c.AwaitWhole(first).ID, "b")
	c.AssertGone(first)
	c.AwaitMembers("a", "b", "c")
	c.Guard("a") // The checks that hung are gone.
	if ended := c.History()[0]; ended.Ended.Sub(ended.Started) < 300*time.Millisecond || !ended.Failed || ended.Reason != "the health check failed: no answer within 1s" {
		t.Errorf("the first term was %+v", ended)
	}
	assertEqual(t, "who checked", fmt.Sprint(slices.Compact(log.lines())), "[a check]")
}

func TestAServiceThatDiesUnderAHoldEndsTheTermUnclean(t *testing.T) {
	t.Parallel()
	c, up := onFiles(t, endless), filepath.Join(t.TempDir(), "up")
	touch(t, up)
	a := joinSidecar(t, c, "a", "--health-cmd", "test -e "+up, "--health-interval=1h", "--health-rise=1", "--stop-timeout=1m")
	a.await("/active", 200)
	job := a.hold()
	job.await("active")
	assertContains(t, job.lines.Text(), `"valid_ms":60000`)
	a.Signal(syscall.SIGTERM)
	job.await("draining")
	testenv.Must(t, errors.Join(os.Remove(up), job.Close()))
	a.ExitCode()
	ended := c.History()[0]
	assertEqual(t, "the end", fmt.Sprint(ended.Clean, ": ", ended.Reason), "false: the service failed as the term ended")
}
