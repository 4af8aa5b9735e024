//go:build linux

package zookeeper_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/zookeeper"
)

const maxLeases = 2

type acquirer func(context.Context) (*zookeeper.Hold, error)

// acquirers are the calls that wait, and those that only try, on the path /shared.
func acquirers(c *zookeeper.Client) map[string]acquirer {
	rw, semaphore, mutex := c.RWMutex("/shared"), c.Semaphore("/shared", maxLeases), c.Mutex("/shared")
	return map[string]acquirer{
		"read": rw.RLock, "write": rw.Lock, "lease": semaphore.Acquire, "mutex": mutex.Lock, "latch": c.LeaderLatch("/shared", "").Lead,
		"try read": rw.TryRLock, "try write": rw.TryLock, "try lease": semaphore.TryAcquire,
	}
}

func (s site) take(c *zookeeper.Client, kind string) *zookeeper.Hold {
	s.Helper()
	hold, err := acquirers(c)[kind](s.ctx)
	s.must(err)
	return hold
}

// queue waits in the background.
func (s site) queue(ctx context.Context, c *zookeeper.Client, kind string) <-chan *zookeeper.Hold {
	held := make(chan *zookeeper.Hold, 1)
	go func() {
		hold, _ := acquirers(c)[kind](ctx)
		held <- hold
	}()
	return held
}

func (s site) refused(c *zookeeper.Client, kind string) {
	s.Helper()
	_, err := acquirers(c)["try "+kind](s.ctx)
	s.is(err, zookeeper.ErrLocked)
}

// span is a time, on the lease clock, throughout which a hold was valid. Java gives no token.
type span struct {
	kind     string
	from, to time.Duration
	token    int64
}

// contest has users take a lock over and over, and keeps their spans.
type contest struct {
	site
	users sync.WaitGroup
	over  context.Context
	end   context.CancelFunc
	mu    sync.Mutex
	spans []span
}

func (s site) contest() *contest {
	c := &contest{site: s}
	c.over, c.end = context.WithCancel(s.ctx)
	s.Cleanup(c.stop)
	return c
}

func (c *contest) stop() {
	c.end()
	c.users.Wait()
}

// use acts for as long as the hold is valid, up to a limit.
func (c *contest) use(kind string, hold *zookeeper.Hold, limit time.Duration) {
	held := span{kind: strings.TrimPrefix(kind, "try "), from: clock.Now(), token: hold.Token()}
	for now := held.from; now-held.from < limit && hold.Check() == nil; now = clock.Now() {
		held.to = now
		time.Sleep(time.Millisecond)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if held.to > held.from {
		c.spans = append(c.spans, held)
	}
}

// churn starts a user, who gives up some of its waits.
func (c *contest) churn(client *zookeeper.Client, kind string, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	c.users.Go(func() {
		for c.over.Err() == nil {
			patience := time.Minute
			if random.IntN(4) == 0 {
				patience = time.Duration(random.Int64N(int64(10 * time.Millisecond)))
			}
			ctx, cancel := context.WithTimeout(c.over, patience)
			hold, err := acquirers(client)[kind](ctx)
			if err == nil {
				c.use(kind, hold, 3*time.Millisecond)
				c.is(hold.Release(c.ctx), nil)
			} else if errors.Is(err, zookeeper.ErrLocked) {
				time.Sleep(5 * time.Millisecond)
			} else if ctx.Err() == nil {
				c.Errorf("%s: %v", kind, err)
				c.end()
			}
			cancel()
		}
	})
}

func (c *contest) awaitMore(count int) {
	c.Helper()
	total := func() int { c.mu.Lock(); defer c.mu.Unlock(); return len(c.spans) }
	count += total()
	testenv.Wait(c, "more holds", func() bool { return total() >= count })
}

// judge fails the test if holds overlapped that must not, if none did that may, or if a node is left.
func (c *contest) judge(observer *zookeeper.Client) {
	c.Helper()
	slices.SortFunc(c.spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var inside []span
	var most int
	var highest, lastWriter int64
	for _, next := range c.spans {
		inside = append(slices.DeleteFunc(inside, func(s span) bool { return s.to < next.from }), next)
		most = max(most, len(inside))
		writing := slices.ContainsFunc(inside, func(s span) bool { return s.kind == "write" })
		if writing && len(inside) > 1 || next.kind == "lease" && len(inside) > maxLeases {
			c.Fatalf("these held at once: %+v", inside)
		}
		if next.token == 0 {
			continue
		}
		if next.token <= lastWriter || next.kind == "write" && next.token <= highest {
			c.Fatalf("%+v came after the token %d, and a writer's %d", next, highest, lastWriter)
		}
		if highest = max(highest, next.token); next.kind == "write" {
			lastWriter = next.token
		}
	}
	equal(c, "that some held side by side", most > 1, true)
	if c.spans[0].kind == "lease" {
		c.awaitChildren(observer, "/shared/locks", 0)
		c.awaitChildren(observer, "/shared/leases", 0)
	} else {
		c.awaitChildren(observer, "/shared", 0)
	}
}

var contests = map[string][]string{"lock": {"read", "write", "read", "try write", "try read"}, "semaphore": {"lease", "lease", "try lease"}}

func TestSharedHoldsKeepTheirLimitsThroughLostConnections(t *testing.T) {
	t.Parallel()
	for name, kinds := range contests {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c, steady := s.contest(), s.client()
			shaky, relay := s.relayed(endless)
			for i, kind := range kinds {
				c.churn(steady, kind, uint64(2*i))
				c.churn(shaky, kind, uint64(2*i+1))
			}
			for range 10 {
				c.awaitMore(15)
				relay.Reset()
			}
			c.stop()
			c.judge(steady)
		})
	}
}

