//go:build linux

package e2e

import (
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

func TestNothingIsLeftOfAWatchCommandThatTimedOut(t *testing.T) {
	t.Parallel()
	c := onFiles(t, endless)
	script, file := scatter(t)
	watch := testenv.Start(t, cluster.Command(c.Binary, "watch", "--store", c.Store, "--group", cluster.Group, "--hook-timeout=1s", "--exec", script+"; wait"))
	pids := awaitPIDs(t, file, 2)
	watch.AwaitLog("the --exec command failed")
	awaitGone(t, pids...)
}
