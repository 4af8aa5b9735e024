//go:build linux

package zk

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/testenv"
)

func TestCallsOfLowPriorityNeitherPileUpNorCutTheConnection(t *testing.T) {
	server := testenv.SharedZooKeeper(t)
	relay := testenv.NewRelay(t, server.Address)
	client := connect(t, target(relay.Address))
	client.Serve(time.Minute)
	conn := liveConn(t, client)
	for _, limit := range []struct {
		size int
		most int
	}{{4 << 10, lowPriorityRequests}, {100 << 10, 2}} {
		before := server.Metric(t, "zk_bytes_received_count")
		relay.BlackHole()
		var callers sync.WaitGroup
		for range 3 * lowPriorityRequests {
			callers.Go(func() {
				for range 2 {
					ctx, cancel := context.WithTimeout(LowPriority(t.Context()), 100*time.Millisecond)
					if _, err := conn.Commit(ctx, Set("/abandoned", make([]byte, limit.size), AnyVersion)); !errors.Is(err, context.DeadlineExceeded) {
						t.Errorf("a call returned %v", err)
					}
					cancel()
				}
			})
		}
		callers.Wait()
		relay.Heal()
		// Only once every request has been answered are all slots free.
		testenv.Must(t, conn.slots.Acquire(testenv.Context(t), lowPriorityBytes))
		conn.slots.Release(lowPriorityBytes)
		testenv.Must(t, conn.Touch(testenv.Context(t)))
		if ahead := (server.Metric(t, "zk_bytes_received_count") - before) / (limit.size + 100); ahead == 0 || ahead > limit.most {
			t.Errorf("%d requests of %d bytes were sent", ahead, limit.size)
		}
	}
}

func TestAnOversizedReplyFailsOnlyItsCall(t *testing.T) {
	old := maxReply
	maxReply = 10_000
	t.Cleanup(func() { maxReply = old })
	server := testenv.SharedZooKeeper(t)
	conn := liveConn(t, connect(t, target(server.Address)))
	server.Admin(t).Put(conn.Abs("/large"), strings.Repeat("x", 50_000))
	if _, err := conn.Get(testenv.Context(t), "/large", nil); err == nil || !strings.Contains(err.Error(), "the reply has more than") {
		t.Fatalf("the read returned %v", err)
	}
	testenv.Must(t, conn.Touch(testenv.Context(t)))
}
