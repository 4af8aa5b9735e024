//go:build linux && bench

package bench

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/testenv"
)

// tapped is a member's own connection, which notes its notices and can go dead.
type tapped struct {
	store.Store
	woken, dead atomic.Bool
	swapped     atomic.Pointer[time.Time]
}

type tappedGroup struct {
	store.Group
	tap *tapped
}

func (s *tapped) Group(name string, options store.GroupOptions) store.Group {
	notify := options.Notify
	options.Notify = func(change format.Change) {
		s.woken.Store(true)
		notify(change)
	}
	return tappedGroup{s.Store.Group(name, options), s}
}

func (g tappedGroup) Swap(ctx context.Context, swap format.Swap) (format.Revision, error) {
	if g.tap.dead.Load() {
		<-ctx.Done()
		return format.Revision{}, ctx.Err()
	}
	defer func() { g.tap.swapped.Store(new(time.Now())) }()
	return g.Group.Swap(ctx, swap)
}

// crowd is a group of members in this process, each with a session of its own.
type crowd struct {
	taps   []*tapped
	began  chan leadership
	leader leadership
	lease  time.Duration
	// late holds how long after the end of a crashed leader's lease each term began.
	late samples
}

type leadership struct {
	tap    *tapped
	at     time.Time
	resign chan struct{}
}

func newCrowd(t *testing.T, address string, size int, lease time.Duration) *crowd {
	c, url := &crowd{lease: lease, began: make(chan leadership, size)}, address+testenv.Chroot()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	for i := range size {
		s, err := store.Open(url, storeurl.Options{Logger: slog.New(slog.DiscardHandler)})
		testenv.Must(t, err)
		tap, joined := &tapped{Store: s}, make(chan struct{})
		m, err := member.New(group.New(tap), member.Config{
			Group: "g", ID: fmt.Sprint("m", i), Lease: lease, Logger: slog.New(slog.DiscardHandler), OnJoin: func() { close(joined) },
		})
		testenv.Must(t, err)
		running.Go(func() {
			defer s.Close()
			_ = m.Run(ctx, func(ctx context.Context, _ *member.Term) member.Outcome {
				l := leadership{tap, time.Now(), make(chan struct{})}
				c.began <- l
				select {
				case <-l.resign:
				case <-ctx.Done():
				}
				return member.Outcome{Clean: true}
			})
		})
		<-joined
		c.taps = append(c.taps, tap)
	}
	time.Sleep(time.Second)
	for c.leader = <-c.began; len(c.began) > 0; {
		c.leader = <-c.began
	}
	return c
}

// takeover returns the time to the next term, and how many members got a notice.
func (c *crowd) takeover(crash bool) (took time.Duration, woken int) {
	for _, tap := range c.taps {
		tap.woken.Store(false)
	}
	last, began := c.leader, time.Now()
	if last.tap.dead.Store(crash); !crash {
		close(last.resign)
	}
	c.leader = <-c.began
	c.late = append(c.late, c.leader.at.Sub(*last.tap.swapped.Load())-c.lease)
	last.tap.dead.Store(false)
	settle(250 * time.Millisecond)
	for _, tap := range c.taps {
		if tap.woken.Load() {
			woken++
		}
	}
	return c.leader.at.Sub(began), woken
}

func TestManyMembers(t *testing.T) {
	server := stockZooKeeper(t)
	for _, test := range []struct {
		name  string
		lease time.Duration
		crash bool
		runs  int
	}{{"resignation, default lease", 10 * time.Second, false, 40}, {"crash, lease 1 s", time.Second, true, 10}} {
		t.Run(test.name, func(t *testing.T) {
			few, many := newCrowd(t, server.Address, 3, test.lease), newCrowd(t, server.Address, 1000, test.lease)
			var ofFew, ofMany samples
			mostWoken := 0
			for range test.runs {
				took, _ := few.takeover(test.crash)
				ofFew = append(ofFew, took)
				took, woken := many.takeover(test.crash)
				ofMany, mostWoken = append(ofMany, took), max(mostWoken, woken)
			}
			judge("1,000 members, "+test.name+": twice the time of 3", ofMany.median() <= 2*ofFew.median(), "%v; against %v", ofMany, ofFew)
			if test.crash {
				report("1,000 members, beyond the lease", fmt.Sprintf("%v; against %v", many.late, few.late))
			}
			judge("1,000 members, "+test.name+": 10 woken", mostWoken <= 10, "at most %d", mostWoken)
		})
	}
}

func TestManyGroups(t *testing.T) {
	const groups, minutes = 1000, 10
	server := stockZooKeeper(t)
	client, err := baton.Open(server.Address, quiet)
	testenv.Must(t, err)
	defer client.Close()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	var began, ended atomic.Int32
	for i := range groups {
		m, err := client.Group(fmt.Sprint("g", i)).NewMember(baton.Config{})
		testenv.Must(t, err)
		running.Go(func() {
			_ = m.Run(ctx, func(ctx context.Context, _ *baton.Term) error {
				began.Add(1)
				<-ctx.Done()
				ended.Add(1)
				return nil
			})
		})
	}
	testenv.Wait(t, "every group's term", func() bool { return began.Load() >= groups })

	var heaps []float64
	var goroutines []int
	connections := 0
	for range minutes {
		// The least of some readings leaves out the renewals that are under way.
		heap, count := 1e9, int(1e9)
		for range 10 {
			time.Sleep(6 * time.Second)
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			heap, count = min(heap, float64(stats.HeapAlloc)/(1<<20)), min(count, runtime.NumGoroutine())
		}
		heaps, goroutines = append(heaps, heap), append(goroutines, count)
		// The question is a connection too.
		connections = max(connections, server.Metric(t, "zk_num_alive_connections")-1)
	}
	judge("1,000 groups: one connection, no term lost", connections == 1 && ended.Load() == 0, "%d connections, %d terms lost", connections, ended.Load())
	judge("1,000 groups: flat heap and goroutines", heaps[minutes-1] <= heaps[0]*1.05 && goroutines[minutes-1] <= goroutines[0],
		"by minute, %.1f MiB and %v goroutines", heaps, goroutines)
}
