//go:build linux

package tasks_test

import (
	"slices"
	"testing"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/tasks"
)

// A server's heap holds its last 500 transactions. The soak measures the heap itself.
func TestLargeTasksLeaveTransactionsSmallOnAverage(t *testing.T) {
	t.Parallel()
	// It counts all of a server's transactions, and so has its own.
	s := site{T: t, server: testenv.StartZooKeeper(t, "forceSync=no"), chroot: testenv.Chroot(), ctx: testenv.Context(t)}
	s.Queue = s.queue(s.server.Address)
	admin := s.server.Admin(t)
	lastTransaction := func() int64 {
		stat, err := admin.Set(s.chroot, nil, -1)
		s.must(err)
		return stat.Mzxid
	}
	s.submit(tasks.Spec{})
	const count, size = 20, 64 << 10
	assertMean := func(what string, since, bytes int64) {
		if mean := bytes * 4 / 3 / (lastTransaction() - since); mean > 32<<10 {
			t.Errorf("the %s came in transactions of %d bytes", what, mean)
		}
	}
	since := lastTransaction()
	ids, err := s.SubmitAll(s.ctx, slices.Repeat([]tasks.Spec{{Payload: make([]byte, size)}}, count))
	s.must(err)
	assertMean("payloads", since, count*size)

	since = lastTransaction()
	s.worker("a", 32, echo)
	for _, id := range ids {
		s.equal("the length of the task", len(s.ended(id)), len("done 1 ")+size)
	}
	assertMean("results", since, 2*count*size)
}
