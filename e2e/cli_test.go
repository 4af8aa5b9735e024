//go:build linux

package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

func assertOneLine(t *testing.T, p *testenv.Process, code int, wants ...string) {
	t.Helper()
	assertEqual(t, "the exit code", p.ExitCode(), code)
	assertEqual(t, "stdout", p.Stdout(), "")
	assertEqual(t, "the number of lines in "+p.Stderr(), strings.Count(p.Stderr(), "\n"), 1)
	assertContains(t, p.Stderr(), wants...)
}

func TestBadInputGetsOneLineAndTouchesNothing(t *testing.T) {
	t.Parallel()
	c, folder := onFiles(t, lease), t.TempDir()
	script := func(name, text string, mode os.FileMode) string {
		testenv.Must(t, os.WriteFile(filepath.Join(folder, name), []byte(text), mode))
		return filepath.Join(folder, name)
	}
	for want, args := range map[string][]string{
		"write it once, at the end":   {"run", "--group=g", "--store=a:1/x,b:1/x", "--", "true"},
		"the value is empty":          {"run", "--group=g", "--store", "", "--", "true"},
		"has a slash; use":            {"run", "--group=a/b", "--", "true"},
		"same --group NAME":           {"run", "--", "true"},
		"minimum; use 200ms":          {"run", "--group=g", "--lease=199ms", "--", "true"},
		"--lease 0s is under":         {"run", "--group=g", "--lease=0", "--", "true"},
		"a number and a unit":         {"run", "--group=g", "--lease=10", "--", "true"},
		"KEY=VALUE":                   {"run", "--group=g", "--metadata=x", "--", "true"},
		"put it after --":             {"run", "--group=g"},
		"or say --no-health":          {"run", "--group=g", "--http=127.0.0.1:0"},
		"are both set; keep one":      {"run", "--group=g", "--health-cmd=true", "--no-health"},
		"bad --health-http":           {"run", "--group=g", "--health-http=ftp://127.0.0.1"},
		"bad --health-tcp":            {"run", "--group=g", "--health-tcp=127.0.0.1"},
		"--health-rise":               {"run", "--group=g", "--health-cmd=true", "--health-rise=0"},
		"--hook-timeout":              {"run", "--group=g", "--hook-timeout=0s", "--", "true"},
		"is not a network":            {"run", "--group=g", "--hold-from=docker", "--", "true"},
		"an address and a port":       {"run", "--group=g", "--http=8008", "--", "true"},
		"read the config file":        {"run", "--config", filepath.Join(folder, "missing.yaml")},
		"not found; check":            {"run", "--group=g", "--", "no-such-command"},
		"drop the quotes":             {"run", "--group=g", "--", "sleep 1"},
		"chmod +x":                    {"run", "--group=g", "--", script("plain", "#!/bin/sh\n", 0o600)},
		"Windows line endings":        {"run", "--group=g", "--", script("crlf", "#!/bin/sh\r\ntrue\r\n", 0o700)},
		"byte order mark":             {"run", "--group=g", "--", script("bom", "\ufeff#!/bin/sh\n", 0o700)},
		`needs "/no/such/shell"`:      {"run", "--group=g", "--", script("odd", "#!/no/such/shell\n", 0o700)},
		"has no #! line":              {"run", "--group=g", "--", script("bare", "true\n", 0o700)},
		`needs "no-such-shell"`:       {"run", "--group=g", "--", script("env", "#!/usr/bin/env no-such-shell\n", 0o700)},
		`"zk://***a" was not found`:   {"run", "--group=g", "zk://user:hunter2@a"},
		"see baton --help":            {"help", "nothing"},
		"see baton run --help":        {"run", "--grup=g", "--", "true"},
		`did you mean "status"`:       {"statsu"},
		"takes flags only":            {"status", "billing"},
		`name "../g" has a slash; us`: {"status", "--group=../g"},
	} {
		assertOneLine(t, c.Baton(args...), 2, want)
	}
	if _, err := os.Stat(storeFolder(t, c)); !os.IsNotExist(err) {
		t.Errorf("the store's folder: %v", err)
	}
}

// Every guard, job and health command pays for what a package does at the start.
func TestNoPackageDoesHeavyWorkAtTheStart(t *testing.T) {
	t.Parallel()
	cmd := cluster.Command(program(t), "--version")
	cmd.Env = append(cmd.Env, "GODEBUG=inittrace=1")
	trace, err := cmd.CombinedOutput()
	testenv.Must(t, err)
	inits := regexp.MustCompile(`init \S+/baton\S* .* (\d+) bytes`).FindAllStringSubmatch(string(trace), -1)
	if len(inits) == 0 {
		t.Fatalf("the trace names no package of baton:\n%s", trace)
	}
	for _, found := range inits {
		if bytes, _ := strconv.Atoi(found[1]); bytes > 1<<20 {
			t.Errorf("this allocates over 1 MiB: %s", found[0])
		}
	}
}

