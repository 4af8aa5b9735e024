//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

const everySecond = "--schedule=* * * * * ?"

func joinCron(c *cluster.Cluster, id string, command []string, flags ...string) *testenv.Process {
	cmd := c.MemberCommand(id, command, flags...)
	cmd.Args = slices.Insert(cmd.Args, 1, "cron")
	p := c.Launch(id, cmd)
	p.AwaitLog("joined")
	return p
}

func cronHistory(t *testing.T, c *cluster.Cluster) (entries []cron.Entry) {
	t.Helper()
	p := c.Baton("cron", "history", "--group", cluster.Group, "--json")
	if err := json.Unmarshal([]byte(p.Stdout()), &entries); err != nil {
		t.Fatalf("%v: %s", err, p.Stderr())
	}
	return entries
}

// awaitEntry returns the first entry with an outcome.
func awaitEntry(t *testing.T, c *cluster.Cluster, outcome cron.Outcome) (entry cron.Entry) {
	t.Helper()
	testenv.Wait(t, "an entry that is "+string(outcome), func() bool {
		entries := cronHistory(t, c)
		i := slices.IndexFunc(entries, func(e cron.Entry) bool { return e.Outcome == outcome })
		if i >= 0 {
			entry = entries[i]
		}
		return i >= 0
	})
	return entry
}

func TestAJobEverySecondThroughFiftyFaults(t *testing.T) {
	t.Parallel()
	jobThroughFiftyFaults(t, onZooKeeper(t, 500*time.Millisecond).Cluster)
}

func jobThroughFiftyFaults(t *testing.T, c *cluster.Cluster) {
	ids, starts := []string{"a", "b", "c"}, newHookLog(t)
	c.Binary = testenv.Build(t, "cmd/baton")
	start := func(id string) {
		joinCron(c, id, shell(starts.note("$BATON_SCHEDULED_TIME")+"; sleep 0.3"), everySecond)
	}
	for _, id := range ids {
		start(id)
	}
	restart := func(id string) {
		c.Members[id].ExitCode()
		start(id)
	}
	faults := []func(id string){
		func(id string) { c.Members[id].Signal(syscall.SIGKILL); restart(id) },
		func(id string) { c.Members[id].Signal(syscall.SIGTERM); restart(id) },
		func(id string) { c.KillHost(id); restart(id) },
		func(id string) { _ = syscall.Kill(c.Guard(id), syscall.SIGKILL); restart(id) },
		func(id string) {
			c.Members[id].Signal(syscall.SIGSTOP)
			defer c.Members[id].Signal(syscall.SIGCONT)
			testenv.Wait(t, "a successor", func() bool { active := c.Status().Active; return active != nil && active.ID != id })
		},
		func(id string) {
			guard := c.Guard(id)
			_ = syscall.Kill(guard, syscall.SIGSTOP)
			testenv.Wait(t, "the frozen guard's replacement", func() bool { return !testenv.Running(guard) })
		},
		// On a busy machine a lapse may move the role first, which is as good a fault.
		func(string) { c.Operate("handover") },
	}
	var token int64
	var dealt []string
	defer func() { t.Logf("members and faults: %v", dealt) }()
	for range 50 {
		var id string
		testenv.Wait(t, "a new term", func() bool {
			if active := c.Status().Active; active != nil && active.Token > token {
				id, token = active.ID, active.Token
			}
			return id != ""
		})
		time.Sleep(rand.N(c.Lease))
		fault := rand.N(len(faults))
		dealt = append(dealt, fmt.Sprint(id, fault))
		faults[fault](id)
	}
	end := time.Now()
	testenv.Wait(t, "the job to catch up", func() bool {
		entries := cronHistory(t, c)
		return entries[len(entries)-1].Scheduled.After(end)
	})
	for _, id := range ids {
		c.Members[id].Signal(syscall.SIGTERM)
	}
	for _, id := range ids {
		c.Members[id].ExitCode()
	}

	startedBy := make(map[int64]string)
	for _, line := range starts.lines() {
		id, text, _ := strings.Cut(line, " ")
		at, err := time.Parse(time.RFC3339, text)
		if testenv.Must(t, err); startedBy[at.Unix()] != "" {
			t.Errorf("%s started twice", text)
		}
		startedBy[at.Unix()] = id
	}
	entries, outcomes := cronHistory(t, c), make(map[cron.Outcome]int)
	for i, e := range entries {
		outcomes[e.Outcome]++
		assertEqual(t, "the time of the next entry", e.Scheduled.Unix(), entries[0].Scheduled.Unix()+int64(i))
		// A fault between the claim and the start leaves a run interrupted that never began.
		if id := startedBy[e.Scheduled.Unix()]; e.Outcome != cron.Interrupted && e.Outcome != cron.Succeeded || id != e.Member && (id != "" || e.Outcome != cron.Interrupted) {
			t.Errorf("%+v was started by %q", e, id)
		}
		delete(startedBy, e.Scheduled.Unix())
	}
	assertEqual(t, "the number of starts that are not recorded", len(startedBy), 0)
	t.Logf("%d terms, %d times: %v", len(c.History()), len(entries), outcomes)
}

