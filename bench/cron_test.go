//go:build linux && bench

package bench

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/testenv"
)

func TestManyJobs(t *testing.T) {
	// Enough rounds for every job's history to fill up and begin to drop pages.
	const count, rounds = 1000, 35
	client, err := baton.Open(stockZooKeeper(t).Address, quiet)
	testenv.Must(t, err)
	defer client.Close()
	m, err := client.Group("cron").NewMember(baton.Config{Lease: time.Second})
	testenv.Must(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var mu sync.Mutex
	var lastStarts samples
	started, tokens := make(map[int64]int), make(map[int64]bool)
	jobs := make([]cron.Job, count)
	for i := range jobs {
		jobs[i] = cron.Job{Name: fmt.Sprint("job-", i), Schedule: "0/2 * * * * ?", Do: func(_ context.Context, run cron.Run) error {
			mu.Lock()
			defer mu.Unlock()
			tokens[run.Term.Token()] = true
			if started[run.Scheduled.Unix()]++; started[run.Scheduled.Unix()] == count {
				if lastStarts = append(lastStarts, time.Since(run.Scheduled)); len(lastStarts) == rounds {
					cancel()
				}
			}
			return nil
		}}
	}
	scheduler, err := cron.New(m, jobs...)
	testenv.Must(t, err)
	testenv.Must(t, m.Run(ctx, scheduler.Work))
	if len(lastStarts) < rounds {
		t.Fatalf("all jobs started in only %d rounds", len(lastStarts))
	}
	judge("1,000 jobs due together: the last starts within 1 s", lastStarts.worst() < time.Second, "%v", lastStarts)
	judge("1,000 jobs due together: a term with a lease of 1 s holds", len(tokens) == 1, "%d terms", len(tokens))
}
