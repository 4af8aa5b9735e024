//go:build linux && bench

package bench

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/testenv"
)

// tapped is a member's own connection, which notes its notifications and can go dead.
type tapped struct {
	store.Driver
	woken, dead atomic.Bool
	swapped     atomic.Pointer[time.Time]
}

// taps passes a connection through baton.Open, which takes only a URL.
var taps = make(chan *tapped, 1)

func init() {
	store.Register("tap", func(string, storeurl.Options) (store.Driver, error) { return <-taps, nil })
}

func (s *tapped) Watch(group string, notify func(store.Notification)) (stop func()) {
	return s.Driver.Watch(group, func(n store.Notification) {
		s.woken.Store(true)
		notify(n)
	})
}

func (s *tapped) Swap(ctx context.Context, swaps []store.Swap) []store.Result {
	if s.dead.Load() {
		<-ctx.Done()
		return slices.Repeat([]store.Result{{Err: ctx.Err()}}, len(swaps))
	}
	defer func() { s.swapped.Store(new(time.Now())) }()
	return s.Driver.Swap(ctx, swaps)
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
		connection, err := group.Open(url, storeurl.Options{Logger: slog.New(slog.DiscardHandler)})
		testenv.Must(t, err)
		tap := &tapped{Driver: connection.Driver()}
		taps <- tap
		client, err := baton.Open("tap://", quiet)
		testenv.Must(t, err)
		m, err := client.Group("g").NewMember(baton.Config{ID: fmt.Sprint("m", i), Lease: lease})
		testenv.Must(t, err)
		running.Go(func() {
			defer client.Close()
			_ = m.Run(ctx, func(ctx context.Context, term *baton.Term) error {
				l := leadership{tap, time.Now(), make(chan struct{})}
				c.began <- l
				select {
				case <-l.resign:
					term.Resign(baton.ErrHandover)
					<-ctx.Done()
				case <-ctx.Done():
				}
				return nil
			})
		})
		testenv.Wait(t, "the member to join", func() bool { return m.State().Joined })
		c.taps = append(c.taps, tap)
	}
	time.Sleep(time.Second)
	for c.leader = <-c.began; len(c.began) > 0; {
		c.leader = <-c.began
	}
	return c
}

// takeover returns the time to the next term, and how many members got a notification.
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
