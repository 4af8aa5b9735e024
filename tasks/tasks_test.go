//go:build linux

package tasks_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/tasks"
)

func TestMain(m *testing.M) {
	testenv.ConfigureShared([]string{"tickTime=500", "maxSessionTimeout=600000", "forceSync=no"})
	testenv.Main(m)
}

type handler = func(context.Context, tasks.Attempt) ([]byte, error)

// site is a group under a chroot of its own.
type site struct {
	*testing.T
	*tasks.Queue
	server *testenv.ZooKeeper
	chroot string
	ctx    context.Context
}

func newSite(t *testing.T) site {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	t.Cleanup(cancel)
	s := site{T: t, server: testenv.SharedZooKeeper(t), chroot: testenv.Chroot(), ctx: ctx}
	s.Queue = s.queue(s.server.Address)
	return s
}

func (s site) must(err error) {
	s.Helper()
	testenv.Must(s.T, err)
}

func (s site) is(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Errorf("got %v, want %v", err, want)
	}
}

func (s site) equal(what string, got, want any) {
	s.Helper()
	if got != want {
		s.Errorf("%s is %v, want %v", what, got, want)
	}
}

func (s site) group(address string) *baton.Group {
	client, err := baton.Open(address+s.chroot, baton.WithLogger(slog.New(slog.DiscardHandler)))
	s.must(err)
	s.Cleanup(func() { _ = client.Close() })
	return client.Group("g")
}

func (s site) queue(address string) *tasks.Queue {
	queue, err := tasks.Open(s.group(address))
	s.must(err)
	s.Cleanup(func() { _ = queue.Close() })
	return queue
}

// work runs a worker until stop, which waits for it.
func (s site) work(address string, member baton.Config, config tasks.WorkerConfig) (stop func()) {
	m, err := s.group(address).NewMember(member)
	s.must(err)
	worker, err := tasks.NewWorker(m, config)
	s.must(err)
	ctx, cancel := context.WithCancel(s.ctx)
	var running sync.WaitGroup
	running.Go(func() { s.is(worker.Run(ctx), nil) })
	stop = func() {
		cancel()
		testenv.Await(s, "the worker to stop", running.Wait)
	}
	s.Cleanup(stop)
	return stop
}

func (s site) worker(id string, concurrency int, handle handler) (stop func()) {
	return s.work(s.server.Address, baton.Config{ID: id, Lease: 10 * time.Minute, StopTimeout: 10 * time.Minute}, tasks.WorkerConfig{Concurrency: concurrency, Handle: handle})
}

func (s site) submit(spec tasks.Spec) string {
	id, err := s.Submit(s.ctx, spec)
	s.must(err)
	return id
}

// ended waits for a task, and returns its state, attempt, and result or error.
func (s site) ended(id string) string {
	s.Helper()
	task, err := s.Wait(s.ctx, id)
	s.must(err)
	return fmt.Sprint(task.State, " ", task.Attempt, " ", string(task.Result), task.Error)
}

// linger blocks a handler, whatever its context says, but lets it go if the test has failed.
func (s site) linger(finish <-chan struct{}) {
	select {
	case <-finish:
	case <-s.ctx.Done():
	}
}

func numbered(count int) (specs []tasks.Spec) {
	for i := range count {
		specs = append(specs, tasks.Spec{Payload: fmt.Append(nil, i)})
	}
	return specs
}

func echo(_ context.Context, attempt tasks.Attempt) ([]byte, error) { return attempt.Payload, nil }

