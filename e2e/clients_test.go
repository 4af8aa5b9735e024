//go:build linux && clients

package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/clients"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

// fleet is hosts that each have a sidecar, and a service on one of the clients. Every service has the job tick, due each second.
type fleet struct {
	*cluster.Cluster
	t         *testing.T
	program   []string
	log       string
	jobLength time.Duration
	addresses map[string]string
	services  map[string]*testenv.Process
}

// event is a line of the services' log. The event took place between before and after.
type event struct {
	id, kind         string
	token, scheduled int64
	before, after    time.Duration
}

func onEachClient(t *testing.T, test func(*testing.T, []string)) {
	for name, program := range map[string]func(testing.TB) []string{"java": clients.Java, "python": clients.Python, "asyncio": clients.PythonAsyncio} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, program(t))
		})
	}
}

// startFleet returns once the first host is active, and the others could take over.
func startFleet(t *testing.T, program []string, lease, jobLength time.Duration, ids ...string) *fleet {
	f := &fleet{
		Cluster: onZooKeeper(t, lease).Cluster, t: t, program: program, log: filepath.Join(t.TempDir(), "events"), jobLength: jobLength,
		addresses: make(map[string]string), services: make(map[string]*testenv.Process),
	}
	f.Binary = testenv.Build(t, "cmd/baton")
	for _, id := range ids {
		f.addresses[id] = testenv.FreeAddress(t)
		f.startSidecar(id)
		f.startService(id)
		f.awaitActive(0)
	}
	f.awaitWhole()
	return f
}

func (f *fleet) startSidecar(id string) {
	f.Launch(id, f.MemberCommand(id, nil, "--sidecar", f.addresses[id])).AwaitLog("joined")
}

func runClient(t *testing.T, program []string, address string, args ...string) *testenv.Process {
	cmd := cluster.Command(program[0], slices.Concat(program[1:], args)...)
	if address != "" {
		cmd.Env = append(cmd.Env, "BATON_SIDECAR="+address)
	}
	return testenv.Start(t, cmd)
}

func (f *fleet) startService(id string) {
	f.services[id] = runClient(f.t, f.program, f.addresses[id], "serve", f.log, id, strconv.FormatInt(f.jobLength.Milliseconds(), 10))
	awaitOutput(f.t, f.services[id], "ready")
}

func (f *fleet) awaitWhole() {
	f.t.Helper()
	testenv.Wait(f.t, "every service to be connected", func() bool {
		healthy := make(map[string]bool)
		for _, m := range f.Status().Members {
			healthy[m.ID] = healthy[m.ID] || m.Healthy
		}
		for id := range f.addresses {
			if !healthy[id] {
				return false
			}
		}
		return true
	})
}

func (f *fleet) events() (events []event) {
	data, _ := os.ReadFile(f.log)
	for line := range strings.Lines(string(data)) {
		var e event
		if _, err := fmt.Sscan(line, &e.id, &e.kind, &e.token, &e.scheduled, &e.before, &e.after); err == nil && strings.HasSuffix(line, "\n") {
			events = append(events, e)
		}
	}
	return events
}

// await returns the latest event that matches.
func (f *fleet) await(what string, matches func(event) bool) (found event) {
	f.t.Helper()
	testenv.Wait(f.t, what, func() bool {
		for _, found = range slices.Backward(f.events()) {
			if matches(found) {
				return true
			}
		}
		time.Sleep(20 * time.Millisecond)
		return false
	})
	return found
}

func (f *fleet) awaitActive(after int64) event {
	f.t.Helper()
	return f.await("a new term", func(e event) bool { return e.kind == "active" && e.token > after })
}

// awaitRun returns the first act of a run that has just begun.
func (f *fleet) awaitRun() event {
	f.t.Helper()
	var last int64
	for _, e := range f.events() {
		last = max(last, e.scheduled)
	}
	return f.await("a run", func(e event) bool { return e.kind == "act" && e.scheduled > last })
}

func (f *fleet) awaitOf(run event, kind string) {
	f.t.Helper()
	f.await(kind+" of a run", func(e event) bool { return e.kind == kind && e.scheduled == run.scheduled })
}

// awaitSuccessor waits until another host has acted.
func (f *fleet) awaitSuccessor(run event) {
	f.t.Helper()
	f.await("a run on another host", func(e event) bool { return e.kind == "act" && e.token > run.token && e.id != run.id })
}

func (f *fleet) assertOutcome(run event, want cron.Outcome, clean bool) {
	f.t.Helper()
	entries := cronHistory(f.t, f.Cluster)
	i := slices.IndexFunc(entries, func(e cron.Entry) bool { return e.Scheduled.Unix() == run.scheduled })
	assertEqual(f.t, "the run's outcome", entries[i].Outcome, want)
	assertEqual(f.t, "whether the term ended clean", awaitEnd(f.t, f.Cluster, run.token).Clean, clean)
}