func TestEveryCommandRequiresAStore(t *testing.T) {
	t.Parallel()
	state := t.TempDir()
	run := func(env, line string) *testenv.Process {
		cmd := cluster.Command(program(t), strings.Fields(line)...)
		cmd.Env = append(cmd.Env, "XDG_STATE_HOME="+state, "BATON_GROUP=g\r", env)
		p := testenv.Start(t, cmd)
		p.ExitCode()
		return p
	}
	for _, line := range []string{
		"run true", "run --no-health", "lock true", "cron run --schedule=@daily true", "cron history", "status", "history", "watch",
		"ui --listen=127.0.0.1:0", "handover", "cordon a", "uncordon a", "pause", "resume", "doctor",
	} {
		assertOneLine(t, run("BATON_ID=a", line), 2, "no store is set", "--store local")
	}
	for _, line := range []string{"zk tree", "zk latch /leader true", "zk lock /lock true"} {
		assertOneLine(t, run("BATON_ID=a", line), 2, "give --store zk://")
	}
	for _, line := range []string{"task worker true", "task submit x", "task list"} {
		assertOneLine(t, run("BATON_ID=a", line), 2, "--store zk://")
	}
	assertOneLine(t, run("BATON_STORE=", "run true"), 2, "the value is empty")
	if entries, err := os.ReadDir(state); err != nil || len(entries) > 0 {
		t.Errorf("the state folder has %v (%v)", entries, err)
	}
	assertEqual(t, "the exit code", run("BATON_STORE=local", "run true").ExitCode(), 0)
	assertContains(t, run("BATON_STORE=local", "status").Stdout(), state, "Group:  g\n")
}

func TestAnUnreadableRecordIsRefusedAndKept(t *testing.T) {
	t.Parallel()
	for data, want := range map[string]string{"garbage": "restore it, or delete it", `{"version":99}`: "unknown format version 99"} {
		t.Run("file", func(t *testing.T) {
			c := onFiles(t, lease)
			folder := filepath.Join(storeFolder(t, c), "g")
			testenv.Must(t, os.MkdirAll(folder, 0o700))
			testenv.Must(t, os.WriteFile(filepath.Join(folder, "lease.json"), []byte(data), 0o600))
			assertOneLine(t, c.Baton("run", "--group=g", "--", "echo", "ran"), 1, folder, want)
			assertOneLine(t, c.Baton("status", "--group=g"), 1, folder, want)
			kept, _ := os.ReadFile(filepath.Join(folder, "lease.json"))
			entries, _ := os.ReadDir(folder)
			if string(kept) != data || len(entries) != 1 {
				t.Errorf("the folder has %v, and the record is %q", entries, kept)
			}
		})
		t.Run("zookeeper", func(t *testing.T) {
			z := onZooKeeper(t, lease)
			admin := z.server.Admin(t)
			admin.Put(z.node("lease"), data)
			before := admin.Tree(z.chroot)
			assertOneLine(t, z.Baton("run", "--group", cluster.Group, "--", "echo", "ran"), 1, z.node("lease"), want)
			if after := admin.Tree(z.chroot); !maps.Equal(before, after) {
				t.Errorf("the nodes went from %v to %v", before, after)
			}
		})
	}
}

func TestStatus(t *testing.T) {
	onEachStore(t, endless, func(t *testing.T, c *cluster.Cluster) {
		assertEqual(t, "the list of no groups", c.Baton("status", "--json").Stdout(), "[]\n")
		c.Baton("lock", "--group", cluster.Group, "--", "true")
		c.AwaitMembers()
		empty := c.Baton("status", "--group", cluster.Group, "--json")
		assertEqual(t, "the exit code with no active member", empty.ExitCode(), 3)
		assertContains(t, empty.Stdout(), `"active": null`, `"members": []`, `"paused": false`)

		term := c.JoinThree("--advertise=127.0.0.1:8080", "--metadata=zone=a,b", "--metadata=evil=\x1b[2J")
		status := c.Status()
		assertEqual(t, "the store", status.Store, regexp.MustCompile(`\w+@`).ReplaceAllString(c.Store, ""))
		assertEqual(t, "the active member", *status.Active, baton.Active{ID: "a", Token: term.Token, Address: "127.0.0.1:8080", Since: status.Active.Since})

		table := c.Operate("status")
		assertEqual(t, "the exit code", table.ExitCode(), 0)
		assertContains(t, table.Stdout(), status.Store, "Group:  billing", `evil=\x1b[2J zone=a,b`)
		if !regexp.MustCompile(`\na +active .*\nb +standby .*\nc +standby `).MatchString(table.Stdout()) {
			t.Errorf("the table is:\n%s", table.Stdout())
		}
	})
}

