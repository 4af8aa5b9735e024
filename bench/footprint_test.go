//go:build linux && bench

package bench

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/store/filestore"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/testenv/cluster"
)

var quiet = baton.WithLogger(slog.New(slog.DiscardHandler))

func TestCheck(t *testing.T) {
	client, err := baton.Open(filestore.URL(t.TempDir()), quiet)
	testenv.Must(t, err)
	defer client.Close()
	member, err := client.Group("g").NewMember(baton.Config{})
	testenv.Must(t, err)
	measure := func(call func()) testing.BenchmarkResult {
		return testing.Benchmark(func(b *testing.B) {
			for b.Loop() {
				call()
			}
		})
	}
	testenv.Must(t, member.Run(t.Context(), func(_ context.Context, term *baton.Term) error {
		check := measure(func() { _ = term.Check() })
		judge("Term.Check: 100 ns and no allocation", check.NsPerOp() <= 100 && check.AllocsPerOp() == 0,
			"%d ns, %d allocations; time.Now takes %d ns and the system call %d ns", check.NsPerOp(), check.AllocsPerOp(),
			measure(func() { _ = time.Now() }).NsPerOp(), measure(func() { clock.Now() }).NsPerOp())
		return term.Check()
	}))
}

// pss returns the processes' proportional share of memory, in MiB.
func pss(t *testing.T, pids ...int) float64 { return memory(t, "Pss", pids...) }

// memory adds up a field of the processes' smaps_rollup, in MiB.
func memory(t *testing.T, field string, pids ...int) (total float64) {
	for _, pid := range pids {
		rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		testenv.Must(t, err)
		_, rest, _ := strings.Cut(string(rollup), "\n"+field+":")
		var kib float64
		_, err = fmt.Sscan(rest, &kib)
		testenv.Must(t, err)
		total += kib / 1024
	}
	return total
}

// processorTime adds up the time that the processes' threads have run.
func processorTime(t *testing.T, pids ...int) (total time.Duration) {
	for _, pid := range pids {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
		testenv.Must(t, err)
		for _, thread := range threads {
			stat, err := os.ReadFile(thread)
			testenv.Must(t, err)
			var ran time.Duration
			_, err = fmt.Sscan(string(stat), &ran)
			testenv.Must(t, err)
			total += ran
		}
	}
	return total
}

// TestIdle measures one pair at a time, since pairs would share the binary's pages.
func TestIdle(t *testing.T) {
	const period = 30 * time.Second
	server := stockZooKeeper(t)
	for _, store := range []struct {
		name string
		url  func(*testing.T) string
	}{
		{"ZooKeeper", func(*testing.T) string { return server.Address }},
		{"etcd", func(t *testing.T) string { return testenv.StartEtcd(t).Place().URL() }},
		{"Kubernetes", func(t *testing.T) string { return testenv.StartKubernetes(t).Place().URL() }},
	} {
		t.Run(store.name, func(t *testing.T) {
			c := cluster.New(t, binary(t), store.url(t), 10*time.Second)
			// With no warm-up, the JVM is at its smallest.
			curator := curatorContender(t, server.Address).start(t, 0, server.Address).members["a"].PID()
			member := c.Launch("a", c.MemberCommand("a", []string{"sleep", "600"}))
			member.AwaitLog("active")
			pair := []int{member.PID(), c.Guard("a")}

			before := processorTime(t, pair...)
			time.Sleep(period)
			load := 100 * float64(processorTime(t, pair...)-before) / float64(period)
			judgeMemory := func(when string) {
				ours, theirs := pss(t, pair...), pss(t, curator)
				judge("Idle member and guard on "+store.name+", "+when+": half of Curator's memory", ours <= theirs/2,
					"%.1f MiB against %.1f MiB; anonymous %.1f against %.1f", ours, theirs, memory(t, "Pss_Anon", pair...), memory(t, "Pss_Anon", curator))
			}
			judgeMemory("at first")
			judge("Idle member and guard on "+store.name+": 0.5% of a core", load <= 0.5, "%.3f%%", load)

			// Neither process has collected garbage yet, and the guard makes some for each new process of the host.
			testenv.Start(t, exec.Command("sh", "-c", "for i in $(seq 1200); do for j in 1 2 3 4; do sleep 0.3 & done; sleep 0.1; done"))
			time.Sleep(4 * period)
			judgeMemory("later")
		})
	}
}