func TestACronRunIsDeadBeforeItsRerun(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(zooCluster, *testenv.Relay){
		"cut off":        func(_ zooCluster, relay *testenv.Relay) { relay.BlackHole() },
		"member killed":  func(z zooCluster, _ *testenv.Relay) { z.Members["a"].Kill() },
		"member frozen":  func(z zooCluster, _ *testenv.Relay) { z.Members["a"].Signal(syscall.SIGSTOP) },
		"guard killed":   func(z zooCluster, _ *testenv.Relay) { _ = syscall.Kill(z.Guard("a"), syscall.SIGKILL) },
		"guard frozen":   func(z zooCluster, _ *testenv.Relay) { _ = syscall.Kill(z.Guard("a"), syscall.SIGSTOP) },
		"drain too long": func(z zooCluster, _ *testenv.Relay) { z.Operate("handover") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			z, hooks := onZooKeeper(t, sturdy), newHookLog(t)
			relay, through := z.relayed(t)
			z.ActorFlags = []string{"-drain=1h"}
			z.Flags = []string{everySecond, "--rerun", "--stop-timeout=100ms", "--on-failure", hooks.note("$BATON_OUTCOME $BATON_SCHEDULED_TIME $BATON_ATTEMPT")}
			joinCron(z.Cluster, "a", z.Actor(), through)
			first := z.AwaitWhole(testenv.Term{})
			joinCron(z.Cluster, "b", z.Actor())
			fault(z, relay)
			assertEqual(t, "the successor", z.AwaitWhole(first).ID, "b")
			z.AssertGone(first)
			entries := cronHistory(t, z.Cluster)
			cut, again := entries[0], entries[1]
			assertEqual(t, "the first run", fmt.Sprint(cut.Member, " ", cut.Outcome), "a interrupted")
			assertEqual(t, "the rerun", fmt.Sprint(again.Member, again.Attempt, again.Scheduled.Unix()), fmt.Sprint("b", 2, cut.Scheduled.Unix()))
			hooks.await("b interrupted " + cut.Scheduled.Local().Format(time.RFC3339) + " 1")
		})
	}
}

func TestAHandoverWaitsForACronRun(t *testing.T) {
	t.Parallel()
	c, log, gate := onFiles(t, endless), newHookLog(t), t.TempDir()+"/gate"
	job := shell(log.note("starts") + "; until [ -e " + gate + " ]; do sleep 0.02; done")
	c.Flags = []string{everySecond, "--stop-timeout=5m"}
	a := joinCron(c, "a", job)
	joinCron(c, "b", job)
	log.await("a starts")
	a.Signal(syscall.SIGTERM)
	a.AwaitLog("waiting for the jobs")
	assertEqual(t, "the active member", c.Status().Active.ID, "a")
	testenv.Must(t, os.WriteFile(gate, nil, 0o600))
	assertEqual(t, "the exit code", a.ExitCode(), 0)
	testenv.Wait(t, "a run on b", func() bool { return slices.Contains(log.lines(), "b starts") })
	assertEqual(t, "the drained run", cronHistory(t, c)[0].Outcome, cron.Succeeded)
	assertEqual(t, "that the term ended clean", c.History()[0].Clean, true)
}