func TestStatusNeverReportsADeadHolderBeyondItsLease(t *testing.T) {
	onEachStore(t, lease, func(t *testing.T, c *cluster.Cluster) {
		a := c.Join("a")
		c.AwaitWhole(testenv.Term{})
		a.Signal(syscall.SIGSTOP)
		time.Sleep(lease)
		if status := c.Status(); status.Active != nil {
			t.Errorf("the status is %+v", status)
		}
	})
}

func TestStatusGivesUpOnAnUnreachableStoreAndNamesIt(t *testing.T) {
	t.Parallel()
	c := onFiles(t, lease)
	silent, refusing := testenv.NewRelay(t, testenv.FreeAddress(t)), testenv.FreeAddress(t)
	silent.BlackHole()
	servers := silent.Address + "," + refusing
	p := c.Baton("status", "--store=zk://user:hunter2@"+servers+"/x")
	assertOneLine(t, p, 1, "gave up after 4s", "zk://"+servers+"/x")
	assertEqual(t, "the password's presence", strings.Contains(p.Stderr(), "hunter2"), false)
}

func TestTheActiveNodeIsPlainJSONAndDeletingItHandsOver(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, endless)
	term, admin := z.JoinThree(), z.server.Admin(t)
	data, stat, err := admin.Get(z.node("active"))
	testenv.Must(t, err)
	var active baton.Active
	testenv.Must(t, json.Unmarshal(data, &active))
	if active.ID != "a" || active.Token != term.Token || stat.EphemeralOwner == 0 {
		t.Errorf("the node holds %s", data)
	}
	admin.DeleteTree(z.node("active"))
	assertPrevious(t, z.AwaitWhole(term), "a", true)
	z.AwaitMembers("a", "b", "c")
	assertContains(t, z.Members["a"].Stderr(), "raise the server's maxSessionTimeout")
}

func TestHelpVersionAndCompletion(t *testing.T) {
	t.Parallel()
	c := onFiles(t, lease)
	assertContains(t, c.Baton("--version").Stdout(), "baton version ")
	assertContains(t, c.Baton("--generate-shell-completion").Stdout(), "run", "status", "demo")
	assertContains(t, c.Baton("run", "--le", "--generate-shell-completion").Stdout(), "--lease")
	for _, shell := range []string{"bash", "zsh", "fish"} {
		assertContains(t, c.Baton("completion", shell).Stdout(), "baton")
	}
	for _, command := range []string{"help", "run", "status", "demo"} {
		args := []string{command, "--help"}
		if command == "help" {
			args = args[:1]
		}
		assertContains(t, c.Baton(args...).Stdout(), "Examples:")
	}
}

func TestDemo(t *testing.T) {
	onEachStore(t, lease, func(t *testing.T, c *cluster.Cluster) {
		c.Env = []string{"BATON_GROUP=production", "BATON_LEASE=1h"}
		p := c.Baton("demo")
		assertEqual(t, "the exit code", p.ExitCode(), 0)
		if !regexp.MustCompile(`\ncrash +[\d.]+ ms\nfreeze +[\d.]+ ms\nclean stop +[\d.]+ ms\n\nNo two`).MatchString(p.Stdout()) {
			t.Errorf("the demo printed:\n%s", p.Stdout())
		}
		assertContains(t, c.Baton("status", "--group=baton-demo").Stdout(), "No members")
	})
}

func TestTheTickerExampleFailsOver(t *testing.T) {
	t.Parallel()
	store, ticker := onFiles(t, lease).Store, testenv.Build(t, "examples/ticker")
	first := testenv.Start(t, cluster.Command(ticker, "-store", store))
	awaitOutput(t, first, "tick")
	second := testenv.Start(t, cluster.Command(ticker, "-store", store))
	second.AwaitLog("standing by")
	assertEqual(t, "the standby's output", second.Stdout(), "")
	first.Kill()
	awaitOutput(t, second, "tick")
}
