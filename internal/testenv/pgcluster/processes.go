//go:build linux

package pgcluster

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/baton-ha/baton/internal/testenv"
)

// Part is a set of a host's processes.
type Part int

// The parts of a host.
const (
	Member Part = 1 << iota
	Guard
	// Postmaster is the server's first process, and Backends are all its others.
	Postmaster
	Backends
	// Tools are the rest, such as pg_ctl and pg_rewind.
	Tools

	Baton      = Member | Guard
	Postgres   = Postmaster | Backends
	Everything = Baton | Postgres | Tools
)

// PIDs lists the running processes of a part, parents first.
func (h *Host) PIDs(part Part) (pids []int) {
	var visit func(parent int, above Part)
	visit = func(parent int, above Part) {
		for _, pid := range testenv.Children(parent) {
			kind := h.classify(pid, above)
			if kind&part != 0 && testenv.Running(pid) {
				pids = append(pids, pid)
			}
			visit(pid, kind)
		}
	}
	visit(h.init.Process.Pid, 0)
	return pids
}

func (h *Host) classify(pid int, parent Part) Part {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
	switch {
	case pid == h.member:
		return Member
	case parent&Postgres != 0 || strings.HasPrefix(string(line), "postgres: "):
		return Backends
	case filepath.Base(program) == "postgres":
		return Postmaster
	case program == h.c.Binary || strings.HasPrefix(string(line), "baton") || strings.HasPrefix(string(line), h.c.Binary):
		return Guard
	}
	return Tools
}

// Signal sends a signal to each process of a part.
func (h *Host) Signal(part Part, sig syscall.Signal) {
	for _, pid := range h.PIDs(part) {
		_ = syscall.Kill(pid, sig)
	}
}

// Freeze stops a part until Thaw.
func (h *Host) Freeze(part Part) {
	h.c.t.Helper()
	// A process may fork until its stop takes hold, and orphans move up the tree,
	// so the search ends only after two passes that find everything at rest.
	calm := 0
	testenv.Wait(h.c.t, "the processes of "+h.ID+" to stop", func() bool {
		for ; calm < 2; calm++ {
			for _, pid := range h.PIDs(part) {
				if !atRest(pid) {
					_ = syscall.Kill(pid, syscall.SIGSTOP)
					calm = -1
				}
			}
			if calm < 0 {
				calm = 0
				return false
			}
		}
		return true
	})
}

// atRest reports whether a process is stopped, or will be before it runs again, as is one that waits in vfork.
func atRest(pid int) bool {
	stat := testenv.Stat(pid)
	if len(stat) == 0 || stat[0] == "T" || stat[0] == "Z" {
		return true
	}
	_ = syscall.Kill(pid, syscall.SIGSTOP)
	return stat[0] == "D"
}

// Thaw lets a frozen part go on.
func (h *Host) Thaw(part Part) { h.Signal(part, syscall.SIGCONT) }

// KillPart kills a part at one stroke, and waits until it is gone.
func (h *Host) KillPart(part Part) {
	h.c.t.Helper()
	h.Freeze(part)
	pids := h.PIDs(part)
	for _, pid := range slices.Backward(pids) {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
	testenv.Wait(h.c.t, "the processes of "+h.ID+" to die", func() bool { return !slices.ContainsFunc(pids, testenv.Running) })
	if part&Member != 0 && h.member != 0 {
		h.ExitCode()
	}
}

// Kill is the crash of the host. Its connections to the store and to other hosts go silent, and are reset
// when it starts again. Unlike a power cut, it keeps what was written and not yet synced.
func (h *Host) Kill() {
	h.c.t.Helper()
	h.Freeze(Everything)
	h.c.update(func() { h.down = true })
	h.syncStoreRelay()
	servers := h.PIDs(Postmaster)
	for _, pid := range servers {
		removeSharedMemory(pid)
	}
	for len(h.PIDs(Everything)) > 0 {
		h.KillPart(Everything)
	}
	if h.member != 0 {
		h.ExitCode()
	}
}

// removeSharedMemory removes what a killed server would leave in the kernel.
func removeSharedMemory(pid int) {
	maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	for line := range strings.Lines(string(maps)) {
		switch fields := strings.Fields(line); {
		case len(fields) < 6:
		case strings.HasPrefix(fields[5], "/dev/shm/PostgreSQL."):
			_ = os.Remove(fields[5])
		case strings.HasPrefix(fields[5], "/SYSV"):
			// A segment's ID stands in the place of the inode.
			if id, err := strconv.Atoi(fields[4]); err == nil {
				_, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil)
			}
		}
	}
}
