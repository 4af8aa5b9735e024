package proc

import (
	"cmp"
	"context"
	"os"
	"syscall"
)

// CanFindDescendants says that descendants are found only by their process group.
const CanFindDescendants = false

// Self returns a path that runs this program.
func Self() string {
	path, _ := os.Executable() // Without one, the start says what is missing.
	return cmp.Or(path, os.Args[0])
}

// SetName does nothing on macOS.
func SetName(string) {}

// Prepare does nothing on macOS.
func Prepare() {}

func setParentDeath(*syscall.SysProcAttr, syscall.Signal) {}

func (*Reaper) adoptOrphans() error { return nil }

func (r *Reaper) killRest(group int, spare *Child) bool {
	r.reap()
	found := group > 0 && syscall.Kill(-group, syscall.SIGKILL) == nil
	for _, child := range r.children {
		found = found || child != spare
	}
	return found
}

// SignalChild does nothing on macOS, where a process cannot be pinned while its parent is checked.
func (*Child) SignalChild(int, syscall.Signal) bool { return false }

// TerminateChildren does nothing on macOS, for the same reason.
func (*Child) TerminateChildren(context.Context, int) {}

// Orphans returns none, as none can be adopted.
func (*Reaper) Orphans() []int { return nil }

func (r *Reaper) terminateOrphans(group int, signalled map[int]bool, _ func(int) Treatment) bool {
	if r.reap(); len(r.children) > 0 || group == 0 {
		return len(r.children) > 0
	}
	if !signalled[group] {
		signalled[group] = true
		_ = syscall.Kill(-group, syscall.SIGTERM) // The group may be empty.
		_ = syscall.Kill(-group, syscall.SIGCONT)
	}
	return syscall.Kill(-group, 0) == nil
}
