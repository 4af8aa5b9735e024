//go:build linux

package zookeeper_test

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/zookeeper"
)

// lead waits for the latch /leader in the background.
func (s site) lead(client *zookeeper.Client, id string) <-chan *zookeeper.Hold {
	held := make(chan *zookeeper.Hold, 1)
	go func() {
		hold, _ := client.LeaderLatch("/leader", id).Lead(s.ctx)
		held <- hold
	}()
	return held
}

func (s site) held(holds <-chan *zookeeper.Hold) *zookeeper.Hold {
	s.Helper()
	hold := testenv.Receive(s, "a hold", holds)
	if hold == nil {
		s.Fatal("the wait for a hold has failed")
	}
	return hold
}

// watchers counts the sessions that watch a node's data.
func (s site) watchers(node string) int {
	_, rest, _ := strings.Cut(s.server.Ask("wchp"), s.chroot+node+"\n")
	block, _, _ := strings.Cut("\n"+rest, "\n/")
	return strings.Count(block, "\t")
}

func TestAHandOffCostsTheNextHolderNoRequest(t *testing.T) {
	t.Parallel()
	for kind, length := range map[string]int{"latch": 1, "mutex": 3} {
		t.Run(kind, func(t *testing.T) {
			s := newSite(t)
			c := s.client()
			var ahead []string
			for range length {
				node, err := c.Create(s.ctx, map[string]string{"latch": "/shared/latch-", "mutex": "/shared/lock-"}[kind], nil,
					zookeeper.CreateOptions{Mode: zookeeper.EphemeralSequential, Parents: true})
				s.must(err)
				ahead = append(ahead, node)
			}
			waiter, relay := s.relayed(endless)
			next := s.queue(s.ctx, waiter, kind)
			for _, node := range ahead {
				testenv.Wait(t, "a watch on "+node, func() bool { return s.watchers(node) == 1 })
			}
			asked, _ := relay.HoldBack(s.chroot)
			for _, node := range slices.Backward(ahead) {
				s.must(errors.Join(c.Sync(s.ctx), c.Sync(s.ctx)))
				equal(t, "the waiters that hold too early", len(next), 0)
				s.must(c.Delete(s.ctx, node, zookeeper.AnyVersion))
			}
			s.must(s.held(next).Check())
			equal(t, "that it asked the server", asked(), false)
		})
	}
}

func TestAMutexExcludesAndItsTokensRise(t *testing.T) {
	s := newSite(t)
	var inside, token atomic.Int64
	var users errgroup.Group
	for _, c := range []*zookeeper.Client{s.client(), s.client()} {
		for range 3 {
			users.Go(func() error {
				for range 50 {
					hold, err := c.Mutex("/m").Lock(s.ctx)
					if err != nil {
						return err
					}
					equal(t, "the number inside", inside.Add(1), 1)
					equal(t, "that the token rose", token.Swap(hold.Token()) < hold.Token(), true)
					_, err = c.Mutex("/m").TryLock(s.ctx)
					s.is(err, zookeeper.ErrLocked)
					inside.Add(-1)
					if err := errors.Join(hold.Check(), hold.Release(s.ctx), hold.Release(s.ctx)); err != nil {
						return err
					}
					s.is(hold.Check(), zookeeper.ErrHoldLost)
				}
				return nil
			})
		}
	}
	s.must(users.Wait())
}

func TestEachParticipantWatchesOnlyTheOneAhead(t *testing.T) {
	s := newSite(t)
	observer := s.client()
	var holds []<-chan *zookeeper.Hold
	for i, id := range []string{"a", "b", "c", "d"} {
		holds = append(holds, s.lead(s.client(), id))
		s.awaitChildren(observer, "/leader", i+1)
	}
	ids, err := observer.LeaderLatch("/leader", "").Participants(s.ctx)
	equal(t, "the participants", fmt.Sprint(ids, err), "[a b c d] <nil>")
	testenv.Wait(t, "each node to be watched by its owner and the next", func() bool {
		var watchers []int
		for block := range strings.SplitSeq("\n"+s.server.Ask("wchp"), "\n/") {
			if strings.HasPrefix("/"+block, s.chroot) {
				watchers = append(watchers, strings.Count(block, "\t"))
			}
		}
		slices.Sort(watchers)
		return slices.Equal(watchers, []int{1, 2, 2, 2})
	})
	for _, held := range holds {
		s.must(s.held(held).Release(s.ctx))
	}
}

