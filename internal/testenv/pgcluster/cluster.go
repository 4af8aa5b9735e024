//go:build linux

// Package pgcluster runs groups of real "baton postgres" members for tests and benchmarks, and breaks them.
// With go test -artifacts, it keeps the logs of each host.
package pgcluster

import (
	"encoding/json"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

const (
	// Group is the name of every Cluster's group.
	Group = "db"
	// Password is that of the user postgres. It needs quoting nearly everywhere.
	Password = `s3cr:et 'of\db`
)

// Cluster is a group of hosts that each run "baton postgres".
type Cluster struct {
	// Binary is a copy of baton that the hosts' user can run, and BinDir holds PostgreSQL's programs.
	Binary, BinDir, PasswordFile string
	Store                        testenv.Place
	Lease                        time.Duration
	// Flags and Env go to the members started after they are set.
	Flags, Env []string
	// Direct makes the hosts added after it is set do without relays. They cannot be cut off.
	Direct bool

	t      testing.TB
	folder string
	user   *syscall.Credential

	mu      sync.Mutex
	changed *sync.Cond
	hosts   []*Host
	cuts    map[[2]*Host]bool
}

// New returns a cluster with no hosts.
func New(t testing.TB, binary string, store testenv.Place, lease time.Duration) *Cluster {
	t.Helper()
	testenv.NeedServer(t)
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		t.Fatal("PostgreSQL is missing; make test installs it")
	}
	c := &Cluster{BinDir: filepath.Dir(found[len(found)-1]), Store: store, Lease: lease, t: t, cuts: make(map[[2]*Host]bool)}
	c.changed = sync.NewCond(&c.mu)
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		testenv.Must(t, err)
		uid, _ := strconv.ParseUint(nobody.Uid, 10, 32)
		gid, _ := strconv.ParseUint(nobody.Gid, 10, 32)
		c.user = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	var err error
	c.folder, err = os.MkdirTemp("", "baton-pg-") //nolint:usetesting // Other users cannot enter a test's own folder.
	testenv.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(c.folder) })
	c.own(c.folder)
	program, err := os.ReadFile(binary)
	testenv.Must(t, err)
	c.Binary, c.PasswordFile = filepath.Join(c.folder, "baton"), filepath.Join(c.folder, "password")
	// A child forked meanwhile would hold the program open for writing, and it could not be run.
	syscall.ForkLock.RLock()
	err = os.WriteFile(c.Binary, program, 0o700) //nolint:gosec // It is a program.
	syscall.ForkLock.RUnlock()
	testenv.Must(t, err)
	c.own(c.Binary)
	c.WriteFile(c.PasswordFile, Password+"\n")
	return c
}

func (c *Cluster) own(path string) {
	c.t.Helper()
	if c.user != nil {
		testenv.Must(c.t, os.Chown(path, int(c.user.Uid), int(c.user.Gid)))
	}
}

// WriteFile writes a file that belongs to the hosts' user.
func (c *Cluster) WriteFile(path, text string) {
	c.t.Helper()
	testenv.Must(c.t, os.WriteFile(path, []byte(text), 0o600))
	c.own(path)
}

// Hosts returns the hosts in the order in which they were added.
func (c *Cluster) Hosts() []*Host {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.hosts)
}

// Others returns all hosts but the given ones.
func (c *Cluster) Others(not ...*Host) []*Host {
	return slices.DeleteFunc(c.Hosts(), func(h *Host) bool { return slices.Contains(not, h) })
}

// Join adds a host and starts its member, without waiting for it.
func (c *Cluster) Join(id string, flags ...string) *Host {
	c.t.Helper()
	h := c.Add(id)
	h.Start(flags...)
	return h
}

// JoinThree starts a as the primary, and b and c as its standbys, and waits until they stream.
func (c *Cluster) JoinThree() (first, second, third *Host) {
	c.t.Helper()
	first = c.Join("a")
	c.AwaitPrimary()
	second, third = c.Join("b"), c.Join("c")
	c.AwaitStreaming(2)
	return first, second, third
}

// Command returns the arguments of one of the operator's commands on the group.
func (c *Cluster) Command(command string, args ...string) []string {
	return slices.Concat(strings.Fields(command), []string{"--store", c.Store.URL(), "--group", Group}, args)
}

// Operate runs one of the operator's commands on the group, and waits for it. The command may have several words.
func (c *Cluster) Operate(command string, args ...string) *testenv.Process {
	c.t.Helper()
	p := testenv.Start(c.t, cluster.Command(c.Binary, c.Command(command, args...)...))
	p.ExitCode()
	return p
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

// Status asks "baton status". It is empty until the group exists.
func (c *Cluster) Status() (status baton.Status) {
	c.t.Helper()
	p := c.Operate("status", "--json")
	if err := json.Unmarshal([]byte(p.Stdout()), &status); err != nil && !strings.Contains(p.Stderr(), "has no group") {
		c.t.Fatalf("status: %v\n%s", err, p.Stderr())
	}
	return status
}

// Note writes a line with the time into every host's log, to show where a fault came.
func (c *Cluster) Note(format string, args ...any) {
	for _, h := range c.Hosts() {
		if log, err := os.OpenFile(h.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err == nil {
			fmt.Fprintln(log, time.Now().Format("2006-01-02T15:04:05.000"), "TEST:", fmt.Sprintf(format, args...))
			_ = log.Close()
		}
	}
}
