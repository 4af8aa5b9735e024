//go:build linux && bench

package bench

import (
	"fmt"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/rig"
	"github.com/baton-ha/baton/tasks"
)

// backlog is a queue that has been filled, and has no worker yet.
type backlog struct {
	*tasks.Queue
	t     *testing.T
	group *baton.Group
	store string
	ids   []string
}

func newBacklog(t *testing.T, server *rig.ZooKeeper, count int) backlog {
	b := backlog{t: t, store: server.Address + rig.Chroot()}
	client, err := baton.Open(b.store, quiet)
	rig.Must(t, err)
	b.group = client.Group("tasks")
	b.Queue, err = tasks.Open(b.group)
	rig.Must(t, err)
	t.Cleanup(func() { _, _ = b.Close(), client.Close() })
	specs := make([]tasks.Spec, count)
	for i := range specs {
		specs[i].Payload = fmt.Append(nil, i)
	}
	b.ids, err = b.SubmitAll(t.Context(), specs)
	rig.Must(t, err)
	return b
}

// shape is a number of workers, each with its own connections, and the tasks that each runs at once.
type shape struct{ workers, concurrency int }

func (s shape) String() string { return fmt.Sprint(s.workers, " × ", s.concurrency) }

func (b backlog) workers(s shape) *rig.Process {
	return rig.Start(b.t, exec.Command(rig.Build(b.t, "internal/rig/taskworker"),
		"-store", b.store, fmt.Sprint("-workers=", s.workers), fmt.Sprint("-concurrency=", s.concurrency)))
}

// rate returns the tasks a second, from the workers' start until 10,000 results can be read.
func (b backlog) rate(s shape) float64 {
	const count = 10_000
	rig.Build(b.t, "internal/rig/taskworker")
	began, workers := time.Now(), b.workers(s)
	// Tasks are assigned in order, so the last few hundred are the last to end. They are
	// read together, because behind a longer backlog each read queues with the work that goes on.
	_, err := b.Wait(b.t.Context(), b.ids[count-1])
	rig.Must(b.t, err)
	var waits sync.WaitGroup
	for _, id := range b.ids[count-2*s.workers*s.concurrency : count] {
		waits.Go(func() {
			if task, err := b.Wait(b.t.Context(), id); task.State != tasks.Done {
				b.t.Errorf("%+v: %v", task, err)
			}
		})
	}
	waits.Wait()
	rate := count / time.Since(began).Seconds()
	workers.Signal(syscall.SIGTERM)
	workers.ExitCode()
	return rate
}

func medianOfThree(measure func() float64) float64 {
	return slices.Sorted(slices.Values([]float64{measure(), measure(), measure()}))[1]
}

func TestTasks(t *testing.T) {
	server, pool := stockZooKeeper(t), shape{4, 64}
	curator := startMeasurer(t, exec.Command("java", append(rig.Curator(t, "bench/peers/CuratorQueue.java"), server.Address)...))
	kazoo := startMeasurer(t, exec.Command("/usr/bin/python3", "peers/kazoo_queue.py", server.Address))
	peer := func(peer measurer, count int, s shape) float64 {
		return medianOfThree(func() float64 {
			return float64(count) / peer.take(t, rig.Chroot(), count, s.workers, s.concurrency).Seconds()
		})
	}
	ours := func(backlog int, s shape) float64 {
		return medianOfThree(func() float64 { return newBacklog(t, server, backlog).rate(s) })
	}
	// These warm up the JVMs.
	ours(10_000, pool)
	peer(curator, 3000, shape{1, 256})
	// kazoo's consumers only get in each other's way, so it has the shape that suits it.
	ofKazoo := max(peer(kazoo, 300, shape{1, 1}), peer(kazoo, 300, shape{4, 1}))
	for _, s := range []shape{{4, 8}, pool, {1, 256}} {
		ofBaton, ofCurator := ours(10_000, s), peer(curator, 3000, s)
		judge(fmt.Sprintf("Tasks, %v: 5 times the faster peer", s), ofBaton >= 5*max(ofCurator, ofKazoo),
			"%.0f a second; Curator %.0f, kazoo %.0f", ofBaton, ofCurator, ofKazoo)
	}
	short, behind := ours(10_000, pool), ours(100_000, pool)
	judge("Tasks: within 20% with a backlog of 100,000", behind >= 0.8*short, "%.0f a second against %.0f", behind, short)

	long := newBacklog(t, server, 110_000)
	// The next master finds the desks of workers that were killed in full flight.
	doomed := long.workers(pool)
	_, err := long.Wait(t.Context(), long.ids[5000])
	rig.Must(t, err)
	doomed.Kill()
	// The first task that nobody has had shows when that master has assigned, and more.
	next := 5000
	for run := 0; run < 1000; next++ {
		task, err := long.Get(t.Context(), long.ids[next])
		rig.Must(t, err)
		if run++; task.State != tasks.Pending {
			run = 0
		}
	}
	long.workers(pool)
	task, err := long.Wait(t.Context(), long.ids[next-500])
	rig.Must(t, err)
	status, err := long.group.Status(t.Context())
	rig.Must(t, err)
	took := task.Finished.Sub(status.Active.Since)
	judge("Tasks: a new master assigns within 2 s, with that backlog", took < 2*time.Second, "after a kill, the 500th task in line had ended %s into its term", ms(took))
}