func TestAHolderNoticesThatItsNodeWasDeleted(t *testing.T) {
	s := newSite(t)
	c, operator := s.client(), s.client()
	nodes := make(chan string)
	var causes journal
	go func() {
		err := c.LeaderSelector("/leader", "a").Run(s.ctx, func(ctx context.Context, hold *zookeeper.Hold) error {
			select {
			case nodes <- hold.Path():
			case <-ctx.Done():
			}
			<-ctx.Done()
			causes.add(fmt.Sprint(hold.Check()))
			return ctx.Err()
		})
		causes.add(fmt.Sprint(errors.Is(err, zookeeper.ErrClosed)))
	}()
	for _, writeFirst := range []bool{false, true} {
		node := testenv.Receive(t, "a hold", nodes)
		if writeFirst {
			_, err := operator.Set(s.ctx, node, []byte("__REVOKE__"), zookeeper.AnyVersion)
			s.must(err)
		}
		s.must(operator.Delete(s.ctx, node, zookeeper.AnyVersion))
		causes.await(t, "the hold is lost: its node was deleted")
	}
	testenv.Receive(t, "a hold", nodes)
	s.must(c.Close())
	causes.await(t, "the hold is lost: the ZooKeeper client is closed", "true")
}

func TestAWaiterWhoseNodeIsDeletedJoinsAgain(t *testing.T) {
	s := newSite(t)
	c := s.client()
	first, second := s.held(s.lead(c, "a")), s.lead(s.client(), "b")
	names := slices.DeleteFunc(s.awaitChildren(c, "/leader", 2), func(name string) bool { return name == path.Base(first.Path()) })
	s.must(c.Delete(s.ctx, "/leader/"+names[0], zookeeper.AnyVersion))
	s.awaitChildren(c, "/leader", 2)
	s.must(first.Release(s.ctx))
	hold := s.held(second)
	s.must(hold.Check())
	equal(t, "that it leads on its old node", path.Base(hold.Path()) == names[0], false)
}

func TestAMutexHoldsWhicheverWaitersGiveUp(t *testing.T) {
	s := newSite(t)
	c := s.client()
	for _, order := range [][]int{{0, 1, 2}, {2, 1, 0}, {1, 0, 2}, {1, 2, 0}} {
		holder, err := c.Mutex("/m").Lock(s.ctx)
		s.must(err)
		var cancels []context.CancelFunc
		held := make(chan *zookeeper.Hold, 4)
		for i := range 4 {
			ctx, cancel := context.WithCancel(s.ctx)
			cancels = append(cancels, cancel)
			go func() {
				if hold, err := c.Mutex("/m").Lock(ctx); err == nil {
					s.is(holder.Check(), zookeeper.ErrHoldLost)
					held <- hold
				}
			}()
			s.awaitChildren(c, "/m", i+2)
		}
		for gone, i := range order {
			cancels[i]()
			s.awaitChildren(c, "/m", 4-gone)
		}
		s.must(errors.Join(c.Sync(s.ctx), c.Sync(s.ctx), holder.Release(s.ctx)))
		s.must(s.held(held).Release(s.ctx))
	}
}

func TestRecipesThatDoNotExcludeEachOtherAreNotMixed(t *testing.T) {
	s := newSite(t)
	c := s.client()
	hold := s.held(s.lead(c, "a"))
	_, err := c.Mutex("/leader").Lock(s.ctx)
	equal(t, "that the mutex is refused", strings.Contains(fmt.Sprint(err), "use the recipe that the others do"), true)
	s.must(hold.Check())
}

func TestAHoldOutlastsManySessionTimeoutsAndAReconnect(t *testing.T) {
	s := newSite(t)
	c, relay := s.relayed(brief)
	hold := s.held(s.lead(c, "a"))
	for range 3 {
		relay.Reset()
		select {
		case <-hold.Context().Done():
			t.Fatal(context.Cause(hold.Context()))
		case <-time.After(brief * 2 / 3):
		}
	}
	s.must(s.client().Delete(s.ctx, hold.Path(), zookeeper.AnyVersion))
	testenv.Receive(t, "the hold to end", hold.Context().Done())
}