func TestReadersShareAndWritersWaitInOrderOfArrival(t *testing.T) {
	s := newSite(t)
	c := s.client()
	first, second := s.take(c, "read"), s.take(c, "try read")
	s.refused(c, "write")
	s.awaitChildren(c, "/shared", 2)
	quitting, quit := context.WithCancel(s.ctx)
	defer quit()
	var waiters []<-chan *zookeeper.Hold
	for i, kind := range []string{"write", "write", "read", "read"} {
		waiters = append(waiters, s.queue(map[bool]context.Context{true: quitting, false: s.ctx}[i == 1], c, kind))
		s.awaitChildren(c, "/shared", 3+i)
	}
	s.refused(c, "read")
	// Each of these is the node that the next in line watches, but not the last that blocks it.
	quit()
	s.must(second.Release(s.ctx))
	s.awaitChildren(c, "/shared", 4)
	s.must(errors.Join(c.Sync(s.ctx), c.Sync(s.ctx)))
	equal(t, "the waiters that hold", len(waiters[0])+len(waiters[2])+len(waiters[3]), 0)
	s.must(first.Release(s.ctx))
	s.must(s.held(waiters[0]).Release(s.ctx))
	s.must(errors.Join(s.held(waiters[2]).Check(), s.held(waiters[3]).Check()))
}

func TestAWriterWaitsForAReadNodeThatTookAWritersNumber(t *testing.T) {
	s := newSite(t)
	c := s.client()
	first := s.take(c, "write")
	next := s.queue(s.ctx, s.client(), "write")
	testenv.Wait(t, "the next writer's watch", func() bool { return s.watchers(first.Path()) == 2 })
	// This is how later Curators go from writing to reading.
	reading := strings.Replace(first.Path(), "__WRIT__", "__READ__", 1)
	s.create(c, reading, "")
	s.must(first.Release(s.ctx))
	testenv.Wait(t, "the next writer to wait for the reader", func() bool { return s.watchers(reading) == 1 })
	equal(t, "the writers that hold", len(next), 0)
	s.must(c.Delete(s.ctx, reading, zookeeper.AnyVersion))
	s.must(s.held(next).Check())
}

func TestASemaphoreWaiterStartsAgainWhenEitherNodeIsDeleted(t *testing.T) {
	s := newSite(t)
	c := s.client()
	first, second := s.take(c, "lease"), s.take(c, "try lease")
	s.refused(c, "lease")
	s.awaitChildren(c, "/shared/leases", 2)
	next := s.queue(s.ctx, c, "lease")
	nodes := func() map[string]string {
		leases := slices.DeleteFunc(s.awaitChildren(c, "/shared/leases", 3), func(name string) bool {
			return name == path.Base(first.Path()) || name == path.Base(second.Path())
		})
		return map[string]string{"leases": leases[0], "locks": s.awaitChildren(c, "/shared/locks", 1)[0]}
	}
	for _, parent := range []string{"leases", "locks"} {
		before := nodes()
		s.must(c.Delete(s.ctx, "/shared/"+parent+"/"+before[parent], zookeeper.AnyVersion))
		testenv.Wait(t, "two new nodes", func() bool {
			now := nodes()
			return now["leases"] != before["leases"] && now["locks"] != before["locks"]
		})
	}
	equal(t, "the waiters that hold", len(next), 0)
	s.must(c.Delete(s.ctx, second.Path(), zookeeper.AnyVersion))
	s.must(errors.Join(s.held(next).Check(), first.Check()))
	s.is(second.Check(), zookeeper.ErrHoldLost)
}

func TestALeaseWhoseReplyIsLostIsMadeOnce(t *testing.T) {
	s := newSite(t)
	c, relay := s.relayed(endless)
	observer := s.client()
	s.create(observer, "/shared/leases", "")
	relay.LoseReply("-lease-")
	next := s.queue(s.ctx, c, "lease")
	made := s.awaitChildren(observer, "/shared/leases", 1)
	relay.Reset()
	equal(t, "the lease", path.Base(s.held(next).Path()), made[0])
	s.awaitChildren(observer, "/shared/locks", 0)
}

func TestASemaphoreRefusesBadInput(t *testing.T) {
	s := newSite(t)
	c := s.client()
	_, err := c.Semaphore("/shared", 0).Acquire(s.ctx)
	equal(t, "that no leases are refused", strings.Contains(fmt.Sprint(err), "give it at least one"), true)
	for _, bad := range []string{"", "shared", "/shared/"} {
		_, err = c.Semaphore(bad, 1).TryAcquire(s.ctx)
		s.is(err, zookeeper.ErrBadPath)
	}
}

func TestNoTwoRecipesShareAPath(t *testing.T) {
	s := newSite(t)
	c := s.client()
	// These outlast their children, as containers do for a while.
	s.create(c, "/shared/leases", "")
	s.create(c, "/shared/locks", "")
	recipes := map[string]string{"latch": "latch", "mutex": "mutex", "read": "lock", "write": "lock", "lease": "semaphore"}
	for first := range recipes {
		hold := s.take(c, first)
		for second := range recipes {
			if recipes[first] != recipes[second] {
				_, err := acquirers(c)[second](s.ctx)
				equal(t, "that a "+second+" is refused beside a "+first, strings.Contains(fmt.Sprint(err), "use the recipe that the others do"), true)
			}
		}
		s.must(errors.Join(hold.Check(), hold.Release(s.ctx)))
		s.awaitChildren(c, "/shared", 2)
		s.awaitChildren(c, "/shared/leases", 0)
	}
}
