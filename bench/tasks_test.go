//go:build linux && bench

package bench

import (
	"fmt"
	"os/exec"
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

func (b backlog) workers(concurrency int) *rig.Process {
	return rig.Start(b.t, exec.Command(rig.Build(b.t, "internal/rig/taskworker"), "-store", b.store, "-workers=4", fmt.Sprint("-concurrency=", concurrency)))
}

// rate returns the tasks a second up to the given one, from the workers' start, and stops them.
func (b backlog) rate(count, concurrency int) float64 {
	rig.Build(b.t, "internal/rig/taskworker")
	began, workers := time.Now(), b.workers(concurrency)
	// Tasks are assigned in order, so the last few hundred are the last to end.
	for i := count - 1; i >= count-600; i-- {
		task, err := b.Wait(b.t.Context(), b.ids[i])
		if err != nil || task.State != tasks.Done {
			b.t.Fatalf("%+v: %v", task, err)
		}
	}
	rate := float64(count) / time.Since(began).Seconds()
	workers.Signal(syscall.SIGTERM)
	workers.ExitCode()
	return rate
}

// bestRate tries a peer with several numbers of clients and threads, as its consumers get in each other's way.
func bestRate(t *testing.T, peer measurer, count int, shapes ...[2]int) (best float64, shape [2]int) {
	for _, s := range shapes {
		if rate := float64(count) / peer.take(t, rig.Chroot(), count, s[0], s[1]).Seconds(); rate > best {
			best, shape = rate, s
		}
	}
	return best, shape
}

func TestTasks(t *testing.T) {
	server := stockZooKeeper(t)
	// This warms up the server.
	newBacklog(t, server, 10_000).rate(10_000, 64)
	curator := startMeasurer(t, exec.Command("java", append(rig.Curator(t, "bench/peers/CuratorQueue.java"), server.Address)...))
	curator.take(t, rig.Chroot(), 3000, 4, 8)
	ofCurator, curatorShape := bestRate(t, curator, 3000, [2]int{1, 32}, [2]int{4, 1}, [2]int{4, 8}, [2]int{1, 256}, [2]int{4, 64})
	kazoo := startMeasurer(t, exec.Command("/usr/bin/python3", "peers/kazoo_queue.py", server.Address))
	ofKazoo, kazooShape := bestRate(t, kazoo, 300, [2]int{1, 1}, [2]int{4, 1})
	ours := newBacklog(t, server, 10_000).rate(10_000, 64)
	judge("Tasks: 5 times the faster peer", ours >= 5*max(ofCurator, ofKazoo), "%.0f a second with 4 workers of 64; Curator %.0f with %v clients and threads, kazoo %.0f with %v",
		ours, ofCurator, curatorShape, ofKazoo, kazooShape)
	report("Tasks a second with 4 workers of 8", int(newBacklog(t, server, 10_000).rate(10_000, 8)))

	long := newBacklog(t, server, 100_000)
	behind := long.rate(10_000, 64)
	judge("Tasks: within 20% with a backlog of 100,000", behind >= 0.8*ours, "%.0f a second against %.0f", behind, ours)

	// The next master finds the desks of workers that were killed in full flight.
	doomed := long.workers(64)
	_, err := long.Wait(t.Context(), long.ids[15_000])
	rig.Must(t, err)
	doomed.Kill()
	// The first task that nobody has had shows when that master has assigned, and more.
	next := 15_000
	for run := 0; run < 1000; next++ {
		task, err := long.Get(t.Context(), long.ids[next])
		rig.Must(t, err)
		if run++; task.State != tasks.Pending {
			run = 0
		}
	}
	long.workers(64)
	task, err := long.Wait(t.Context(), long.ids[next-500])
	rig.Must(t, err)
	status, err := long.group.Status(t.Context())
	rig.Must(t, err)
	took := task.Finished.Sub(status.Active.Since)
	judge("Tasks: a new master assigns within 2 s, with that backlog", took < 2*time.Second, "after a kill, the 500th task in line had ended %s into its term", ms(took))
}
