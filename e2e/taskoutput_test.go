//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
)

func TestATaskThatPrintsWithoutEndFails(t *testing.T) {
	t.Parallel()
	c := onZooKeeper(t, endless).Cluster
	// The race detector would make a gigabyte slow.
	c.Binary = testenv.Build(t, "cmd/baton")
	joinWorker(c, "a", []string{"sh"})
	result := func(script string) *testenv.Process {
		return task(c, "result", "--wait=30s", strings.TrimSpace(task(c, "submit", "--retries=3", script).Stdout()))
	}
	for _, script := range []string{
		"while :; do head -c 70000 /dev/zero || exit; sleep 0.1; done",
		"while :; do head -c 70000 /dev/zero; sleep 0.1; done",
		"head -c 65537 /dev/zero",
	} {
		assertRefused(t, result(script), 1, "the result is too large")
	}
	flood := strings.TrimSpace(task(c, "submit", "exec cat /dev/zero >&2").Stdout())
	assertRefused(t, task(c, "result", "--wait=40s", flood), 1, "1 GiB to stderr")
	assertEqual(t, "the length of the largest result", len(result("head -c 65536 /dev/zero; head -c 1000000 /dev/zero >&2").Stdout()), 64<<10)
}