func TestATimeLimitKillsOneJobWholeAndSparesTheOthers(t *testing.T) {
	t.Parallel()
	c, pids := onFiles(t, endless), newHookLog(t)
	a := joinCron(c, "a", nil, "--crontab", writeFile(t, fmt.Sprintf(`
* * * * * ? exec sleep 600
BATON_TIME_LIMIT=2s
* * * * * ? trap '' TERM; (setsid sleep 600 & %s); sleep 600
`, pids.note("$! $BATON_SCHEDULED_TIME"))))
	// On a busy host, a run's limit may pass before its shell has started.
	testenv.Wait(t, "a run with an orphan", func() bool { return len(pids.lines()) > 0 })
	noted := strings.Fields(pids.lines()[0])
	orphan, err := strconv.Atoi(noted[1])
	testenv.Must(t, err)
	scheduled, err := time.Parse(time.RFC3339, noted[2])
	testenv.Must(t, err)
	testenv.Wait(t, "that run to time out", func() bool {
		return slices.ContainsFunc(cronHistory(t, c), func(e cron.Entry) bool { return e.Scheduled.Equal(scheduled) && e.Outcome == cron.TimedOut })
	})
	assertEqual(t, "that the orphan runs", testenv.Running(orphan), false)
	first := cronHistory(t, c)[:2]
	assertEqual(t, "that the other job's first run goes on", first[0].Outcome == cron.Running || first[1].Outcome == cron.Running, true)
	// A second Ctrl-C does not wait for the drain.
	a.Signal(syscall.SIGINT)
	a.AwaitLog("waiting for the jobs")
	a.Signal(syscall.SIGINT)
	a.AwaitLog("outcome=interrupted")
	a.ExitCode()
}

func TestAJobDiesWithItsKeeper(t *testing.T) {
	t.Parallel()
	c, pids := onFiles(t, endless), newHookLog(t)
	joinCron(c, "a", shell("sleep 600 & "+pids.note("$PPID $!")+"; wait"), everySecond)
	testenv.Wait(t, "a run", func() bool { return len(pids.lines()) > 0 })
	var keeper, child int
	_, err := fmt.Sscanf(pids.lines()[0], "a %d %d", &keeper, &child)
	testenv.Must(t, err)
	testenv.Must(t, syscall.Kill(keeper, syscall.SIGKILL))
	testenv.Wait(t, "the job's child to die", func() bool { return !testenv.Running(child) })
	assertEqual(t, "the exit code", awaitEntry(t, c, cron.Failed).ExitCode, 137)
}

func TestACrontabRunsAsInCron(t *testing.T) {
	t.Parallel()
	c, home, address := onFiles(t, endless), t.TempDir(), testenv.FreeAddress(t)
	crontab := strings.ReplaceAll("\ufeffSHELL=/bin/bash\nHOME="+home+`
WORD = ' a b '
CRON_TZ=Asia/Kolkata
BATON_NAME=greet
* * * * * ? echo "$BATON_JOB ${BATON_SCHEDULED_TIME: -6} [$WORD] $PWD 100\% $(cat)"%in%put
BATON_ON_FAILURE=echo "$BATON_JOB $BATON_OUTCOME with $BATON_EXIT_CODE"
BATON_NAME=broken
* * * * * ? exit 7 # hunter
`, "\n", "\r\n")
	a := joinCron(c, "a", nil, "--crontab", writeFile(t, crontab), "--http", address)
	a.AwaitLog(`job=greet line="greet +05:30 [ a b ] ` + home + ` 100% in"`)
	a.AwaitLog("job=greet line=put")
	a.AwaitLog(`job=broken hook=on-failure line="broken failed with 7"`)
	assertEqual(t, "the exit code", awaitEntry(t, c, cron.Failed).ExitCode, 7)
	awaitEntry(t, c, cron.Succeeded)
	_, metrics := testenv.Fetch("GET", "http://"+address+"/metrics", "")
	assertContains(t, metrics, `baton_cron_missed_total{cron_job="greet",group="billing",id="a"} 0`,
		`baton_cron_last_success_timestamp_seconds{cron_job="greet",group="billing",id="a"} 1.`)
	assertContains(t, metrics, alertMetrics(t, true)...)

	joinCron(c, "b", nil, "--crontab", writeFile(t, strings.Replace(crontab, "exit 7", "exit 8", 1))).AwaitLog("has other jobs")
	a.AwaitLog("has other jobs")
	history := c.Baton("cron", "history", "--group", cluster.Group, "--job=broken")
	assertContains(t, history.Stdout(), "broken  a       failed, code 7", "Asia/Kolkata")
	assertContains(t, history.Stderr()+c.MustOperate("status"), "warning: the members differ", "Cron:   the members differ")
	assertNoSecret(t, "the log or the history", a.Stderr()+history.Stdout())
	assertContains(t, c.Baton("cron", "reset", "--group", cluster.Group).Stdout(), "nothing was reset")
}