// judge stops the services, and checks their log against itself and against the history.
// A time must have succeeded, been interrupted or been missed, or have one of the other outcomes given.
func (f *fleet) judge(others ...cron.Outcome) map[cron.Outcome]int {
	t := f.t
	t.Helper()
	f.MustOperate("pause")
	for _, service := range f.services {
		service.Signal(syscall.SIGTERM)
	}
	for _, service := range f.services {
		service.ExitCode()
	}
	starts, finished, reset, owners := make(map[int64]event), make(map[int64]bool), make(map[int64]bool), make(map[int64]string)
	// A run surely passed its checks from the end of the first to the beginning of the last.
	firstAct, lastAct := make(map[int64]time.Duration), make(map[int64]time.Duration)
	for _, e := range f.events() {
		switch e.kind {
		case "active":
			if owner, seen := owners[e.token]; seen && owner != e.id {
				t.Errorf("%s and %s both had the token %d", owner, e.id, e.token)
			}
			reset[e.token], owners[e.token] = true, e.id
		case "start":
			if _, twice := starts[e.scheduled]; twice || !reset[e.token] || owners[e.token] != e.id {
				t.Errorf("%+v started twice, or before its term's listener", e)
			}
			starts[e.scheduled] = e
		case "act":
			if _, acted := firstAct[e.scheduled]; !acted {
				firstAct[e.scheduled] = e.after
			}
			lastAct[e.scheduled] = e.before
		case "finish":
			finished[e.scheduled] = true
		}
	}
	for earlier, last := range lastAct {
		for later, first := range firstAct {
			if earlier < later && last > first {
				t.Errorf("%+v passed a check %v after %+v had", starts[earlier], last-first, starts[later])
			}
		}
	}
	entries, outcomes := cronHistory(t, f.Cluster), make(map[cron.Outcome]int)
	for i, e := range entries {
		outcomes[e.Outcome]++
		at := e.Scheduled.Unix()
		if i > 0 {
			assertEqual(t, "the time of the next entry", at, entries[i-1].Scheduled.Unix()+entries[i-1].Count)
		}
		start, started := starts[at]
		// A fault between the claim and the start leaves a run interrupted that never began.
		if e.Outcome == cron.Succeeded && !finished[at] || started && (start.id != e.Member || start.token != e.Token) ||
			!slices.Contains(append(others, cron.Succeeded, cron.Interrupted, cron.Missed), e.Outcome) {
			t.Errorf("%+v was started as %+v", e, start)
		}
		delete(starts, at)
	}
	assertEqual(t, "the number of starts that are not listed", len(starts), 0)
	return outcomes
}

// longJob outlasts any wait of a test.
const longJob = 5 * time.Minute

func TestClientScenarios(t *testing.T) {
	// Each deals its fault during a run on a, and says what becomes of the run.
	for name, scenario := range map[string]func(*fleet, event){
		"killed service": func(f *fleet, run event) {
			f.services["a"].Kill()
			f.awaitSuccessor(run)
			assertContains(f.t, f.Status().Problem, "a: its service is not connected")
			f.startService("a")
		},
		"killed sidecar": func(f *fleet, run event) {
			f.Members["a"].Kill()
			f.awaitOf(run, "lost")
			f.awaitSuccessor(run)
			f.services["a"].AwaitLog(f.addresses["a"])
			f.startSidecar("a")
		},
		"frozen sidecar": func(f *fleet, run event) {
			f.Members["a"].Signal(syscall.SIGSTOP)
			f.awaitOf(run, "lost")
			f.awaitSuccessor(run)
			f.await("the listener", func(e event) bool { return e.id == "a" && e.kind == "standby" })
			f.Members["a"].Signal(syscall.SIGCONT)
		},
		"frozen service": func(f *fleet, run event) {
			f.services["a"].Signal(syscall.SIGSTOP)
			f.awaitSuccessor(run)
			// It wakes up to lines that once gave it time.
			f.services["a"].Signal(syscall.SIGCONT)
			f.awaitOf(run, "lost")
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEachClient(t, func(t *testing.T, program []string) {
				f := startFleet(t, program, sturdy, longJob, "a", "b")
				run := f.await("a run", func(e event) bool { return e.kind == "act" })
				assertEqual(t, "the host that runs", run.id, "a")
				scenario(f, run)
				f.assertOutcome(run, cron.Interrupted, false)
				f.awaitWhole()
				chore(t, f.Cluster, "disable", "tick")
				chore(t, f.Cluster, "stop", "tick")
				f.judge(cron.Stopped, cron.Skipped)
			})
		})
	}
}

