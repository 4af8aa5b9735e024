package zk

import (
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
)

func TestACommitVouchesOnlyForWhatAFollowerHasHadTimeToTell(t *testing.T) {
	const timeout = 40 * time.Minute
	// Requests are answered now, so later ones are dated ahead.
	now := clock.Now()
	c := contacts{confirmed: now - time.Hour}
	for _, step := range []struct {
		name       string
		sent, want time.Duration
		committed  bool
	}{
		{"a commit after a freeze", 0, -time.Hour, true},
		{"another too soon", timeout / 5, -time.Hour, true},
		{"a read, which a cut-off server answers too", timeout / 3, -time.Hour, false},
	} {
		if got := c.note(now+step.sent, timeout, step.committed) - now; got != step.want {
			t.Errorf("%s confirms %v, want %v", step.name, got, step.want)
		}
	}
	c = contacts{confirmed: now - time.Hour}
	c.note(now-time.Second, timeout, false)
	if got := c.note(now+timeout/3, timeout, true) - now; got != -time.Second {
		t.Errorf("a commit long enough after a read confirms %v, and not for its sending", got)
	}
}
