//go:build linux

package e2e

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// yearlyJob runs only when it is triggered.
const yearlyJob = `{"jobs": [{"name": "close", "schedule": "0 0 29 2 *", "rerun": true}]}`

// api is the port of --sidecar, called as its reference says. sidecar is the member, with its port of --http.
type api struct {
	sidecar
	base string
}

func joinAPI(t *testing.T, c *cluster.Cluster, id string, flags ...string) api {
	t.Helper()
	address, web := testenv.FreeAddress(t), testenv.FreeAddress(t)
	p := c.Launch(id, c.MemberCommand(id, nil, append(flags, "--sidecar", ":"+testenv.Port(address), "--http", web)...))
	p.AwaitLog("joined")
	return api{sidecar{p, t, "http://" + web}, "http://" + address}
}

func (a api) open(method, path, body string, header ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(a.t.Context(), method, a.base+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if len(header) > 0 {
		request.Header.Set(header[0], header[1])
	}
	return (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * time.Minute}).Do(request)
}

func (a api) call(want int, method, path, body string, header ...string) string {
	a.t.Helper()
	response, err := a.open(method, path, body, header...)
	testenv.Must(a.t, err)
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	if response.StatusCode != want || response.Header.Get("Baton-Sidecar") != "1" {
		a.t.Fatalf("%s %s gave %s, want %d: %v %s", method, path, response.Status, want, response.Header, answer)
	}
	return string(answer)
}

func (a api) stream(method, path, body string) stream {
	a.t.Helper()
	response, err := a.open(method, path, body) //nolint:bodyclose // The test's context ends it.
	testenv.Must(a.t, err)
	assertEqual(a.t, "the status of "+path, response.StatusCode, http.StatusOK)
	return stream{response.Body, a.t, bufio.NewScanner(response.Body)}
}

type jobLine struct {
	Type, Connection, Run, Job, Trigger, Reason string
	Attempt                                     int
}

// jobConnection answers its pings until it is silenced.
type jobConnection struct {
	io.Closer
	t      *testing.T
	id     string
	lines  chan jobLine
	silent *atomic.Bool
}

func (a api) connect(jobs string) jobConnection {
	a.t.Helper()
	s := a.stream("POST", "/jobs", jobs)
	c := jobConnection{Closer: s, t: a.t, lines: make(chan jobLine, 100), silent: new(atomic.Bool)}
	go func(id string) {
		defer close(c.lines)
		for s.lines.Scan() {
			var line jobLine
			if _ = json.Unmarshal(s.lines.Bytes(), &line); line.Type != "ping" {
				id += line.Connection
				c.lines <- line
			} else if !c.silent.Load() {
				testenv.Fetch("POST", a.base+"/connections/"+id, "")
			}
		}
	}("")
	c.id = c.next("connected").Connection
	return c
}

func (c jobConnection) next(kind string) jobLine {
	c.t.Helper()
	line := testenv.Receive(c.t, "a line of the type "+kind, c.lines)
	if line.Type != kind {
		c.t.Fatalf("got %+v, want the type %s", line, kind)
	}
	return line
}

// chore runs a command of baton cron, once the job is known.
func chore(t *testing.T, c *cluster.Cluster, command, job string) {
	t.Helper()
	testenv.Wait(t, "cron "+command, func() bool { return c.Baton("cron", command, "--group", cluster.Group, job).ExitCode() == 0 })
}

// awaitEnd returns the entry of a term that is over.
func awaitEnd(t *testing.T, c *cluster.Cluster, token int64) (entry baton.HistoryEntry) {
	t.Helper()
	testenv.Wait(t, "the end of a term", func() bool {
		for _, entry = range c.History() {
			if entry.Token == token && entry.Reason != "" {
				return true
			}
		}
		return false
	})
	return entry
}