func TestAHolderOnACutOffServerStepsDownFirst(t *testing.T) {
	t.Parallel()
	// The server goes on answering for 20 s, far beyond the session.
	ensemble := testenv.StartEnsemble(t, 3, 0, "tickTime=1000", "syncLimit=20")
	cut := ensemble.InMode(t, "follower")
	s := siteOn(t, cut)
	hold := s.held(s.lead(s.open(cut.Address, brief), "a"))
	other := s.open(strings.Join(ensemble.Addresses(cut), ","), brief)
	next := s.lead(other, "b")
	s.awaitChildren(other, "/leader", 2)
	s.must(hold.Check())
	ensemble.CutOff(cut)
	s.must(s.held(next).Check())
	s.is(context.Cause(hold.Context()), zookeeper.ErrHoldLost)
	s.is(hold.Check(), zookeeper.ErrHoldLost)
	equal(t, "the cut-off server's mode", cut.Mode(), "follower")
}

func TestNobodyLeadsOnANodeOfADeadSession(t *testing.T) {
	t.Parallel()
	s := siteOn(t, testenv.StartZooKeeper(t, "tickTime=200"))
	a, b := s.open(s.server.Address, brief), s.open(s.server.Address, brief)
	hold := s.held(s.lead(a, "a"))
	next := s.lead(b, "b")
	before := s.awaitChildren(a, "/leader", 2)
	s.server.Kill()
	s.awaitState(a, zookeeper.Lost)
	s.awaitState(b, zookeeper.Lost)
	s.is(hold.Check(), zookeeper.ErrHoldLost)
	s.server.Start(t)
	// The server has revived both sessions, so b's old node is first once a's has gone.
	s.must(hold.Release(s.ctx))
	successor := s.held(next)
	s.must(successor.Check())
	equal(t, "that it leads on an old node", slices.Contains(before, path.Base(successor.Path())), false)
	s.is(hold.Check(), zookeeper.ErrHoldLost)
}

func TestACancelledWaitLeavesNoNode(t *testing.T) {
	s := newSite(t)
	c, relay := s.relayed(endless)
	observer := s.client()
	s.create(observer, "/m", "")
	ctx, cancel := context.WithCancel(s.ctx)
	relay.LoseReply("-lock-")
	failed := make(chan error)
	go func() { _, err := c.Mutex("/m").Lock(ctx); failed <- err }()
	s.awaitChildren(observer, "/m", 1)
	cancel()
	s.is(testenv.Receive(t, "Lock to return", failed), context.Canceled)
	relay.Reset()
	s.awaitChildren(observer, "/m", 0)

	// And wherever else the cancellation falls.
	for i := range 200 {
		ctx, cancel := context.WithTimeout(s.ctx, time.Duration(i)*20*time.Microsecond)
		if hold, err := c.Mutex("/m").Lock(ctx); err == nil {
			_ = hold.Release(ctx)
		}
		cancel()
	}
	hold, err := observer.Mutex("/m").Lock(s.ctx)
	s.must(errors.Join(err, hold.Release(s.ctx)))
	s.awaitChildren(observer, "/m", 0)
}

func TestARegistrationComesBack(t *testing.T) {
	s := newSite(t)
	c, relay := s.relayed(brief)
	operator := s.client()
	const path = "/services/web/a"
	r, err := c.Register(s.ctx, path, []byte("one"))
	s.must(err)
	equal(t, "the data", s.data(operator, path), "one")
	await := func(data string) { testenv.Wait(t, data, func() bool { return s.data(operator, path) == data }) }
	s.must(operator.Delete(s.ctx, path, zookeeper.AnyVersion))
	await("one")
	_, err = c.Register(s.ctx, path, nil)
	s.is(err, zookeeper.ErrNodeExists)
	s.is(r.Set(s.ctx, make([]byte, 2<<20)), zookeeper.ErrTooLarge)
	s.must(operator.Delete(s.ctx, path, zookeeper.AnyVersion))
	await("one")
	s.must(r.Set(s.ctx, []byte("two")))
	equal(t, "the data", s.data(operator, path), "two")
	relay.BlackHole()
	await("no node")
	relay.Heal()
	await("two")

	waiting, cancel := context.WithTimeout(s.ctx, time.Second)
	defer cancel()
	_, err = operator.Register(waiting, path, nil)
	s.is(err, context.DeadlineExceeded)
	equal(t, "the data after a rival gave up", s.data(operator, path), "two")
	s.must(r.Close(s.ctx))
	equal(t, "the data after Close", s.data(operator, path), "no node")
	s.is(r.Set(s.ctx, nil), zookeeper.ErrClosed)
	s.create(operator, "/fixed", "")
	_, err = c.Register(s.ctx, "/fixed", nil)
	equal(t, "that a persistent node is refused", strings.Contains(fmt.Sprint(err), "persistent"), true)
}
