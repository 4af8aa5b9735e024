//go:build linux || darwin

package demo

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// cluster is the demo's members and what their workers have done.
type cluster struct {
	env     []string
	output  *os.File
	members map[string]*exec.Cmd
	running sync.WaitGroup

	mu    sync.Mutex
	terms []term
	// failure is from a member that ended without being told to.
	failure error
}

// term is the acts made under one token.
type term struct {
	id          string
	token       int64
	first, last time.Duration
}

func newCluster(settings []string) (*cluster, error) {
	acts, output, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	// The user's own BATON_GROUP or BATON_LEASE is not meant for these members.
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "BATON_") })
	c := &cluster{env: append(env, settings...), output: output, members: make(map[string]*exec.Cmd)}
	c.running.Go(func() { c.record(acts) })
	return c, nil
}

func (c *cluster) record(acts io.ReadCloser) {
	defer acts.Close()
	for lines := bufio.NewScanner(acts); lines.Scan(); {
		a, err := parseAct(lines.Text())
		c.mu.Lock()
		if i := slices.IndexFunc(c.terms, func(t term) bool { return t.token == a.token }); err != nil {
			c.failure = fmt.Errorf("a worker printed %q", lines.Text())
		} else if i >= 0 {
			c.terms[i].last = a.last
		} else {
			c.terms = append(c.terms, a)
		}
		c.mu.Unlock()
	}
}

func (c *cluster) snapshot() ([]term, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.terms), c.failure
}

func (c *cluster) start(id string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var log bytes.Buffer
	member := exec.Command(self, "run", "--group", Group, "--id", id, "--lease", lease.String(), "--log-level", "error", "--", self, WorkerArgument)
	member.Env, member.Stdout, member.Stderr = c.env, c.output, &log
	// Ctrl-C is for the demo, which then stops its members in order.
	member.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := member.Start(); err != nil {
		return err
	}
	c.members[id] = member
	c.running.Go(func() {
		if _ = member.Wait(); member.ProcessState.ExitCode() > 0 {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.failure = fmt.Errorf("member %s failed: %s", id, strings.TrimSpace(log.String()))
		}
	})
	return nil
}

func (c *cluster) signal(id string, sig syscall.Signal) {
	_ = c.members[id].Process.Signal(sig) // One that has exited needs no signal.
}

// shutDown stops every member, and waits until all their acts are recorded.
func (c *cluster) shutDown() {
	for id := range c.members {
		c.signal(id, syscall.SIGTERM)
		c.signal(id, syscall.SIGCONT)
	}
	_ = c.output.Close() // Nothing was written through this end.
	c.running.Wait()
}
