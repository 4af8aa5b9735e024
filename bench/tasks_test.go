//go:build linux && bench

package bench

import (
	"fmt"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/tasks"
)

// backlog is a queue that has been filled, and has no worker yet.
type backlog struct {
	*tasks.Queue
	t      *testing.T
	group  *baton.Group
	store  string
	ids    []string
	server *testenv.ZooKeeper
}

func newBacklog(t *testing.T, server *testenv.ZooKeeper, count int) backlog {
	b := backlog{t: t, server: server, store: server.Address + testenv.Chroot()}
	client, err := baton.Open(b.store, quiet)
	testenv.Must(t, err)
	b.group = client.Group("tasks")
	b.Queue, err = tasks.Open(b.group)
	testenv.Must(t, err)
	t.Cleanup(func() { _, _ = b.Close(), client.Close() })
	specs := make([]tasks.Spec, count)
	for i := range specs {
		specs[i].Payload = fmt.Append(nil, i)
	}
	b.ids, err = b.SubmitAll(t.Context(), specs)
	testenv.Must(t, err)
	return b
}

// shape is a number of workers, each with its own connections, and the tasks that each runs at once.
type shape struct{ workers, concurrency int }

func (s shape) String() string { return fmt.Sprint(s.workers, " × ", s.concurrency) }

func (b backlog) workers(s shape) *testenv.Process {
	return testenv.Start(b.t, exec.Command(testenv.Build(b.t, "internal/testenv/taskworker"),
		"-store", b.store, fmt.Sprint("-workers=", s.workers), fmt.Sprint("-concurrency=", s.concurrency)))
}

const measured = 10_000

// drain returns the time from the workers' start until the measured tasks have
// been handled. A peer's time likewise ends with its last handler.
func (b backlog) drain(s shape, c *cost) time.Duration {
	testenv.Build(b.t, "internal/testenv/taskworker")
	serverBefore := processorTime(b.t, b.server.Process().PID())
	began, workers := time.Now(), b.workers(s)
	// Tasks are assigned in order, so the last few hundred are the last to end.
	var took time.Duration
	for _, id := range slices.Backward(b.ids[measured-2*s.workers*s.concurrency : measured]) {
		task, err := b.Wait(b.t.Context(), id)
		if took == 0 {
			c.client += processorTime(b.t, workers.PID())
			c.server += processorTime(b.t, b.server.Process().PID()) - serverBefore
		}
		if task.State != tasks.Done {
			b.t.Fatalf("%+v: %v", task, err)
		}
		took = max(took, task.Finished.Sub(began))
	}
	workers.Signal(syscall.SIGTERM)
	workers.ExitCode()
	c.times = append(c.times, took)
	return took
}

// inTurn takes two measures alternately, so that both meet the same server, and returns their medians.
func inTurn(first, second func() float64) (float64, float64) {
	var a, b []float64
	for range 5 {
		a, b = append(a, first()), append(b, second())
	}
	return slices.Sorted(slices.Values(a))[2], slices.Sorted(slices.Values(b))[2]
}

func TestTasks(t *testing.T) {
	server, pool := stockZooKeeper(t), shape{4, 64}
	curator := startMeasurer(t, exec.Command("java", append(testenv.Curator(t, "bench/peers/CuratorQueue.java"), server.Address)...))
	kazoo := startMeasurer(t, exec.Command("/usr/bin/python3", "peers/kazoo_queue.py", server.Address))
	peer := func(peer measurer, count int, s shape) func() float64 {
		return func() float64 {
			return float64(count) / peer.take(t, testenv.Chroot(), count, s.workers, s.concurrency).Seconds()
		}
	}
	ours := func(s shape, c *cost) func() float64 {
		return func() float64 { return measured / newBacklog(t, server, measured).drain(s, c).Seconds() }
	}
	// This warms up the JVMs.
	inTurn(ours(pool, new(cost)), peer(curator, 3000, shape{1, 256}))
	// kazoo's consumers only get in each other's way, so it has the shape that suits it.
	alone, together := inTurn(peer(kazoo, 300, shape{1, 1}), peer(kazoo, 300, shape{4, 1}))
	ofKazoo := max(alone, together)
	for _, s := range []shape{{4, 8}, pool, {1, 256}} {
		var c cost
		ofBaton, ofCurator := inTurn(ours(s, &c), peer(curator, 3000, s))
		target, speedUp := 5.0, ofBaton/max(ofCurator, ofKazoo)
		if s == pool {
			target = 10
		}
		judge(fmt.Sprintf("Tasks, %v: %v times the faster peer", s, target), speedUp >= target,
			"%.1f times; %.0f a second; Curator %.0f, kazoo %.0f", speedUp, ofBaton, ofCurator, ofKazoo)
		report(fmt.Sprintf("Tasks, %v: processor time for each", s), c.processor(measured))
	}
	// Both are filled before either is measured, so that both meet the garbage of the filling.
	var times [2]samples
	for round := range 6 {
		pair := [2]backlog{newBacklog(t, server, measured), newBacklog(t, server, 100_000)}
		for _, i := range []int{round % 2, 1 - round%2} {
			times[i] = append(times[i], pair[i].drain(pool, new(cost)))
		}
	}
	short, behind := measured/times[0].median().Seconds(), measured/times[1].median().Seconds()
	judge("Tasks: within 20% with a backlog of 100,000", behind >= 0.8*short, "%.0f a second against %.0f", behind, short)

	long := newBacklog(t, server, 110_000)
	// The next master finds the desks of workers that were killed in full flight.
	doomed := long.workers(pool)
	_, err := long.Wait(t.Context(), long.ids[5000])
	testenv.Must(t, err)
	doomed.Kill()
	// The first task that nobody has had shows when that master has assigned, and more.
	next := 5000
	for run := 0; run < 1000; next++ {
		task, err := long.Get(t.Context(), long.ids[next])
		testenv.Must(t, err)
		if run++; task.State != tasks.Pending {
			run = 0
		}
	}
	long.workers(pool)
	task, err := long.Wait(t.Context(), long.ids[next-500])
	testenv.Must(t, err)
	status, err := long.group.Status(t.Context())
	testenv.Must(t, err)
	took := task.Finished.Sub(status.Active.Since)
	judge("Tasks: a new master assigns within 2 s, with that backlog", took < 2*time.Second, "after a kill, the 500th task in line had ended %s into its term", ms(took))
}
