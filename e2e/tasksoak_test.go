//go:build linux && soak

package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/tasks"
)

func TestSoakOfTasks(t *testing.T) {
	const count = 10_000
	ensemble, chroot := testenv.StartEnsemble(t, 3, 0), testenv.Chroot()
	client, err := baton.Open(strings.Join(ensemble.Addresses(), ",") + chroot)
	testenv.Must(t, err)
	defer client.Close()
	group := client.Group("tasks")
	queue, err := tasks.Open(group)
	testenv.Must(t, err)
	defer queue.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()

	ids, workers, relays := []string{"a", "b", "c", "d"}, make(map[string]*testenv.Process), make(map[string][]*testenv.Relay)
	start := func(id string) {
		var addresses []string
		for _, relay := range relays[id] {
			addresses = append(addresses, relay.Address)
		}
		workers[id] = testenv.Start(t, exec.Command(testenv.Build(t, "internal/testenv/taskworker"),
			"-store", strings.Join(addresses, ",")+chroot, "-id", id, "-lease=1s", "-takes=200ms"))
	}
	for _, id := range ids {
		for _, address := range ensemble.Addresses() {
			relays[id] = append(relays[id], testenv.NewRelay(t, address))
		}
		start(id)
	}

	// Submitting goes on through the faults too. Each result is noted as soon as it shows.
	first, collected := make(map[string]string), make(chan error, 1)
	go func() {
		collected <- func() error {
			for batch := range count / 500 {
				specs := make([]tasks.Spec, 500)
				for i := range specs {
					specs[i].Payload = fmt.Append(nil, batch*500+i)
				}
				ids, err := queue.SubmitAll(ctx, specs)
				for i := 0; i < len(ids) && err == nil; i++ {
					var task tasks.Task
					task, err = queue.Wait(ctx, ids[i])
					first[ids[i]] = string(task.Result)
				}
				if err != nil {
					return err
				}
			}
			return nil
		}()
	}()

	eachRelay := func(id string, do func(*testenv.Relay)) {
		for _, relay := range relays[id] {
			do(relay)
		}
	}
	signal := func(p *testenv.Process) func() {
		p.Signal(syscall.SIGSTOP)
		return func() { p.Signal(syscall.SIGCONT) }
	}
	faults := map[string]func(id string) (mend func()){
		"kill":   func(id string) func() { workers[id].Kill(); return func() { start(id) } },
		"freeze": func(id string) func() { return signal(workers[id]) },
		"cut off": func(id string) func() {
			eachRelay(id, (*testenv.Relay).BlackHole)
			return func() { eachRelay(id, (*testenv.Relay).Heal) }
		},
		"kill ZooKeeper's leader": func(string) func() {
			leader := ensemble.InMode(t, "leader")
			leader.Kill()
			return func() { leader.Start(t) }
		},
		"freeze ZooKeeper's leader":  func(string) func() { return signal(ensemble.InMode(t, "leader").Process()) },
		"cut off ZooKeeper's leader": func(string) func() { return ensemble.CutOff(ensemble.InMode(t, "leader")) },
	}
	names, dealt := slices.Sorted(maps.Keys(faults)), make(map[string]int)
	for round := 0; len(collected) == 0; round++ {
		ensemble.Await(t)
		name, id := names[round%len(names)], ids[rand.N(len(ids))]
		if status, err := group.Status(ctx); err == nil && status.Active != nil && round/len(names)%2 == 0 {
			id = status.Active.ID
		}
		mend := faults[name](id)
		dealt[name]++
		// Up to well past a worker's session.
		time.Sleep(rand.N(8 * time.Second))
		mend()
	}
	testenv.Must(t, testenv.Receive(t, "the results", collected))

	listed, err := queue.List(ctx)
	testenv.Must(t, err)
	assertEqual(t, "the number of tasks", len(listed), count)
	repeated := 0
	for i, entry := range listed {
		task, err := queue.Get(ctx, entry.ID)
		testenv.Must(t, err)
		want := fmt.Sprint(i, " ", task.Attempt)
		assertEqual(t, "the state, the result, and the result as first seen", fmt.Sprint(task.State, string(task.Result), first[task.ID]), "done"+want+want)
		if task.Attempt > 1 {
			repeated++
		}
	}
	assertEqual(t, "that some tasks had to move", repeated > 0, true)
	t.Logf("%d tasks have one right result each, %d from a later attempt, through %v", count, repeated, dealt)
}
