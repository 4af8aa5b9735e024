package proc

import (
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// CanFindDescendants says that descendants are found whatever their process group.
const CanFindDescendants = true

// Self returns a path that runs this very program, even after an upgrade has
// replaced its file.
func Self() (string, error) { return "/proc/self/exe", nil }

// SetName names this process in ps and top.
func SetName(name string) {
	_ = os.WriteFile("/proc/self/comm", []byte(name), 0) // The name is a courtesy.
}

func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }

func (r *Reaper) adoptOrphans() error {
	// The PIDs in another namespace's /proc would be strangers' here.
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
	// The kernel has said that there is a child, whether or not /proc shows it.
	found := spare == nil && len(r.inherited) == 0
	childrenOf := newFinder()
	var kill func(parent int)
	kill = func(parent int) {
		for _, pid := range childrenOf(parent) {
			switch {
			case r.inherited[pid]:
			case spare != nil && pid == spare.PID:
				kill(pid)
			default:
				found = true
				killChild(parent, pid, kill)
			}
		}
	}
	kill(os.Getpid())
	return found
}

// killChild kills a process after those below it, which could no longer be told
// from strangers once it had died.
func killChild(parent, pid int, killBelow func(int)) {
	// The handle pins the process, so that the one checked is the one killed.
	handle, err := os.FindProcess(pid)
	if err != nil {
		return
	}
	defer handle.Release() //nolint:errcheck // It fails only if released twice.
	if now := parentOf(pid); now == parent || now == os.Getpid() {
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
	parent, exited := stateOf(pid)
	return parent == c.PID && handle.Signal(sig) == nil && !exited
}
