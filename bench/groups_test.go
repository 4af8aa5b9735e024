//go:build linux && bench

package bench

import (
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/testenv"
	_ "github.com/baton-ha/baton/stores/mysql"
	_ "github.com/baton-ha/baton/stores/postgres"
	_ "github.com/baton-ha/baton/stores/redis"
)

var hold = flag.Duration("hold", 10*time.Minute, "how long the shortest lease and 10,000 groups are held; 1,000 are held for a tenth of it")

// durableServer starts a server that syncs each commit. It returns its URL, and its own count of commits.
func durableServer(t *testing.T, kind string) (url string, commits func() int64) {
	sum := func(pattern, text string) (total int64) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			n, err := strconv.ParseInt(match[1], 0, 64)
			testenv.Must(t, err)
			total += n
		}
		return total
	}
	switch kind {
	case "redis":
		s := testenv.StartRedis(t, "appendonly yes", "appendfsync always")
		return "redis://" + s.Address, func() int64 { return sum(`cmdstat_eval(?:sha)?:calls=(\d+)`, s.Do("INFO", "commandstats")) }
	case "postgres":
		s := testenv.StartPostgres(t)
		return "postgres://baton@" + s.Address + "/postgres", func() int64 { return sum(`(\d+)`, s.Query("SELECT pg_snapshot_xmax(pg_current_snapshot())")) }
	case "mysql":
		// These undo the small sizes that tests use.
		s := testenv.StartMariaDB(t, "--innodb-log-file-size=96M", "--innodb-buffer-pool-size=128M", "--innodb-monitor-enable=trx_rw_commits")
		return "mysql://root@" + s.Address + "/test", func() int64 {
			return sum(`(\d+)`, s.Query("SELECT count FROM information_schema.innodb_metrics WHERE name = 'trx_rw_commits'"))
		}
	}
	s := stockZooKeeper(t)
	return s.Address, func() int64 { return sum(`Zxid: (0x[0-9a-f]+)`, s.Ask("srvr")) }
}

// TestGroups has one client hold many groups at the default lease.
func TestGroups(t *testing.T) {
	for _, kind := range append([]string{"zookeeper"}, testenv.ServerKinds...) {
		for _, groups := range []int{1000, 10_000} {
			t.Run(fmt.Sprint(kind, "/", groups), func(t *testing.T) { holdGroups(t, kind, groups, *hold/10_000*time.Duration(groups)) })
		}
	}
}

func holdGroups(t *testing.T, kind string, groups int, length time.Duration) {
	url, commits := durableServer(t, kind)
	empty := memoryInUse()
	client, err := baton.Open(url, quiet)
	testenv.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer client.Close()
	defer cancel()
	var active, lost atomic.Int64
	started := time.Now()
	for i := range groups {
		m, err := client.Group(fmt.Sprint("g", i)).NewMember(baton.Config{})
		testenv.Must(t, err)
		running.Go(func() {
			_ = m.Run(ctx, func(term context.Context, _ *baton.Term) error {
				active.Add(1)
				defer active.Add(-1)
				if <-term.Done(); ctx.Err() == nil && lost.Add(1) == 1 {
					t.Logf("the first term was lost after %v: %v", time.Since(started), context.Cause(term))
				}
				return nil
			})
		})
	}
	for active.Load() < int64(groups) {
		if time.Sleep(10 * time.Millisecond); time.Since(started) > 5*time.Minute {
			t.Fatalf("only %d groups are active, and %d terms were lost", active.Load(), lost.Load())
		}
	}
	name := fmt.Sprintf("%d groups on %s", groups, kind)
	report(name+", all active after", time.Since(started).Round(100*time.Millisecond))

	// Each member has renewed once by then, and has nothing else left to do.
	time.Sleep(3 * time.Second)
	first, began, committed, used := memoryInUse()-empty, time.Now(), commits(), processorTime(t, os.Getpid())
	time.Sleep(length)
	took, used := time.Since(began).Seconds(), processorTime(t, os.Getpid())-used
	rate, last := float64(commits()-committed)/took, memoryInUse()-empty
	if rate == 0 {
		t.Fatal("the server has counted no commit")
	}
	judge(name+": no term lost", lost.Load() == 0, "%d lost in %v", lost.Load(), length)
	judge(name+": under 200 commits a second", rate < 200, "%.0f, for %d renewals", rate, groups*2/5)
	report(name+", the client", fmt.Sprintf("%.0f MiB of heap and stacks at the start, %.0f at the end; %.1f%% of a core", first, last, 100*used.Seconds()/took))
}

func memoryInUse() (mebibytes float64) {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc+stats.StackInuse) / (1 << 20)
}
