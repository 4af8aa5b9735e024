package proc

import (
	"bytes"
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
		tree, err := readTree()
		if err != nil {
			return err
		}
		for _, child := range tree[os.Getpid()] {
			r.inherited[child.pid] = true
		}
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	return nil
}

// killRest reports whether any descendant was left. Nothing is reaped during the
// scan, so one that forks and exits to dodge it still shows as a dead child.
func (r *Reaper) killRest(_ int, spare *Child) bool {
	if !r.reap() {
		return false
	}
	tree, err := readTree()
	// With hidepid, a child that changed its user is there but cannot be seen.
	if err != nil || len(r.inherited) == 0 && len(tree[os.Getpid()]) == 0 {
		return true
	}
	found := false
	for queue := tree[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		if p := queue[0]; !r.inherited[p.pid] {
			queue = append(queue, tree[p.pid]...)
			if spare == nil || p.pid != spare.PID {
				found = true
				p.kill()
			}
		}
	}
	return found
}

type process struct {
	pid, parent int
	// started tells the process from a later one with its PID.
	started string
}

func (p process) kill() {
	// The handle pins the process, so that the one checked is the one killed.
	handle, err := os.FindProcess(p.pid)
	if err != nil {
		return
	}
	if now, ok := readProcess(p.pid); ok && now.started == p.started {
		_ = handle.Kill() // A survivor is found again.
	}
	_ = handle.Release()
}

// readTree returns all processes by their parent.
func readTree() (map[int][]process, error) {
	folder, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	tree := make(map[int][]process)
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if p, ok := readProcess(pid); ok {
				tree[p.parent] = append(tree[p.parent], p)
			}
		}
	}
	return tree, err
}

func readProcess(pid int) (process, bool) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The name before these fields may itself hold spaces and brackets.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const parentField, startField = 1, 19
	if err != nil || len(fields) <= startField {
		return process{}, false
	}
	parent, err := strconv.Atoi(string(fields[parentField]))
	return process{pid: pid, parent: parent, started: string(fields[startField])}, err == nil
}
