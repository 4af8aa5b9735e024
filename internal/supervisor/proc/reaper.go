//go:build linux || darwin

// Package proc starts processes, and makes sure that they and all their
// descendants are gone. It signals nothing but this process's own descendants.
package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/support/retry"
)

// ErrSurvivors means that some descendant could not be killed in time.
var ErrSurvivors = errors.New("a process has survived SIGKILL; it may belong to another user, or be stuck in the kernel")

// Reaper waits for every child of this process, adopted orphans too. A process
// has at most one, and starts all its children through it.
type Reaper struct {
	// mu keeps a child from being reaped, and its PID reused, while it is signalled.
	mu       sync.Mutex
	children map[int]*Child
	// inherited are children from before this program was executed, such as the
	// tee of a shell's process substitution. They are not ours to kill.
	inherited map[int]bool
	// reaped wakes one who waits for children to end.
	reaped chan struct{}
}

// Child is a process that a Reaper started.
type Child struct {
	PID int
	// Exited is closed once Code is set, to what a shell would report.
	Exited chan struct{}
	Code   int

	reaper                      *Reaper
	leader, takesGroup, watched bool
}

// NewReaper makes this process the parent of its descendants' orphans.
func NewReaper() (*Reaper, error) {
	r := &Reaper{children: make(map[int]*Child), inherited: make(map[int]bool), reaped: make(chan struct{}, 1)}
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	if err := r.adoptOrphans(); err != nil {
		return nil, err
	}
	go func() {
		for range deaths {
			r.Idle()
			select {
			case r.reaped <- struct{}{}:
			default:
			}
		}
	}()
	return r, nil
}

// reap collects the dead, and reports whether any child is left.
func (r *Reaper) reap() bool {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if pid <= 0 {
			return !errors.Is(err, syscall.ECHILD)
		}
		delete(r.inherited, pid)
		if child := r.children[pid]; child != nil {
			delete(r.children, pid)
			if child.Code = status.ExitStatus(); status.Signaled() {
				child.Code = 128 + int(status.Signal())
			}
			if child.takesGroup && status.Signaled() {
				_ = syscall.Kill(-pid, syscall.SIGKILL) // The group may be empty.
			}
			close(child.Exited)
		}
	}
}

// Idle reports whether no child is left.
func (r *Reaper) Idle() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.reap()
}

// Spec describes a process to start. It inherits every file descriptor that is
// not marked close-on-exec.
type Spec struct {
	Path string
	Args []string
	Env  []string
	// Group is the process group to join, or zero to lead a new one.
	Group int
	// Files, if any, replace stdin, stdout and stderr.
	Files []*os.File
	// User, if set, is whom it runs as.
	User *syscall.Credential
	// ParentDeath, if set, is the signal that it gets on Linux when the calling thread ends.
	ParentDeath syscall.Signal
	// TakesGroup kills the group that it leads, if a signal ends it.
	TakesGroup bool
}

// Start runs a process.
func (r *Reaper) Start(spec Spec) (*Child, error) { return r.start(spec, false) }

func (r *Reaper) start(spec Spec, watched bool) (*Child, error) {
	attributes := &syscall.SysProcAttr{Setpgid: true, Pgid: spec.Group, Credential: spec.User}
	setParentDeath(attributes, spec.ParentDeath)
	files := []uintptr{0, 1, 2}
	for i, file := range spec.Files {
		files[i] = file.Fd()
	}
	defer lowerAmbient()()
	r.mu.Lock()
	defer r.mu.Unlock()
	pid, err := syscall.ForkExec(spec.Path, spec.Args, &syscall.ProcAttr{Env: spec.Env, Files: files, Sys: attributes})
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", spec.Path, err)
	}
	child := &Child{PID: pid, Exited: make(chan struct{}), reaper: r, leader: spec.Group == 0, takesGroup: spec.TakesGroup, watched: watched}
	r.children[pid] = child
	return child, nil
}

// Signal signals the child alone, unless it has exited.
func (c *Child) Signal(sig syscall.Signal) { c.signal(c.PID, sig) }

// Terminate sends the child TERM, and CONT, as one stopped by Ctrl-Z cannot act on it.
func (c *Child) Terminate() {
	c.Signal(syscall.SIGTERM)
	c.Signal(syscall.SIGCONT)
}

// SignalGroup signals the process group that the child leads, unless the child has exited.
func (c *Child) SignalGroup(sig syscall.Signal) { c.signal(-c.PID, sig) }

func (c *Child) signal(target int, sig syscall.Signal) {
	c.reaper.mu.Lock()
	defer c.reaper.mu.Unlock()
	if c.reaper.children[c.PID] == c {
		_ = syscall.Kill(target, sig) // A child that cannot be signalled is seen not to exit.
	}
}

// HasExited reports whether Exited is closed.
func (c *Child) HasExited() bool {
	select {
	case <-c.Exited:
		return true
	default:
		return false
	}
}

// KillAll kills every descendant, and returns nil once none is left. Where
// orphans cannot be adopted, it reaches the children and the given process group.
func (r *Reaper) KillAll(ctx context.Context, group int) error {
	for pause := (retry.Backoff{First: time.Millisecond, Max: 100 * time.Millisecond}); ; {
		select {
		case <-r.reaped: // This sweep sees those deaths.
		default:
		}
		if !r.Sweep(group, nil) {
			return nil
		}
		select {
		case <-r.reaped:
		case <-time.After(pause.Next()):
		case <-ctx.Done():
			return ErrSurvivors
		}
	}
}

// Sweep signals every descendant but spare once, and reports whether there were any.
func (r *Reaper) Sweep(group int, spare *Child) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Groups go first, because finding the rest takes time.
	for _, child := range r.children {
		if child == spare {
			continue
		}
		if child.leader {
			_ = syscall.Kill(-child.PID, syscall.SIGKILL) // Survivors are found below.
		}
		_ = syscall.Kill(child.PID, syscall.SIGKILL)
	}
	return r.killRest(group, spare)
}
