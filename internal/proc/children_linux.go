package proc

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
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
		list, _ := os.ReadFile(filepath.Join(tasks, strconv.Itoa(task), "children"))
		children = append(children, numbers(strings.Fields(string(list)))...)
	}
	return children
}

func scanAllProcesses() func(parent int) []int {
	tree := make(map[int][]int)
	for _, pid := range numbered("/proc") {
		parent := parentOf(pid)
		tree[parent] = append(tree[parent], pid)
	}
	return func(parent int) []int { return tree[parent] }
}

// parentOf returns zero for a process that is gone.
func parentOf(pid int) int {
	parent, _ := stateOf(pid)
	return parent
}

func stateOf(pid int) (parent int, exited bool) {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The name before these fields may itself hold spaces and brackets.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) < 2 {
		return 0, true
	}
	parent, _ = strconv.Atoi(string(fields[1]))
	return parent, string(fields[0]) == "Z"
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