func TestTheSidecarsPortGivesHoldsTheRoleAndFencedCheckpoints(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	a := joinAPI(t, c, "a", "--no-health")
	roleOfA := a.stream("GET", "/role", "")
	first := roleOfA.await("active")
	b := joinAPI(t, c, "b", "--no-health")
	roleOfB := b.stream("GET", "/role", "")
	roleOfB.await("standby")
	token := func(n int64) []string { return []string{"Baton-Token", strconv.FormatInt(n, 10)} }

	a.call(404, "GET", "/checkpoints/offset", "", token(first)...)
	a.call(204, "PUT", "/checkpoints/offset", "\x00\xff7", token(first)...)
	assertEqual(t, "the value on a standby", b.call(200, "GET", "/checkpoints/offset", ""), "\x00\xff7")
	b.call(409, "PUT", "/checkpoints/offset", "8", token(first)...)
	assertContains(t, a.call(400, "PUT", "/checkpoints/offset", "8"), "Baton-Token")
	assertContains(t, a.call(400, "PUT", "/checkpoints/a/b", "8", token(first)...), "not valid")
	assertContains(t, a.call(400, "PUT", "/checkpoints/offset", strings.Repeat("x", 64<<10+1), token(first)...), "65536")
	assertContains(t, b.call(503, "GET", "/hold", ""), `"state":"standby"`)
	assertContains(t, a.call(404, "GET", "/active", ""), "--http")
	for _, path := range []string{"/hold", "/role", "/checkpoints/offset"} {
		a.call(403, "GET", path, "", "Origin", "http://127.0.0.1")
	}
	a.call(403, "POST", "/jobs", yearlyJob, "X-Forwarded-For", "192.0.2.1")

	hold := a.stream("GET", "/hold", "")
	testenv.Start(t, cluster.Command(c.Binary, "handover", "--store", c.Store, "--group", cluster.Group))
	hold.await("draining")
	var line struct {
		Valid int64 `json:"valid_ms"`
		Until int64 `json:"until_ms"`
	}
	if testenv.Must(t, json.Unmarshal(hold.lines.Bytes(), &line)); line.Valid < 1 || line.Until <= line.Valid {
		t.Errorf("a later line does not count from the request: %s", hold.lines.Text())
	}
	roleOfA.await("switching")
	a.call(204, "PUT", "/checkpoints/offset", "9", token(first)...)
	testenv.Must(t, hold.Close())
	second := roleOfB.await("active")
	a.call(409, "PUT", "/checkpoints/offset", "late", token(first)...)
	assertEqual(t, "the value in the next term", b.call(200, "GET", "/checkpoints/offset", "", token(second)...), "9")
	assertEqual(t, "the value for a script", c.Baton("checkpoint", "get", "--group", cluster.Group, "offset").Stdout(), "9")
	b.call(204, "DELETE", "/checkpoints/offset", "", token(second)...)
	b.call(404, "GET", "/checkpoints/offset", "")

	a.expect("/metrics", 200, `port="sidecar",result="given"} 1`, `port="sidecar",result="refused"} 1`, `port="http",result="given"} 0`)
	b.expect("/metrics", 200, `port="sidecar",result="standby"} 1`)
}

