//go:build linux

package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/queue"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/tasks"
)

func (s site) monitor(address string) *queue.Monitor {
	nodes, err := queue.Open(s.group(address).Driver(), "g", nil)
	s.must(err)
	s.Cleanup(nodes.Close)
	return nodes.NewMonitor()
}

// awaitSummary waits for the backlog, the retries that wait, and the counts of done, failed and cancelled tasks.
func (s site) awaitSummary(m *queue.Monitor, want string) (summary *queue.Summary) {
	s.Helper()
	var got string
	defer func() { s.equal("the summary", got, want) }()
	testenv.Wait(s, "the summary", func() bool {
		var err error
		summary, err = m.Summarize(s.ctx)
		s.must(err)
		got = fmt.Sprint(summary.Backlog, summary.Retrying, summary.Counts)
		return got == want && !summary.Partial
	})
	return summary
}

func (s site) backlog() int {
	overview, err := s.Overview(s.ctx)
	s.must(err)
	return overview.Backlog
}

func failUnlessEmpty(_ context.Context, attempt tasks.Attempt) ([]byte, error) {
	if len(attempt.Payload) == 0 {
		return nil, nil
	}
	return nil, errors.New("bad " + string(attempt.Payload))
}

func TestASummaryFollowsTasksThroughEveryState(t *testing.T) {
	s := newSite(t)
	m := s.monitor(s.server.Address)
	none, err := m.Summarize(s.ctx)
	s.equal("the summary of a group without tasks", fmt.Sprint(none, err), "<nil> <nil>")
	failed, err := s.SubmitAll(s.ctx, numbered(30))
	s.must(err)
	cancelled := s.submit(tasks.Spec{})
	waiting := s.submit(tasks.Spec{Payload: []byte("later"), Retries: 1, Backoff: time.Hour})
	s.must(s.Cancel(s.ctx, cancelled))
	s.awaitSummary(m, "31 0 {0 0 1}")

	stop := s.worker("a", 1, failUnlessEmpty)
	summary := s.awaitSummary(m, "1 1 {0 30 1}")
	s.equal("the failures", fmt.Sprint(summary.Failing, len(summary.Failures), summary.Failures[0].Error), "true 10bad 29")
	retry := summary.Retries[0]
	s.equal("the retry", fmt.Sprint(retry.ID, retry.Error, time.Until(retry.At) > 50*time.Minute), waiting+"bad latertrue")
	s.must(s.Retry(s.ctx, cancelled))
	s.equal("that it fails after a success", s.awaitSummary(m, "1 1 {1 30 0}").Failing, false)
	stop()
	s.must(errors.Join(s.Retry(s.ctx, failed[29]), s.Cancel(s.ctx, waiting)))
	s.equal("the latest failure", s.awaitSummary(m, "1 0 {1 29 1}").Failures[0].Error, "bad 28")

	// Lists without counts in their names, as an earlier release writes them, give the same figures.
	admin, segment := s.server.Admin(t), s.chroot+"/baton/g/tasks/ended/0000000000"
	names, _, err := admin.Children(segment)
	s.must(err)
	for _, name := range names {
		data, _, err := admin.Get(segment + "/" + name)
		s.must(errors.Join(err, admin.Delete(segment+"/"+name, -1)))
		if strings.HasPrefix(name, "e.") {
			admin.Put(segment+"/e"+name[len(name)-10:], string(data))
		}
	}
	s.equal("the latest failure", s.awaitSummary(m, "1 0 {1 29 1}").Failures[0].Error, "bad 28")
	s.work(s.server.Address, baton.Config{}, tasks.WorkerConfig{Handle: echo, KeepFor: time.Millisecond})
	s.awaitSummary(m, "0 0 {0 0 0}")
}