func TestTasksRunOnceWithinCapacityAndAreCleanedUp(t *testing.T) {
	s := newSite(t)
	ids, err := s.SubmitAll(s.ctx, numbered(2300))
	s.must(err)
	overview, err := s.Overview(s.ctx)
	s.equal("the overview", fmt.Sprint(overview, err), "{2300 []} <nil>")
	var runs atomic.Int32
	var stops []func()
	for _, id := range []string{"a", "b"} {
		var inside atomic.Int32
		stops = append(stops, s.worker(id, 16, func(ctx context.Context, attempt tasks.Attempt) ([]byte, error) {
			defer inside.Add(-1)
			s.equal("that the worker is within its capacity", inside.Add(1) <= 16, true)
			runs.Add(1)
			time.Sleep(time.Millisecond)
			return echo(ctx, attempt)
		}))
	}
	for i, id := range ids {
		s.equal("the task", s.ended(id), fmt.Sprint("done 1 ", i))
	}
	s.equal("the number of runs", runs.Load(), int32(2300))
	listed, err := s.List(s.ctx)
	s.equal("the listing", fmt.Sprint(len(listed), listed[2299].ID == ids[2299], err), "2300 true <nil>")

	stops[0]()
	stops[1]()
	s.work(s.server.Address, baton.Config{}, tasks.WorkerConfig{Handle: echo, KeepFor: time.Millisecond})
	testenv.Wait(t, "the clean-up", func() bool { _, err := s.Get(s.ctx, ids[2299]); return errors.Is(err, tasks.ErrNoTask) })
	admin := s.server.Admin(t)
	testenv.Wait(t, "all but the folders to go", func() bool { return len(admin.Tree(s.chroot+"/baton/g/tasks")) < 256+16 })
}

func TestTasksRunOnceOnAServerWithoutPersistentWatches(t *testing.T) {
	s := newSite(t)
	var runs atomic.Int32
	s.work(testenv.NewOldRelay(t, s.server.Address).Address, baton.Config{}, tasks.WorkerConfig{Concurrency: 2, Handle: func(ctx context.Context, attempt tasks.Attempt) ([]byte, error) {
		runs.Add(1)
		return echo(ctx, attempt)
	}})
	// A worker that only looked every few seconds would run out of time.
	ids, err := s.SubmitAll(s.ctx, numbered(200))
	s.must(err)
	for i, id := range ids {
		s.equal("the task", s.ended(id), fmt.Sprint("done 1 ", i))
	}
	s.equal("the number of runs", runs.Load(), int32(200))
}

func TestAKeyOrALostReplyMakesOneTask(t *testing.T) {
	s := newSite(t)
	spec := tasks.Spec{Key: "k", Payload: []byte("p")}
	ids, err := s.SubmitAll(s.ctx, []tasks.Spec{spec, spec})
	s.must(err)
	s.equal("the IDs", ids[1]+s.submit(spec), ids[0]+ids[0])
	_, err = s.Submit(s.ctx, tasks.Spec{Key: "k"})
	s.is(err, tasks.ErrKeyReused)

	relay := testenv.NewRelay(t, s.server.Address)
	lost := relay.LoseReply("/all/")
	_, err = s.queue(relay.Address).SubmitAll(s.ctx, numbered(5))
	s.must(err)
	testenv.Receive(t, "the lost reply", lost)
	overview, err := s.Overview(s.ctx)
	s.equal("the backlog", fmt.Sprint(overview.Backlog, err), "6 <nil>")
}

func TestALostReplyDoublesNoResultAndNoRetry(t *testing.T) {
	s := newSite(t)
	id, relay := s.submit(tasks.Spec{}), testenv.NewRelay(t, s.server.Address)
	lost := relay.LoseReply(`"failed"`)
	var runs atomic.Int32
	stop := s.work(relay.Address, baton.Config{Lease: time.Minute}, tasks.WorkerConfig{Handle: func(context.Context, tasks.Attempt) ([]byte, error) {
		return nil, fmt.Errorf("run %d", runs.Add(1))
	}})
	testenv.Receive(t, "the lost reply", lost)
	s.equal("the task", s.ended(id), "failed 1 run 1")

	other := testenv.NewRelay(t, s.server.Address)
	lost = other.LoseReply(`"pending"`)
	s.must(s.queue(other.Address).Retry(s.ctx, id))
	testenv.Receive(t, "the lost reply", lost)
	s.equal("the task", s.ended(id), "failed 2 run 2")
	stop()
	overview, err := s.Overview(s.ctx)
	s.equal("the runs and the backlog", fmt.Sprint(runs.Load(), overview.Backlog, err), "2 0 <nil>")
}

