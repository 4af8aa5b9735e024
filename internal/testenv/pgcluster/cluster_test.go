//go:build linux

package pgcluster

import (
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// startPair starts a primary and an asynchronous standby with no baton, so that a test can do what baton must not.
func startPair(t *testing.T) (c *Cluster, primary, standby *Host) {
	c = New(t, "/bin/true", testenv.Place{}, time.Second)
	primary, standby = c.Add("a"), c.Add("b")
	primary.Run("initdb", "--no-sync", "--auth=trust", "--username=postgres", "-D", primary.DataDir)
	start := func(h *Host) {
		h.Run("pg_ctl", "start", "-D", h.DataDir, "-l", "server.log", "-o", "-k '' -h 127.0.0.1 -p "+testenv.Port(h.Address))
	}
	start(primary)
	standby.Run("pg_basebackup", "--no-sync", "--checkpoint=fast", "-R", "-D", standby.DataDir, "-d", "postgres://postgres@"+primary.Advertised)
	start(standby)
	c.AwaitStreaming(1)
	return c, primary, standby
}

func TestTheChecksCatchALossAndTwoPrimaries(t *testing.T) {
	c, primary, standby := startPair(t)
	w := c.StartWriters()
	standby.AwaitAnswer("SELECT count(*) > 0 FROM acked", "t")
	testenv.Must(t, Overlap(w.Commits()))
	if missing := w.Missing(primary); len(missing) > 0 {
		t.Fatalf("the only primary lacks %v", missing)
	}
	c.Cut(primary, standby)
	lost := w.AwaitCommit(time.Now())
	standby.Query("SELECT pg_promote()")
	w.AwaitCommit(w.AwaitCommit(lost.Acked, primary).Acked, standby)
	w.Stop()
	if missing := w.Missing(standby); len(missing) == 0 || missing[0].Acked.After(lost.Acked) {
		t.Errorf("%v crossed a cut network; the missing rows are %v", lost, missing)
	}
	if Overlap(w.Commits()) == nil {
		t.Error("two primaries went unnoticed")
	}
}

func TestADetachedServerIsFrozenAndKilledWithItsHost(t *testing.T) {
	_, primary, standby := startPair(t)
	pids := primary.PIDs(Postgres)
	if postmasters := primary.PIDs(Postmaster); len(postmasters) != 1 || len(pids) < 5 {
		t.Fatalf("found the postmasters %v among %v", postmasters, pids)
	}
	primary.Freeze(Postgres)
	if primary.IsPrimary() {
		t.Error("a frozen server answered")
	}
	primary.Thaw(Postgres)
	primary.AwaitAnswer("SELECT 1", "1")
	primary.Kill()
	for _, pid := range pids {
		if testenv.Running(pid) {
			t.Errorf("process %d has outlived its host", pid)
		}
	}
	if got := standby.Query("SELECT status FROM pg_stat_wal_receiver"); got != "streaming" {
		t.Errorf("the crash was not silent: the standby's receiver is %q", got)
	}
}
