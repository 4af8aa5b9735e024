package clock

import (
	"testing"
	"time"
)

func assertQuickFollowsNow(t *testing.T) {
	t.Helper()
	before := Now()
	quick := Quick()
	after := Now()
	if quick < before-time.Millisecond || quick > after+time.Millisecond {
		t.Fatalf("Quick() = %v, between readings of %v and %v", quick, before, after)
	}
}

func TestQuickFollowsNow(t *testing.T) {
	for range 10_000 {
		assertQuickFollowsNow(t)
	}
}

func TestQuickCountsSleep(t *testing.T) {
	// After an hour's sleep the wall and lease clocks are an hour past the anchor.
	now := time.Now()
	current.Store(&anchor{monotonic: now, wall: now.Add(-time.Hour).UnixNano(), uptime: Now() - time.Hour})
	assertQuickFollowsNow(t)
}

func TestQuickIgnoresWallClockSteps(t *testing.T) {
	for _, step := range []time.Duration{-3 * time.Hour, 3 * time.Hour} {
		now := time.Now()
		current.Store(&anchor{monotonic: now, wall: now.Add(step).UnixNano(), uptime: Now()})
		assertQuickFollowsNow(t)
	}
}
