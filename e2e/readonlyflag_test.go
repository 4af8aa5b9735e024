//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
)

func TestReadOnlyChangesNothingWhileThereIsAQuorum(t *testing.T) {
	t.Parallel()
	z := onZooKeeper(t, endless)
	z.Env = []string{"BATON_READ_ONLY=true"}
	z.Join("a")
	z.AwaitNext(testenv.Term{})
	z.MustOperate("pause")
	status := z.MustOperate("status", "--json")
	assertContains(t, status, `"paused": true`, `"role": "active"`)
	assertEqual(t, "whether the status says stale", strings.Contains(status, "stale"), false)
	assertEqual(t, "the exit code of a member with the flag", z.Operate("run", "--read-only", "--", "true").ExitCode(), 2)
}