func TestASystemCrontabRunsEachJobAsItsUser(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	c.Env = []string{"ROOTS_OWN=hunter"}
	crontab := writeFile(t, `* * * * * ? nobody echo "$(id -un) $LOGNAME [$ROOTS_OWN]"`)
	run := []string{"cron", "run", "--group=g", "--crontab", crontab}
	assertRefused(t, c.Baton(run...), 2, "line 1: nobody is a user and not a command; give --system-crontab")
	if os.Geteuid() != 0 {
		assertRefused(t, c.Baton(append(run, "--system-crontab")...), 2, "only root")
		return
	}
	joinCron(c, "a", nil, "--crontab", crontab, "--system-crontab").AwaitLog(`line="nobody nobody []"`)
}

func TestCronNextAndRefusals(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	next := c.Baton("cron", "next", "--zone=America/New_York", "--from=2027-03-13", "--count=2", "30 2 * * *")
	assertEqual(t, "the times", next.Stdout(), "2027-03-13T02:30:00-05:00  Saturday  America/New_York\n2027-03-14T03:00:00-04:00  Sunday    America/New_York\n")
	assertContains(t, c.Baton("cron", "next", "--json", "--zone=utc", "--dialect=Quartz", "--from=2027-01-01T00:00:00+01:00", "0 30 17 ? * 2#3").Stdout(), `"time": "2027-01-18T17:30:00Z"`)

	bad := writeFile(t, "* * * * * ? echo started\n\n61 * * * * true\n")
	for want, args := range map[string][]string{
		"TUE#3 in Spring and MON#3": {"next", "0 30 17 ? * 2#3"},
		"never fires, because":      {"next", "0 0 30 2 *"},
		"never fires after":         {"next", "0 0 0 * * ? 2020"},
		"in quotes":                 {"next", "0", "2", "*"},
		"--from":                    {"next", "--from=01/02/2027", "@daily"},
		"line 3":                    {"run", "--group=g", "--crontab", bad},
		"no job to run":             {"run", "--group=g", "--schedule=@daily"},
		"there is no job in":        {"run", "--group=g", "--crontab", t.TempDir()},
		"bad --keep-output":         {"run", "--group=g", "--schedule=@daily", "--keep-output=1G", "--", "true"},
		"drop --schedule":           {"run", "--group=g", "--crontab", bad, "--", "true"},
		"bad --overlap":             {"run", "--group=g", "--schedule=@daily", "--overlap=queue", "--", "true"},
		"was not found":             {"run", "--group=g", "--schedule=@daily", "--", "no-such-program"},
		"line 2: SHELL":             {"next", "--crontab", writeFile(t, "SHELL=/no/such\n@daily true")},
	} {
		p := c.Baton(append([]string{"cron"}, args...)...)
		assertRefused(t, p, 2, want)
		assertEqual(t, "the output", p.Stdout(), "")
	}
}
