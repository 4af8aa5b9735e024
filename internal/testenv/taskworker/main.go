// Command taskworker runs library workers, each with a client of its own. The result
// of a task is its payload and its attempt's number.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/tasks"
)

func main() {
	store := flag.String("store", "", "the ensemble")
	id := flag.String("id", "", "the workers' ID")
	count := flag.Int("workers", 1, "how many workers to run")
	concurrency := flag.Int("concurrency", 8, "that of each")
	lease := flag.Duration("lease", 0, "the master's lease")
	takes := flag.Duration("takes", 0, "the length of each task")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	handle := func(_ context.Context, attempt tasks.Attempt) ([]byte, error) {
		time.Sleep(*takes)
		return fmt.Appendf(nil, "%s %d", attempt.Payload, attempt.Number), nil
	}
	var workers sync.WaitGroup
	for range *count {
		client := must(baton.Open(*store))
		member := must(client.Group("tasks").NewMember(baton.Config{ID: *id, Lease: *lease}))
		worker := must(tasks.NewWorker(member, tasks.WorkerConfig{Concurrency: *concurrency, Handle: handle}))
		workers.Go(func() { must(0, worker.Run(ctx)) })
	}
	workers.Wait()
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
