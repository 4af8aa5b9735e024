//go:build linux && bench

package bench

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/store/filestore"
	"github.com/baton-ha/baton/internal/testenv"
)

// TestCrowds compares a hand-off of one lock among 1,000 callers with one among 10.
func TestCrowds(t *testing.T) {
	for _, kind := range append([]string{"zookeeper", "file"}, testenv.ServerKinds...) {
		t.Run(kind, func(t *testing.T) {
			url := filestore.URL(filepath.Join(t.TempDir(), "store"))
			if kind != "file" {
				url, _ = durableServer(t, kind)
			}
			handOff(t, url, "warm-up", 1, 10)
			for _, clients := range []int{1, 5} {
				few, many := handOff(t, url, fmt.Sprint("few", clients), clients, 10), handOff(t, url, fmt.Sprint("many", clients), clients, 1000)
				judge(fmt.Sprintf("1,000 callers on %s, in %d clients: a hand-off within twice that of 10", kind, clients), many <= 2*few, "%s against %s", ms(many), ms(few))
			}
		})
	}
}

// handOff returns the mean time of a hand-off in a crowd that keeps its size, as each caller
// that has been served calls again. It fails unless all are served, one at a time, and another
// group of the first client keeps its term.
func handOff(t *testing.T, url, name string, clients, callers int) time.Duration {
	const measured = 500
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	var running sync.WaitGroup
	var groups []*baton.Group
	for i := range clients {
		client, err := baton.Open(url, quiet)
		testenv.Must(t, err)
		defer client.Close()
		if groups = append(groups, client.Group(name)); i > 0 {
			continue
		}
		running.Go(func() {
			err := client.Group(name+"-other").Lock(ctx, baton.LockConfig{}, func(term context.Context, _ *baton.Term) error { <-term.Done(); return nil })
			if ctx.Err() == nil {
				t.Errorf("the other group lost its term: %v", err)
			}
		})
	}
	defer running.Wait()
	defer cancel()

	var inside, unserved, turns atomic.Int64
	unserved.Store(int64(callers))
	// The lock guards these.
	times, done := make([]time.Time, 0, 2), make(chan struct{})
	began, last, longest := time.Now(), time.Time{}, time.Duration(0)
	for i := range callers {
		running.Go(func() {
			for first := true; ctx.Err() == nil; first = false {
				err := groups[i%clients].Lock(ctx, baton.LockConfig{}, func(context.Context, *baton.Term) error {
					if inside.Add(1) != 1 {
						t.Error("two callers hold the lock")
					}
					defer inside.Add(-1)
					if !last.IsZero() {
						longest = max(longest, time.Since(last))
					}
					if last = time.Now(); first && unserved.Add(-1) == 0 && callers > 10 {
						report(fmt.Sprintf("%d callers at once, in %d clients", callers, clients), fmt.Sprintf("all served in %s; the longest hand-off took %s", ms(time.Since(began)), ms(longest)))
					}
					if unserved.Load() > 0 {
						return nil
					}
					if turn := turns.Add(1); turn == 1 || turn == 1+measured {
						if times = append(times, time.Now()); turn > 1 {
							close(done)
						}
					}
					return nil
				})
				if err != nil && ctx.Err() == nil {
					t.Errorf("a caller failed: %v", err)
					cancel()
				}
			}
		})
	}
	select {
	case <-done:
	case <-ctx.Done():
		t.Fatalf("%d of %d callers were not served, and %d hand-offs were measured", unserved.Load(), callers, turns.Load())
	}
	return times[1].Sub(times[0]) / measured
}
