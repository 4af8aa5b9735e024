package proc

import (
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// walkEvery is how many updates pass between two walks of the whole tree.
	walkEvery = 100
	// maxNewPIDs is where a walk becomes cheaper than a look at each new PID.
	maxNewPIDs = 4096
)

// tracker follows the covered processes. A walk of the tree reads a file for each
// thread, which is too much to do many times a second for a JVM. So most updates look
// only at the PIDs that the kernel has given out since the last.
type tracker struct {
	reaper *Reaper
	// groups holds each process's group.
	groups map[int]int
	// older and newer are the last PIDs given out before the last two updates.
	older, newer int
	updates      int
	// outsiders holds, by group, one of its processes that is not covered.
	outsiders map[int]int
}

func newTracker(reaper *Reaper) *tracker {
	last := lastPID()
	return &tracker{reaper: reaper, groups: make(map[int]int), older: last, newer: last, outsiders: make(map[int]int)}
}

// update returns the group of each covered process.
func (c *tracker) update() map[int]int {
	// A PID is given out a moment before its process shows, so each is looked at twice.
	from, to := c.older, lastPID()
	c.older, c.newer = c.newer, to
	if c.updates++; from == 0 || from > c.older || c.older > to || to-from > maxNewPIDs || c.updates%walkEvery == 0 {
		c.walk()
	} else {
		c.addNew(from+1, to)
	}
	for pid := range c.groups {
		if c.groups[pid] = groupOf(pid); c.groups[pid] < 0 {
			delete(c.groups, pid)
		}
	}
	return c.groups
}

func (c *tracker) walk() {
	childrenOf := newFinder()
	var add func(pid int)
	add = func(pid int) {
		c.groups[pid] = 0
		for _, child := range childrenOf(pid) {
			add(child)
		}
	}
	for _, pid := range childrenOf(os.Getpid()) {
		if c.child(pid) {
			add(pid)
		}
	}
}

// addNew goes upwards, so that it meets each parent before its children.
func (c *tracker) addNew(first, last int) {
	for pid, self := first, os.Getpid(); pid <= last; pid++ {
		if _, known := c.groups[pid]; known || groupOf(pid) < 0 {
			continue
		}
		stat := statOf(pid)
		if _, below := c.groups[stat.parent]; !stat.thread && (below || stat.parent == self && c.child(pid)) {
			c.groups[pid] = 0
		}
	}
}

// child reports whether a child of this process is covered.
func (c *tracker) child(pid int) bool {
	c.reaper.mu.Lock()
	defer c.reaper.mu.Unlock()
	return c.reaper.covered(pid)
}

// descendant asks the kernel afresh whether a process is a covered child, or below one.
func (c *tracker) descendant(pid int) bool {
	for self := os.Getpid(); pid > 1; {
		parent := statOf(pid).parent
		if parent == self {
			return c.child(pid)
		}
		pid = parent
	}
	return false
}

// shared reports whether a covered process's group holds any that is not covered.
func (c *tracker) shared(pid, group int) bool {
	// Group zero was made outside this PID namespace.
	if group == 0 || group == unix.Getpgrp() || group == groupOf(os.Getppid()) {
		return true
	}
	if outsider, ok := c.outsiders[group]; ok && groupOf(outsider) == group && !c.descendant(outsider) {
		return true
	}
	delete(c.outsiders, group)
	// Nobody can enter a session from outside.
	own, _ := unix.Getsid(0)
	if session, err := unix.Getsid(pid); err == nil && session != own {
		return false
	}
	// A group is its leader's, for as long as that lives.
	if groupOf(group) >= 0 {
		return !c.descendant(group)
	}
	for _, other := range numbered("/proc") {
		if groupOf(other) == group && !c.descendant(other) {
			c.outsiders[group] = other
			return true
		}
	}
	return false
}

// groupOf is negative for a process that is gone.
func groupOf(pid int) int {
	group, err := unix.Getpgid(pid)
	if err != nil {
		return -1
	}
	return group
}

// lastPIDFile stays open, since opening it would be most of an idle update's cost.
var lastPIDFile = sync.OnceValues(func() (int, error) {
	return unix.Open("/proc/sys/kernel/ns_last_pid", unix.O_RDONLY|unix.O_CLOEXEC, 0)
})

// lastPID returns zero if the kernel does not say.
func lastPID() int {
	file, err := lastPIDFile()
	if err != nil {
		return 0
	}
	var text [16]byte
	length, _ := unix.Pread(file, text[:], 0)
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text[:max(length, 0)])))
	return pid
}