func TestARetryIsNotTakenFromTheCountsOnceItsFailureIsCleanedUp(t *testing.T) {
	s := newSite(t)
	first, second := s.submit(tasks.Spec{}), s.submit(tasks.Spec{})
	s.must(errors.Join(s.Cancel(s.ctx, first), s.Retry(s.ctx, first), s.Cancel(s.ctx, second)))
	m := s.monitor(s.server.Address)
	s.awaitSummary(m, "1 0 {0 0 1}")
	s.must(s.server.Admin(t).Delete(s.chroot+"/baton/g/tasks/ended/0000000000/e.0.0.1.0000000000", -1))
	s.awaitSummary(m, "1 0 {0 0 1}")
}

func TestASummaryAndACancellationReadLittleOfALargeQueue(t *testing.T) {
	s := newSite(t)
	relay := testenv.NewRelay(t, s.server.Address)
	var batches, others atomic.Int64
	relay.Observe(func(request []byte) {
		batches.Add(int64(strings.Count(string(request), "/queue/0")))
		others.Add(int64(strings.Count(string(request), "/tasks/all/") + strings.Count(string(request), "/tasks/ended/")))
	})
	// One at a time, they fill more than a segment of either queue.
	var ids []string
	for range 2200 {
		ids = append(ids, s.submit(tasks.Spec{}))
	}
	s.must(s.queue(relay.Address).Cancel(s.ctx, ids[1700]))
	s.equal(fmt.Sprint("that a cancellation, with ", batches.Load(), " reads of the queue, is cheap"), batches.Load() < 40, true)
	s.equal("the backlog", s.backlog(), 2199)
	for _, id := range ids[:1100] {
		s.must(s.Cancel(s.ctx, id))
	}
	others.Store(0)
	s.awaitSummary(s.monitor(relay.Address), "1099 0 {0 0 1101}")
	s.equal("the reads of tasks and their lists", others.Load(), int64(2))
}

func TestCancelledTasksLeaveTheBacklogWhileTheMasterTakesFromIt(t *testing.T) {
	s := newSite(t)
	ids, err := s.SubmitAll(s.ctx, numbered(400))
	s.must(err)
	var cancelling sync.WaitGroup
	for _, id := range ids[:40] {
		cancelling.Go(func() { s.is(s.Cancel(s.ctx, id), nil) })
	}
	cancelling.Wait()
	s.equal("the backlog", s.backlog(), 360)

	// Each task cancels the next, whose batch the master has read. That is more races than it takes for damage.
	var runs atomic.Int32
	s.worker("a", 1, func(_ context.Context, attempt tasks.Attempt) ([]byte, error) {
		return attempt.Payload, s.Cancel(s.ctx, ids[39+2*runs.Add(1)])
	})
	s.awaitSummary(s.monitor(s.server.Address), "0 0 {180 0 220}")
	history, err := s.group(s.server.Address).History(s.ctx)
	s.equal("the runs and the terms", fmt.Sprint(runs.Load(), len(history), err), "180 1 <nil>")
}

func TestACancelledTaskLeavesADeadWorker(t *testing.T) {
	s := newSite(t)
	ids, err := s.SubmitAll(s.ctx, numbered(2))
	s.must(err)
	began := make(chan struct{}, 2)
	stop := s.work(s.server.Address, baton.Config{StopTimeout: time.Millisecond}, tasks.WorkerConfig{Concurrency: 2, Handle: func(ctx context.Context, _ tasks.Attempt) ([]byte, error) {
		began <- struct{}{}
		<-ctx.Done()
		return nil, nil
	}})
	testenv.Receive(t, "an attempt", began)
	testenv.Receive(t, "an attempt", began)
	stop()
	testenv.Wait(t, "the worker to be gone", func() bool { return s.backlog() == 2 })
	s.must(s.Cancel(s.ctx, ids[0]))
	s.equal("the backlog", s.backlog(), 1)
	s.worker("b", 1, echo)
	s.equal("the other task", s.ended(ids[1]), "done 2 1")
}