func TestFailuresRetriesAndLimits(t *testing.T) {
	s := newSite(t)
	var first time.Time
	s.worker("a", 4, func(ctx context.Context, attempt tasks.Attempt) ([]byte, error) {
		switch string(attempt.Payload) {
		case "slow":
			<-ctx.Done()
		case "panic":
			panic("oops")
		case "large":
			return make([]byte, 64<<10+1), nil
		case "flaky":
			if attempt.Number == 1 {
				first = time.Now()
			}
			if attempt.Number < 4 {
				return nil, errors.New("not yet")
			}
		}
		return attempt.Payload, nil
	})
	flaky := s.submit(tasks.Spec{Payload: []byte("flaky"), Retries: 2, Backoff: 200 * time.Millisecond})
	s.equal("the flaky task", s.ended(flaky), "failed 3 not yet")
	s.equal("that it backed off", time.Since(first) > 590*time.Millisecond, true)
	s.must(s.Retry(s.ctx, flaky))
	s.equal("its retry", s.ended(flaky), "done 4 flaky")
	s.is(s.Retry(s.ctx, flaky), tasks.ErrWrongState)
	s.is(s.Cancel(s.ctx, flaky), tasks.ErrWrongState)

	for payload, want := range map[string]string{"slow": "failed 2 the attempt has reached", "panic": "failed 2 panic: oops", "large": "failed 1 the result is too large"} {
		spec := tasks.Spec{Payload: []byte(payload), Retries: 1, Backoff: time.Millisecond}
		if payload == "slow" {
			spec.TimeLimit = 50 * time.Millisecond
		}
		got := s.ended(s.submit(spec))
		s.equal(got, strings.HasPrefix(got, want), true)
	}
	largest := tasks.Spec{Payload: make([]byte, 64<<10)}
	ids, err := s.SubmitAll(s.ctx, slices.Repeat([]tasks.Spec{largest}, 30))
	s.must(err)
	s.equal("the largest task", len(s.ended(ids[29])), len("done 1 ")+64<<10)
	_, err = s.Submit(s.ctx, tasks.Spec{Payload: make([]byte, 64<<10+1)})
	s.is(err, tasks.ErrTooLarge)
	_, err = s.SubmitAll(s.ctx, make([]tasks.Spec, 250_001))
	s.is(err, tasks.ErrFull)
	for _, id := range []string{"", "x", "../x"} {
		_, err = s.Get(s.ctx, id)
		s.is(err, tasks.ErrNoTask)
		_, err = s.Wait(s.ctx, id)
		s.is(err, tasks.ErrNoTask)
		s.is(s.Cancel(s.ctx, id), tasks.ErrNoTask)
		s.is(s.Retry(s.ctx, id), tasks.ErrNoTask)
	}
}

func TestCancellation(t *testing.T) {
	s := newSite(t)
	dropped, again := s.submit(tasks.Spec{Payload: []byte("dropped")}), s.submit(tasks.Spec{Payload: []byte("again")})
	s.must(errors.Join(s.Cancel(s.ctx, dropped), s.Cancel(s.ctx, again), s.Retry(s.ctx, again)))
	running, seen := s.submit(tasks.Spec{Payload: []byte("running")}), make(chan string, 10)
	s.worker("a", 1, func(ctx context.Context, attempt tasks.Attempt) ([]byte, error) {
		if seen <- string(attempt.Payload); attempt.ID == running {
			<-ctx.Done()
			seen <- context.Cause(ctx).Error()
		}
		return attempt.Payload, nil
	})
	next := func() string { return testenv.Receive(t, "the handler", seen) }
	s.equal("what ran", next()+" "+next(), "again running")
	task, err := s.Get(s.ctx, running)
	s.equal("the running task", fmt.Sprint(task.State, task.Worker, err), "runninga<nil>")
	short, cancel := context.WithTimeout(s.ctx, time.Second)
	defer cancel()
	_, err = s.Wait(short, running)
	s.is(err, context.DeadlineExceeded)
	s.must(s.Cancel(s.ctx, running))
	s.equal("the cause", next(), tasks.ErrCancelled.Error())
	s.equal("the next task", s.ended(s.submit(tasks.Spec{})), "done 1 ")
	s.equal("the cancelled task", s.ended(running), "cancelled 1 ")
}