func TestAServiceIsToldOfRunsAndReportsThem(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	a := joinAPI(t, c, "a")
	assertContains(t, a.call(503, "GET", "/hold", ""), "its service is not connected")
	for body, want := range map[string]string{
		`{}`:                                 "no list of jobs",
		`{"jobs": [{"schedule": "@daily"}]}`: "no name",
		`{"jobs": [{"name": "x"}]}`:          `job \"x\"`,
		`{"jobs": [{"catchup": "1m"}]}`:      "catchup",
		`{"jobs": [` + strings.Repeat("{},", 1000) + `{}]}`:                                    "up to 1000",
		`{"jobs": [{"name": "x", "schedule": "@daily", "overlap": "no"}]}`:                     "wait, skip or allow",
		`{"jobs": [{"name": "x", "schedule": "@daily"}, {"name": "x", "schedule": "@daily"}]}`: "two jobs are named x",
	} {
		assertContains(t, a.call(400, "POST", "/jobs", body), want)
	}
	service := a.connect(yearlyJob)
	token := a.stream("GET", "/role", "").await("active")
	assertContains(t, a.call(409, "POST", "/jobs", `{"jobs": []}`), "other jobs")
	take := func(from jobConnection) (string, stream) {
		path := "/runs/" + from.next("run").Run
		hold := a.stream("GET", path, "")
		hold.await("active")
		return path, hold
	}

	chore(t, c, "trigger", "close")
	path, _ := take(service)
	a.call(404, "GET", path, "")
	a.call(400, "POST", path, `{"outcome": "fine"}`)
	a.call(204, "POST", path, `{"outcome": "failed", "error": "no\nledger hunter2"}`)
	awaitEntry(t, c, cron.Failed)
	a.AwaitLog(`no\nledger hunter2`)

	// A run that was stopped is over only when its job has returned.
	chore(t, c, "trigger", "close")
	path, hold := take(service)
	stop := testenv.Start(t, cluster.Command(c.Binary, "cron", "stop", "--store", c.Store, "--group", cluster.Group, "close"))
	hold.await("ended")
	awaitEntry(t, c, cron.Running)
	a.call(204, "POST", path, `{"outcome": "interrupted"}`)
	assertEqual(t, "the exit code of cron stop", stop.ExitCode(), 0)
	awaitEntry(t, c, cron.Stopped)
	assertEqual(t, "the token", c.Status().Active.Token, token)

	// One process of two dies in a run. The other repeats it in a new term.
	chore(t, c, "trigger", "close")
	_, hold = take(service)
	other := a.connect(yearlyJob)
	testenv.Must(t, service.Close())
	a.AwaitLog("the service has disconnected")
	testenv.Must(t, hold.Close())
	path, hold = take(other)
	assertEqual(t, "whether the term was clean", awaitEnd(t, c, token).Clean, false)
	awaitEntry(t, c, cron.Interrupted)

	// A service that says goodbye finishes its run, and hands over.
	a.call(204, "DELETE", "/connections/"+other.id, "")
	token = hold.await("draining")
	a.call(204, "POST", path, `{"outcome": "succeeded"}`)
	other.next("closed")
	assertEqual(t, "the attempt", awaitEntry(t, c, cron.Succeeded).Attempt, 2)
	assertEqual(t, "whether the term was clean", awaitEnd(t, c, token).Clean, true)
	a.call(404, "POST", "/connections/"+other.id, "")
	a.expect("/metrics", 200, `baton_cron_runs_total{cron_job="close",group="billing",id="a",outcome="failed"} 1`)
	testenv.Must(t, filepath.WalkDir(storeFolder(t, c), func(path string, _ os.DirEntry, _ error) error {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), "hunter2") {
			t.Errorf("%s has a job's error", path)
		}
		return nil
	}))
}

func TestAJobThatHangsHoldsUpNeitherItsNextRunNorAShutdown(t *testing.T) {
	t.Parallel()
	const jobs = `{"jobs": [{"name": "close", "schedule": "@yearly"}, {"name": "brief", "schedule": "@yearly", "time_limit": "1s"}]}`
	c := onFiles(t, sturdy)
	a := joinAPI(t, c, "a", "--stop-timeout=1s")
	service := a.connect(jobs)
	chore(t, c, "trigger", "brief")
	token := a.stream("GET", "/runs/"+service.next("run").Run, "").await("ended")
	awaitEntry(t, c, cron.TimedOut)
	assertContains(t, awaitEnd(t, c, token).Reason, "has not returned")

	chore(t, c, "trigger", "close")
	hold := a.stream("GET", "/runs/"+service.next("run").Run, "")
	a.connect(jobs)
	a.call(204, "DELETE", "/connections/"+service.id, "")
	service.next("closed")
	hold.await("ended")
	awaitEntry(t, c, cron.Interrupted)

	testenv.Wait(t, "a warning", func() bool {
		a.call(409, "POST", "/jobs", yearlyJob)
		a.call(409, "POST", "/jobs", yearlyJob)
		return strings.Contains(c.Status().Problem, "names other jobs")
	})
	testenv.Wait(t, "its end", func() bool { return !strings.Contains(c.Status().Problem, "names other jobs") })
	a.call(400, "POST", "/jobs", "{}")
	a.AwaitLog("no list of jobs")
	assertEqual(t, "the lines about one refusal", strings.Count(a.Stderr(), "other jobs"), 1)
}

