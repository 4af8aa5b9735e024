//go:build linux

package testenv

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Process is a child of the test, with its output in files.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	folder string
	exited chan struct{}
}

// Start runs cmd until the test ends. Streams that cmd leaves unset are kept.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := start(t, cmd, t.TempDir())
	t.Cleanup(func() {
		p.Kill()
		if log := p.Stderr(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic:") {
			t.Errorf("%v reported a race or a panic:\n%s", cmd.Args, log)
		} else if t.Failed() {
			t.Logf("stderr of %v:\n%s", cmd.Args, log[max(0, len(log)-6000):])
		}
	})
	return p
}

func start(t testing.TB, cmd *exec.Cmd, folder string) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, folder: folder, exited: make(chan struct{})}
	stream := func(name string) *os.File {
		file, err := os.OpenFile(filepath.Join(folder, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		Must(t, err)
		return file
	}
	stdout, stderr := stream("stdout"), stream("stderr")
	defer stdout.Close()
	defer stderr.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = stderr
	}
	if cmd.SysProcAttr == nil {
		// Away from the developer's terminal, as a service is.
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	// Wait would last for as long as any descendant keeps a pipe open.
	cmd.WaitDelay = waitTimeout / 2
	Must(t, cmd.Start())
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	return p
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal signals the process, unless it has exited.
func (p *Process) Signal(sig syscall.Signal) { _ = p.cmd.Process.Signal(sig) }

// Freeze stops the process, and waits until none of its threads is in a system call.
func (p *Process) Freeze() {
	p.t.Helper()
	p.Signal(syscall.SIGSTOP)
	Wait(p.t, "the process to stop", func() bool {
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.PID()))
		return !slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
			id, _ := strconv.Atoi(thread.Name())
			stat := Stat(id)
			return len(stat) > 0 && stat[0] != "T"
		})
	})
}

// Kill ends the process and waits for it.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	select {
	case <-p.exited:
	case <-time.After(waitTimeout):
		// A shared server outlives its test, so there may be none to fail.
		panic(fmt.Sprint(p.cmd.Args, " has outlived a KILL"))
	}
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// ExitCode waits for the process to end.
func (p *Process) ExitCode() int {
	p.t.Helper()
	Wait(p.t, fmt.Sprint(p.cmd.Args, " to exit"), p.Exited)
	return p.cmd.ProcessState.ExitCode()
}

// Stdout returns the output so far.
func (p *Process) Stdout() string { return p.read("stdout") }

// Stderr returns the log so far.
func (p *Process) Stderr() string { return p.read("stderr") }

func (p *Process) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(p.folder, name))
	return string(data)
}

// AwaitLog waits for text on stderr.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	Wait(p.t, fmt.Sprintf("%q in the log", text), func() bool { return strings.Contains(p.Stderr(), text) })
}

// output runs a command that must succeed.
func output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	return outputWithin(t, 4*waitTimeout, cmd)
}

func outputWithin(t testing.TB, limit time.Duration, cmd *exec.Cmd) string {
	t.Helper()
	var out strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &out, &out, waitTimeout
	Must(t, cmd.Start())
	overdue := time.AfterFunc(limit, func() { _ = cmd.Process.Kill() })
	if err := cmd.Wait(); !overdue.Stop() {
		t.Fatalf("gave up waiting for %v\n%s", cmd.Args, &out)
	} else if err != nil {
		t.Fatalf("%v: %v\n%s", cmd.Args, err, &out)
	}
	return strings.TrimSpace(out.String())
}

// Stat returns the fields of /proc/PID/stat from the state on, or nil.
func Stat(pid int) []string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(data[bytes.LastIndexByte(data, ')')+1:]))
}

// Running reports whether a process exists and is no zombie.
func Running(pid int) bool {
	stat := Stat(pid)
	return len(stat) > 0 && stat[0] != "Z"
}

// Children lists a process's children, zombies too.
func Children(parent int) []int {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	var children []int
	for _, list := range lists {
		data, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(data)) {
			pid, _ := strconv.Atoi(field)
			children = append(children, pid)
		}
	}
	return children
}