func TestAKeyMayBeUsedAgainWhileItsOldAssignmentWaits(t *testing.T) {
	s := newSite(t)
	spec := tasks.Spec{Key: "k"}
	id := s.submit(spec)
	// As a cancellation that leaves the assignment would, and then the clean-up.
	admin := s.server.Admin(t)
	_, err := admin.Set(s.chroot+"/baton/g/tasks/queue", nil, -1)
	s.must(err)
	admin.DeleteTree(s.chroot + "/baton/g/tasks/all/" + id[:2] + "/" + id)
	s.submit(spec)
	var runs atomic.Int32
	stop := s.worker("a", 4, func(context.Context, tasks.Attempt) ([]byte, error) { runs.Add(1); return nil, nil })
	s.equal("the task", s.ended(id), "done 1 ")
	stop()
	s.equal("the number of runs", runs.Load(), int32(1))
}

func TestACutOffWorkerStopsBeforeItsTaskMoves(t *testing.T) {
	s := newSite(t)
	relay, began, finish := testenv.NewRelay(t, s.server.Address), make(chan context.Context, 5), make(chan struct{})
	s.work(relay.Address, baton.Config{ID: "a", Lease: time.Second}, tasks.WorkerConfig{Handle: func(ctx context.Context, _ tasks.Attempt) ([]byte, error) {
		began <- ctx
		s.linger(finish)
		return []byte("by a"), nil
	}})
	id := s.submit(tasks.Spec{})
	first := testenv.Receive(t, "the first attempt", began)
	stop := s.work(s.server.Address, baton.Config{ID: "b", Lease: time.Second}, tasks.WorkerConfig{Handle: func(context.Context, tasks.Attempt) ([]byte, error) {
		s.equal("that the first attempt was told to stop", first.Err() != nil, true)
		return []byte("by b"), nil
	}})
	relay.BlackHole()
	s.equal("the task", s.ended(id), "done 2 by b")
	relay.Heal()
	close(finish)
	stop()
	s.equal("a later task", strings.HasSuffix(s.ended(s.submit(tasks.Spec{})), "by a"), true)
	s.equal("the task", s.ended(id), "done 2 by b")
}

func TestADrainAndANewMasterDisturbNoTask(t *testing.T) {
	s := newSite(t)
	began, finish := make(chan struct{}, 5), make(chan struct{})
	handle := func(ctx context.Context, attempt tasks.Attempt) ([]byte, error) {
		began <- struct{}{}
		s.linger(finish)
		return echo(ctx, attempt)
	}
	stop := s.worker("a", 1, handle)
	ids, err := s.SubmitAll(s.ctx, numbered(3))
	s.must(err)
	testenv.Receive(t, "an attempt", began)
	s.worker("b", 1, handle)
	testenv.Receive(t, "an attempt", began)
	var stopping sync.WaitGroup
	stopping.Go(stop)
	t.Cleanup(stopping.Wait)
	group := s.group(s.server.Address)
	testenv.Wait(t, "b to be the master, and a to drain", func() bool {
		status, _ := group.Status(s.ctx)
		overview, _ := s.Overview(s.ctx)
		return status.Active != nil && status.Active.ID == "b" && fmt.Sprint(overview) == "{1 [{a 0 1} {b 1 1}]}"
	})
	close(finish)
	for i, id := range ids {
		s.equal("the task", s.ended(id), fmt.Sprint("done 1 ", i))
	}
}