func TestInAGroupWithJobsAMemberNeedsItsService(t *testing.T) {
	t.Parallel()
	c := onFiles(t, sturdy)
	a := joinAPI(t, c, "a", "--no-health")
	a.await("/active", 200)
	b := joinAPI(t, c, "b", "--no-health")
	service := b.connect(yearlyJob)
	b.await("/active", 200)
	a.expect("/active", 503, "the group has jobs")
	assertEqual(t, "the members that differ", strings.Count(a.Stderr()+b.Stderr(), "has other jobs"), 0)

	// A run of a silent service ends with its connection, and not after the stop timeout.
	chore(t, c, "trigger", "close")
	hold := b.stream("GET", "/runs/"+service.next("run").Run, "")
	service.silent.Store(true)
	assertContains(t, service.next("closed").Reason, "pings")
	assertEqual(t, "whether the term was clean", awaitEnd(t, c, hold.await("ended")).Clean, false)

	// Now only the store knows of the job.
	for _, member := range []api{a, b} {
		member.Signal(syscall.SIGTERM)
		member.ExitCode()
	}
	a, b = joinAPI(t, c, "a", "--no-health"), joinAPI(t, c, "b", "--no-health")
	testenv.Wait(t, "the reason", func() bool {
		return strings.Contains(c.Status().Problem, "a, b: its service is not connected, and the group has jobs")
	})

	// A service with no jobs removes them.
	service = a.connect(`{"jobs": []}`)
	b.await("/standby", 200)
	testenv.Must(t, service.Close())
	a.AwaitLog("the service has disconnected")
	a.await("/active", 200)

	// Such a service too hands over when it says goodbye.
	service = a.connect(`{"jobs": []}`)
	a.call(204, "DELETE", "/connections/"+service.id, "")
	service.next("closed")
	b.await("/active", 200)
}

func TestASupervisedCommandMustConnectInAGroupWithJobs(t *testing.T) {
	t.Parallel()
	c, seen := onFiles(t, sturdy), newHookLog(t)
	address := testenv.FreeAddress(t)
	p := c.Launch("a", c.MemberCommand("a", shell(seen.note("$BATON_SIDECAR")+"; exec sleep 600"), "--sidecar", "http://"+address+"/", "--health-grace", "1s"))
	p.AwaitLog("joined")
	a := api{sidecar{Process: p, t: t}, "http://" + address}
	token := a.stream("GET", "/role", "").await("active")
	service := a.connect(yearlyJob)
	chore(t, c, "trigger", "close")
	service.next("run")
	testenv.Must(t, service.Close())
	assertEqual(t, "whether the term was clean", awaitEnd(t, c, token).Clean, false)
	testenv.Wait(t, "a term in which the command never connects to end", func() bool { return len(seen.lines()) > 2 })
	assertContains(t, c.MustOperate("history"), "raise --health-grace")
	assertEqual(t, "the command's variable", seen.lines()[0], "a "+address)
}

func TestTheSidecarsPortStaysOnLoopback(t *testing.T) {
	t.Parallel()
	c := onFiles(t, lease)
	for flags, want := range map[string]string{
		"--sidecar=0.0.0.0:8009":           "--hold-from",
		"--sidecar=none":                   "not an address",
		"--sidecar=:8009 --stop-timeout=0": "--stop-timeout is 0",
	} {
		p := testenv.Start(t, c.MemberCommand("a", nil, strings.Fields(flags)...))
		assertEqual(t, "the exit code with "+flags, p.ExitCode(), 2)
		assertContains(t, p.Stderr(), want)
	}
	assertContains(t, joinAPI(t, c, "a").Stderr(), `"answering the service" group=billing id=a address=127.0.0.1:`)
}
