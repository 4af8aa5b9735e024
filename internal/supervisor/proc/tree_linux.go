package proc

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/baton-ha/baton/internal/support/clock"
)

// CanFindDescendants says that descendants are found whatever their process group.
const CanFindDescendants = true

// Self returns a path that runs this very program, even after an upgrade has
// replaced its file.
func Self() string { return "/proc/self/exe" }

// SetName names this process in ps and top.
func SetName(name string) {
	// Unlike /proc/self/comm, this file stays open to a process that is not dumpable.
	_ = os.WriteFile("/proc/self/task/"+strconv.Itoa(os.Getpid())+"/comm", []byte(name), 0) // The name is a courtesy.
}

// Prepare does ahead of time what would delay the first start and the first kill.
// Go forks a process to learn whether the kernel has process handles.
func Prepare() {
	lastPID()
	if self, err := os.FindProcess(os.Getpid()); err == nil {
		_ = self.Release()
	}
}

func setParentDeath(attributes *syscall.SysProcAttr, sig syscall.Signal) { attributes.Pdeathsig = sig }

func (r *Reaper) adoptOrphans() error {
	// The PIDs in another namespace's /proc would be those of other processes here.
	if self, err := os.Readlink("/proc/self"); err != nil || self != strconv.Itoa(os.Getpid()) {
		return fmt.Errorf("/proc does not show this process as %d, so descendants cannot be found; mount /proc for this PID namespace", os.Getpid())
	}
	if r.reap() {
		for _, pid := range newFinder()(os.Getpid()) {
			r.inherited[pid] = true
		}
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	return nil
}

// killRest reports whether any descendant was left. Nothing is reaped during the
// search, so one that forks and exits to dodge it still shows as a dead child.
func (r *Reaper) killRest(_ int, spare *Child) bool {
	if !r.reap() {
		return false
	}
	found := killDescendants(func(pid int) bool { return !r.inherited[pid] }, spare)
	// The kernel has said that there is a child, whether or not /proc shows it.
	return found || spare == nil && len(r.inherited) == 0
}

// killDescendants kills the chosen children but for spare, and all below them.
func killDescendants(chosen func(child int) bool, spare *Child) (found bool) {
	childrenOf, self := newFinder(), os.Getpid()
	var kill func(parent int)
	kill = func(parent int) {
		for _, pid := range childrenOf(parent) {
			switch {
			case parent == self && !chosen(pid):
			case spare != nil && pid == spare.PID:
				kill(pid)
			default:
				found = true
				killChild(parent, pid, kill)
			}
		}
	}
	kill(self)
	return found
}

// killChild kills a process after those below it, which could no longer be told
// from outsiders once it had died.
func killChild(parent, pid int, killBelow func(int)) {
	// The handle pins the process, so that the one checked is the one killed.
	handle, err := os.FindProcess(pid)
	if err != nil {
		return
	}
	defer handle.Release() //nolint:errcheck // It fails only if released twice.
	if now := statOf(pid).parent; now == parent || now == os.Getpid() {
		// Stopped, it can neither act, nor fork, nor reap and so free a PID.
		_ = handle.Signal(syscall.SIGSTOP) // A survivor is found again.
		killBelow(pid)
		_ = handle.Kill()
	}
}

// SignalChild signals a process if it is a child of c, and reports whether it was still running.
func (c *Child) SignalChild(pid int, sig syscall.Signal) bool {
	handle, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer handle.Release() //nolint:errcheck // It fails only if released twice.
	stat := statOf(pid)
	return stat.parent == c.PID && handle.Signal(sig) == nil && stat.running
}

// TerminateChildren does for a subreaper that is frozen what its TerminateOrphans would,
// until ctx is done. The child first has had its TERM.
func (c *Child) TerminateChildren(ctx context.Context, first int) {
	signalled, now := map[int]bool{first: true}, clock.Now()
	for ticks := time.Tick(orphanInterval); ctx.Err() == nil; <-ticks {
		for _, pid := range newFinder()(c.PID) {
			// What has started since may be the subreaper's next step, if it has thawed.
			if !signalled[pid] && statOf(pid).started <= now {
				signalled[pid] = true
				c.SignalChild(pid, syscall.SIGTERM)
			}
		}
	}
}

// Orphans lists the descendants that this process has adopted.
func (r *Reaper) Orphans() []int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.reap() {
		return nil
	}
	return r.orphans()
}

func (r *Reaper) orphans() []int {
	return slices.DeleteFunc(newFinder()(os.Getpid()), func(pid int) bool { return r.children[pid] != nil || r.inherited[pid] })
}

// terminateOrphans reports whether any descendant is left to wait for.
func (r *Reaper) terminateOrphans(_ int, signalled map[int]bool, treat func(int) Treatment) bool {
	if !r.reap() {
		return false
	}
	awaited, ignored := len(r.children), len(r.inherited)
	for _, pid := range r.orphans() {
		treatment := treat(pid)
		if treatment == Ignore {
			ignored++
			continue
		}
		if awaited++; treatment == Terminate && !signalled[pid] {
			signalled[pid] = true
			// Nothing is reaped meanwhile, so the PID is still that of a child.
			_ = syscall.Kill(pid, syscall.SIGTERM)
			_ = syscall.Kill(pid, syscall.SIGCONT)
		}
	}
	// The kernel has said that there is a child, whether or not /proc shows it.
	return awaited > 0 || ignored == 0
}
