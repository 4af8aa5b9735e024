package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// kernelListsChildren is false in kernels and sandboxes built without the lists.
var kernelListsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
})

// newFinder returns a function that lists a process's children, for one search.
// Reading every process of a busy host would take much of a short lease.
func newFinder() func(parent int) []int {
	if kernelListsChildren() {
		return listedChildren
	}
	return scanAllProcesses()
}

func listedChildren(parent int) []int {
	var children []int
	tasks := "/proc/" + strconv.Itoa(parent) + "/task"
	for _, task := range numbered(tasks) {
		list := readFile(tasks + "/" + strconv.Itoa(task) + "/children")
		children = append(children, numbers(strings.Fields(string(list)))...)
	}
	return children
}

func scanAllProcesses() func(parent int) []int {
	tree := make(map[int][]int)
	for _, pid := range numbered("/proc") {
		parent := statOf(pid).parent
		tree[parent] = append(tree[parent], pid)
	}
	return func(parent int) []int { return tree[parent] }
}

// stat is what /proc says of a process. It is zero for one that is gone.
type stat struct {
	parent int
	// started is on the lease's clock, rounded down to one of 100 ticks a second.
	started time.Duration
	running bool
	// thread is set if the number is that of a thread other than the first.
	thread bool
}

func statOf(pid int) stat {
	text := readFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The name before these fields may itself hold spaces and brackets.
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	const state, parent, started, exitSignal = 0, 1, 19, 35
	if len(fields) <= exitSignal {
		return stat{}
	}
	parentPID, _ := strconv.Atoi(fields[parent])
	ticks, _ := strconv.Atoi(fields[started])
	return stat{parent: parentPID, started: time.Duration(ticks) * 10 * time.Millisecond, running: fields[state] != "Z", thread: fields[exitSignal] == "-1"}
}

// readFile returns nothing for a process that is gone. It makes half the system calls of os.ReadFile.
func readFile(path string) (text []byte) {
	file, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(file)
	for buffer := [1024]byte{}; ; {
		length, _ := unix.Read(file, buffer[:])
		if length <= 0 {
			return text
		}
		text = append(text, buffer[:length]...)
	}
}

func numbered(folder string) []int {
	entries, _ := os.ReadDir(folder)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return numbers(names)
}

func numbers(words []string) []int {
	var values []int
	for _, word := range words {
		if value, err := strconv.Atoi(word); err == nil {
			values = append(values, value)
		}
	}
	return values
}
