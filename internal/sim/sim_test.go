package sim

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

var (
	seeds   = flag.Uint64("seeds", 200, "how many seeds to play")
	seed    = flag.Uint64("seed", 0, "play this one seed, and print each step")
	symptom = flag.String("symptom", "", "report only the broken promises that match this regular expression")
)

func TestSeeds(t *testing.T) {
	if *seed != 0 {
		if _, err := Run(*seed, os.Stdout); err != nil {
			t.Fatal(err)
		}
		return
	}
	var (
		next    atomic.Uint64
		workers sync.WaitGroup
		mu      sync.Mutex
		total   Result
		played  int
		broken  atomic.Uint64
	)
	wanted := regexp.MustCompile(*symptom)
	// A long run goes on after a failure, so that one run shows the other rare ones too.
	extra := *seeds / 40_000
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed := next.Add(1); seed <= *seeds && broken.Load() <= extra; seed = next.Add(1) {
				result, err := Run(seed, nil)
				if err != nil && wanted.MatchString(err.Error()) {
					broken.Add(1)
					t.Errorf("broken promise %v\nreplay it with: go test ./internal/sim -run TestSeeds -seed %d", err, seed)
				}
				mu.Lock()
				played++
				total.Terms += result.Terms
				total.Lapses += result.Lapses
				total.Losses += result.Losses
				total.PolicyChanges += result.PolicyChanges
				total.Hidden += result.Hidden
				total.Outlasted += result.Outlasted
				total.Recovery = max(total.Recovery, result.Recovery)
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	fmt.Printf("%d seeds: %d terms, %d lapses, %d losses of data, %d changes of policy; slowest recovery %.2f leases\n",
		played, total.Terms, total.Lapses, total.Losses, total.PolicyChanges, total.Recovery)
	fmt.Printf("overlaps: %d after a loss that left no evidence, %d with a longer lease than any successor had seen\n", total.Hidden, total.Outlasted)
	if !t.Failed() && min(total.Terms/4, total.Lapses, total.Losses, total.PolicyChanges) < int(*seeds)/2 {
		t.Error("the runs were too quiet to show anything")
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(5) {
		var first, second bytes.Buffer
		_, _ = Run(seed, &first)
		_, _ = Run(seed, &second)
		if first.Len() == 0 || !bytes.Equal(first.Bytes(), second.Bytes()) {
			t.Errorf("seed %d played differently the second time", seed)
		}
	}
}