func TestClientsFinishAJobInAHandover(t *testing.T) {
	onEachClient(t, func(t *testing.T, program []string) {
		f := startFleet(t, program, endless, 1500*time.Millisecond, "a", "b")
		run := f.awaitRun()
		f.MustOperate("handover")
		f.awaitSuccessor(run)
		f.assertOutcome(run, cron.Succeeded, true)
		f.await("the listener", func(e event) bool { return e.id == "a" && e.kind == "standby" })

		// So does a service that is shut down.
		run = f.awaitRun()
		f.services["b"].Signal(syscall.SIGTERM)
		f.awaitSuccessor(run)
		f.assertOutcome(run, cron.Succeeded, true)
		if last, _ := strconv.ParseInt(f.Baton("checkpoint", "get", "--group", cluster.Group, "last").Stdout(), 10, 64); last < run.scheduled {
			t.Errorf("the checkpoint is %d, after the run of %d", last, run.scheduled)
		}
		assertEqual(t, "the interrupted runs", f.judge()[cron.Interrupted], 0)
	})
}

func TestClientsTellAStandbyFromAWrongAddress(t *testing.T) {
	onEachClient(t, func(t *testing.T, program []string) {
		c := onFiles(t, endless)
		a := joinAPI(t, c, "a", "--no-health")
		token := a.stream("GET", "/role", "").await("active")
		b := joinAPI(t, c, "b", "--no-health")
		active, standby := runClient(t, program, a.base, "hold"), runClient(t, program, ":"+testenv.Port(strings.TrimPrefix(b.base, "http://")), "hold")
		assertEqual(t, "the exit codes", [2]int{active.ExitCode(), standby.ExitCode()}, [2]int{0, 3})
		assertContains(t, active.Stdout(), fmt.Sprint("active ", token))

		busy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
		defer busy.Close()
		nobody := testenv.FreeAddress(t)
		var refused []*testenv.Process
		var wants []string
		for address, want := range map[string]string{nobody: nobody, busy.URL: strings.TrimPrefix(busy.URL, "http://"), b.url: "--sidecar", "": "BATON_SIDECAR", "8009;": "BATON_SIDECAR"} {
			refused = append(refused, runClient(t, program, address, "hold"), runClient(t, program, address, "serve", os.DevNull, "c", "0"))
			wants = append(wants, want, want)
			refused[len(refused)-2].ExitCode()
		}
		for i, p := range refused {
			assertEqual(t, "the exit code", p.ExitCode(), 4)
			assertContains(t, p.Stderr(), wants[i])
		}
	})
}

func TestClientsRunAJobEverySecondThroughFiftyFaults(t *testing.T) {
	onEachClient(t, func(t *testing.T, program []string) {
		seed := rand.Uint64()
		random := rand.New(rand.NewPCG(seed, 0))
		f := startFleet(t, program, lease, 400*time.Millisecond, "a", "b", "c")
		freeze := func(p *testenv.Process, term event) {
			p.Signal(syscall.SIGSTOP)
			f.awaitActive(term.token)
			time.Sleep(time.Duration(random.Int64N(int64(lease / 2))))
			p.Signal(syscall.SIGCONT)
		}
		faults := []func(term event){
			func(term event) { f.services[term.id].Kill(); f.startService(term.id) },
			func(term event) {
				f.services[term.id].Signal(syscall.SIGTERM)
				f.services[term.id].ExitCode()
				f.startService(term.id)
			},
			func(term event) { f.Members[term.id].Kill(); f.startSidecar(term.id) },
			func(term event) {
				f.KillHost(term.id)
				f.services[term.id].Kill()
				f.Members[term.id].ExitCode()
				f.startSidecar(term.id)
				f.startService(term.id)
			},
			func(term event) { freeze(f.services[term.id], term) },
			func(term event) { freeze(f.Members[term.id], term) },
			// On a busy machine a lapse may move the role first, which is as good a fault.
			func(term event) {
				testenv.Wait(t, "a handover", func() bool { f.Operate("handover"); return f.moved(term) })
			},
		}
		var term event
		var dealt []string
		defer func() { t.Logf("seed %d, members and faults: %v", seed, dealt) }()
		for range 50 {
			term = f.awaitActive(term.token)
			time.Sleep(time.Duration(random.Int64N(int64(lease / 2))))
			term = f.awaitActive(0)
			fault := random.IntN(len(faults))
			dealt = append(dealt, fmt.Sprint(term.id, fault))
			faults[fault](term)
		}
		end := time.Now().Unix()
		f.await("the job to catch up", func(e event) bool { return e.kind == "finish" && e.scheduled > end })
		t.Logf("outcomes: %v", f.judge())
	})
}

func (f *fleet) moved(term event) bool {
	active := f.Status().Active
	return active != nil && active.Token > term.token
}
