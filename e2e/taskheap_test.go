//go:build linux && soak

package e2e

import (
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
)

// serverHeap returns the MiB that a server cannot collect.
func serverHeap(t *testing.T, server *testenv.ZooKeeper) int {
	t.Helper()
	classes, err := exec.CommandContext(testenv.Context(t), "jcmd", strconv.Itoa(server.Process().PID()), "GC.class_histogram").CombinedOutput()
	total := regexp.MustCompile(`Total +\d+ +(\d+)`).FindSubmatch(classes)
	if total == nil {
		t.Fatalf("jcmd: %v\n%s", err, classes)
	}
	size, err := strconv.Atoi(string(total[1]))
	testenv.Must(t, err)
	return size >> 20
}

func TestSoakTheLargestTasksFitASmallZooKeeper(t *testing.T) {
	// What is stored takes 42 MiB, and twice that with the results. The rest does not grow with it.
	const count, stored, commitLog, responseCache = 500, 42, 65, 75
	z := onServer(t, testenv.StartZooKeeper(t), endless)
	z.Binary = testenv.Build(t, "cmd/baton")
	idle := serverHeap(t, z.server)
	assertHeap := func(when string, limit int) {
		t.Helper()
		grown := serverHeap(t, z.server) - idle
		if t.Logf("%s the heap has grown by %d MiB", when, grown); grown > limit {
			t.Errorf("that is over %d MiB", limit)
		}
	}
	payload := strings.Repeat("x", 64<<10)
	ids := strings.Fields(task(z.Cluster, "submit", "--lines", writeFile(t, strings.Repeat(payload+"\n", count))).Stdout())
	assertEqual(t, "the number of tasks", len(ids), count)
	assertHeap("with the payloads", stored+commitLog)

	joinWorker(z.Cluster, "a", []string{"cat"}, "--concurrency=32")
	for i := 49; i < count; i += 50 {
		if result := task(z.Cluster, "result", "--wait=40s", ids[i]); result.Stdout() != payload {
			t.Fatalf("task %d has no result: %s", i, result.Stderr())
		}
	}
	testenv.Wait(t, "all results", func() bool {
		return strings.Count(task(z.Cluster, "list", "--state=done").Stdout(), "done") == count
	})
	assertHeap("with the results", 2*stored+commitLog+responseCache)
}
