//go:build linux

// Package cluster runs groups of real "baton run" processes for tests and benchmarks.
package cluster

import (
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
)

// Group is the name of every Cluster's group.
const Group = "billing"

// Cluster is a group of "baton run" processes whose commands log their acts.
type Cluster struct {
	*testenv.Acts
	// Binary is baton, and Store the URL that members use unless told otherwise.
	Binary, Store string
	Lease         time.Duration
	// Env, Flags and ActorFlags go to the members started after they are set.
	Env, Flags, ActorFlags []string
	Members                map[string]*testenv.Process

	t testing.TB
}

// New returns a cluster with no members.
func New(t testing.TB, binary, store string, lease time.Duration) *Cluster {
	t.Helper()
	return &Cluster{Acts: testenv.NewActs(t), Binary: binary, Store: store, Lease: lease, Members: make(map[string]*testenv.Process), t: t}
}

// Command returns a command that none of the developer's baton settings reach.
func Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "BATON_") })
	cmd.Env = append(cmd.Env, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// Actor returns the command line of a service that has a setsid grandchild.
func (c *Cluster) Actor() []string {
	c.t.Helper()
	return append([]string{testenv.Build(c.t, "internal/testenv/actor"), "-acts", c.Path}, c.ActorFlags...)
}

// MemberCommand returns the "baton run" of a member. Its flags override the cluster's.
func (c *Cluster) MemberCommand(id string, command []string, flags ...string) *exec.Cmd {
	settings := []string{"BATON_STORE=" + c.Store, "BATON_GROUP=" + Group, "BATON_LEASE=" + c.Lease.String()}
	args := slices.Concat([]string{"run", "--id", id}, notOverridden(c.Flags, flags), flags, []string{"--"}, command)
	cmd := Command(c.Binary, args...)
	cmd.Env = slices.Concat(cmd.Env, settings, c.Env)
	return cmd
}

// notOverridden drops the defaults that flags has too, because baton refuses a repeat.
func notOverridden(defaults, flags []string) (kept []string) {
	var dropped bool
	for _, word := range defaults {
		if name, _, _ := strings.Cut(word, "="); strings.HasPrefix(word, "--") {
			dropped = slices.ContainsFunc(flags, func(flag string) bool { return flag == name || strings.HasPrefix(flag, name+"=") })
		}
		if !dropped {
			kept = append(kept, word)
		}
	}
	return kept
}

// Launch starts a member without waiting for it.
func (c *Cluster) Launch(id string, cmd *exec.Cmd) *testenv.Process {
	c.t.Helper()
	p := testenv.Start(c.t, cmd)
	c.Members[id] = p
	// The guard would outlive a killed member, and write into folders being removed.
	c.t.Cleanup(func() {
		if !p.Exited() {
			killTree(p.PID())
		}
	})
	return p
}

// KillHost kills a member and all below it at one stroke, as a power cut would.
func (c *Cluster) KillHost(id string) { killTree(c.Members[id].PID()) }

func killTree(root int) {
	// A process may fork until its stop takes hold, and orphans move up the tree,
	// so the search ends only after two passes that find everything at rest.
	tree := []int{root}
	for calm := 0; calm < 2; calm++ {
		for i := 0; i < len(tree); i++ {
			if stat := testenv.Stat(tree[i]); len(stat) > 0 && stat[0] != "T" && stat[0] != "Z" {
				_ = syscall.Kill(tree[i], syscall.SIGSTOP)
				calm = -1
			}
			for _, child := range testenv.Children(tree[i]) {
				if !slices.Contains(tree, child) {
					tree, calm = append(tree, child), -1
				}
			}
		}
	}
	for _, pid := range slices.Backward(tree) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// Join starts a member that runs the actor, and waits until it has joined.
func (c *Cluster) Join(id string, flags ...string) *testenv.Process {
	c.t.Helper()
	p := c.Launch(id, c.MemberCommand(id, c.Actor(), flags...))
	p.AwaitLog("joined")
	return p
}

// Operate runs one of the operator's commands on the group.
func (c *Cluster) Operate(command string, args ...string) *testenv.Process {
	c.t.Helper()
	return c.Baton(append([]string{command, "--group", Group}, args...)...)
}

// MustOperate is Operate for a command that must succeed, and returns its output.
func (c *Cluster) MustOperate(command string, args ...string) string {
	c.t.Helper()
	p := c.Operate(command, args...)
	if p.ExitCode() != 0 {
		c.t.Fatalf("%s %v exited with %d: %s", command, args, p.ExitCode(), p.Stderr())
	}
	return p.Stdout()
}

// History asks "baton history".
func (c *Cluster) History() (history []baton.HistoryEntry) {
	c.t.Helper()
	testenv.Must(c.t, json.Unmarshal([]byte(c.MustOperate("history", "--json")), &history))
	return history
}

// JoinThree starts a, b and c in that order, and returns a's term.
func (c *Cluster) JoinThree(flagsOfA ...string) testenv.Term {
	c.t.Helper()
	c.Join("a", flagsOfA...)
	term := c.AwaitWhole(testenv.Term{})
	c.Join("b")
	c.Join("c")
	return term
}

// AwaitWhole is AwaitNext, once both the command and its grandchild have acted.
func (c *Cluster) AwaitWhole(after testenv.Term) testenv.Term {
	c.t.Helper()
	term := c.AwaitNext(after)
	testenv.Wait(c.t, "the grandchild", func() bool {
		term = c.Refresh(term)
		return len(term.PIDs) == 2
	})
	return term
}

// Guard returns the PID of a member's guard.
func (c *Cluster) Guard(id string) (pid int) {
	c.t.Helper()
	testenv.Wait(c.t, "the guard of "+id, func() bool {
		children := testenv.Children(c.Members[id].PID())
		if len(children) == 1 {
			pid = children[0]
		}
		return pid != 0
	})
	return pid
}

// Baton runs a command against the cluster's store, and waits for it.
func (c *Cluster) Baton(args ...string) *testenv.Process {
	c.t.Helper()
	cmd := Command(c.Binary, args...)
	cmd.Env = slices.Concat(cmd.Env, []string{"BATON_STORE=" + c.Store}, c.Env)
	p := testenv.Start(c.t, cmd)
	p.ExitCode()
	return p
}

// Status asks "baton status". It is empty until the group exists.
func (c *Cluster) Status() (status baton.Status) {
	c.t.Helper()
	p := c.Baton("status", "--group", Group, "--json")
	if err := json.Unmarshal([]byte(p.Stdout()), &status); err != nil && !strings.Contains(p.Stderr(), "has no group") {
		c.t.Fatalf("status: %v\n%s", err, p.Stderr())
	}
	return status
}

// AwaitMembers waits until the status lists exactly these IDs, given in sorted order.
func (c *Cluster) AwaitMembers(ids ...string) {
	c.t.Helper()
	testenv.Wait(c.t, "the members "+strings.Join(ids, ", "), func() bool {
		var listed []string
		for _, member := range c.Status().Members {
			listed = append(listed, member.ID)
		}
		slices.Sort(listed)
		return slices.Equal(listed, ids)
	})
}

// AssertGone fails if any process of the term is still running.
func (c *Cluster) AssertGone(term testenv.Term) {
	c.t.Helper()
	for _, pid := range c.Refresh(term).PIDs {
		if testenv.Running(pid) {
			c.t.Errorf("process %d of %s's term is still running", pid, term.ID)
		}
	}
}

// AssertLasts fails unless the same processes are still acting under the same
// token after some leases.
func (c *Cluster) AssertLasts(term testenv.Term, leases float64) {
	c.t.Helper()
	latest := c.AwaitActAfter(clock.Now() + time.Duration(leases*float64(c.Lease)))
	if latest.Token != term.Token || !slices.Equal(latest.PIDs, term.PIDs) {
		c.t.Fatalf("%+v was followed by %+v", term, latest)
	}
}
