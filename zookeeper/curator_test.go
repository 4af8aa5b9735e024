//go:build linux

package zookeeper_test

import (
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/zookeeper"
)

// peer is a process, in Java or in Go, that shares the path /shared.
type peer struct {
	*testenv.Process
	orders io.Writer
}

func (s site) peer(java bool, args ...string) peer {
	program := []string{testenv.Build(s, "internal/testenv/contender")}
	if java {
		program = slices.Concat([]string{"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}, testenv.Curator(s, "internal/testenv/curator/CuratorPeer.java"))
	}
	cmd := exec.Command(program[0], slices.Concat(program[1:], []string{s.server.Address, s.chroot + "/shared"}, args)...)
	orders, err := cmd.StdinPipe()
	s.must(err)
	return peer{testenv.Start(s, cmd), orders}
}

func (p peer) order() { _, _ = fmt.Fprintln(p.orders) }

func (p peer) await(t *testing.T, text string) {
	t.Helper()
	testenv.Wait(t, text, func() bool { return strings.Contains(p.Stdout(), text) })
}

func TestGoAndCuratorExcludeEachOther(t *testing.T) {
	for _, recipe := range []string{"latch", "selector", "mutex"} {
		t.Run(recipe, func(t *testing.T) {
			s := newSite(t)
			c, acts, peers := s.client(), testenv.NewActs(t), make(map[string]peer)
			queue := []string{"go-1", "java-1", "go-2", "java-2"}
			for i, id := range queue {
				peers[id] = s.peer(strings.HasPrefix(id, "java"), recipe, id, acts.Path, testenv.JavaClockOffset(t))
				s.awaitChildren(c, "/shared", i+1)
			}
			if recipe != "mutex" {
				election := map[string]*zookeeper.Election{"latch": c.LeaderLatch("/shared", ""), "selector": c.LeaderSelector("/shared", "")}[recipe]
				ids, err := election.Participants(s.ctx)
				equal(t, "the participants", fmt.Sprint(ids, err), fmt.Sprint(queue, nil))
			}
			term := acts.AwaitNext(testenv.Term{})
			for round := range 11 {
				equal(t, "the holder", term.ID, queue[0])
				if round < 8 {
					peers[queue[0]].order()
					queue = append(queue[1:], queue[0])
				} else {
					peers[queue[0]].Kill()
					queue = queue[1:]
				}
				term = acts.AwaitNext(term)
				s.awaitChildren(c, "/shared", len(queue))
			}
			equal(t, "the last holder", term.ID, "java-2")
			if recipe == "latch" {
				peers["java-1"].await(t, "[java-1, go-2, java-2")
			}
		})
	}
}

func TestACounterRaisedFromBothSidesIsExact(t *testing.T) {
	s := newSite(t)
	c, java := s.client(), s.peer(true, "counter", "300")
	counter := c.Counter("/shared")
	testenv.Wait(t, "Java's first step", func() bool { value, _ := counter.Get(s.ctx); return value > 0 })
	var raisers errgroup.Group
	for range 3 {
		raisers.Go(func() (err error) {
			for i := 0; i < 100 && err == nil; i++ {
				_, err = counter.Add(s.ctx, 1000)
			}
			return err
		})
	}
	s.must(raisers.Wait())
	java.await(t, "raised")
	for expected, want := range []bool{false, true} {
		done, err := counter.CompareAndSet(s.ctx, int64(300_299+expected), -1<<40)
		equal(t, "the comparison", fmt.Sprint(done, err), fmt.Sprint(want, nil))
	}
	java.order()
	java.await(t, "value -1099511627776")
}

func TestABarrierHoldsAndReleasesBothSides(t *testing.T) {
	s := newSite(t)
	barrier := s.client().Barrier("/shared")
	s.must(errors.Join(barrier.Wait(s.ctx), barrier.Set(s.ctx), barrier.Set(s.ctx)))
	var passed journal
	wait := func(watchers int) {
		go func() { passed.add(fmt.Sprint(s.client().Barrier("/shared").Wait(s.ctx))) }()
		testenv.Wait(t, "the waiters", func() bool { return s.watchers("/shared") >= watchers })
		passed.add("waiting")
	}
	java := s.peer(true, "barrier")
	java.await(t, "passed at once: false")
	wait(2)
	s.must(barrier.Remove(s.ctx))
	passed.await(t, "waiting", "<nil>")
	java.await(t, "put it up again")
	wait(1)
	java.order()
	passed.await(t, "waiting", "<nil>")
}

func TestAFrozenProcessHoldsOnlyWithANewNode(t *testing.T) {
	s := newSite(t)
	c, acts := s.client(), testenv.NewActs(t)
	hold, err := c.LeaderLatch("/shared", "a").Lead(s.ctx)
	s.must(err)
	frozen := s.peer(false, "latch", "b", acts.Path)
	s.awaitChildren(c, "/shared", 2)
	// First as a waiter, and then as the holder.
	for _, release := range []func(){func() { s.must(hold.Release(s.ctx)) }, func() {}} {
		frozen.Signal(syscall.SIGSTOP)
		testenv.Wait(t, "the freeze", func() bool { return testenv.Stat(frozen.PID())[0] == "T" })
		release()
		next, err := c.LeaderLatch("/shared", "c").Lead(s.ctx)
		s.must(err)
		began := clock.Now()
		frozen.Signal(syscall.SIGCONT)
		testenv.Wait(t, "a new node", func() bool { names, _ := c.Children(s.ctx, "/shared"); return len(names) == 2 })
		equal(t, "that it acted on its old node", acts.Latest().Last > began, false)
		s.must(next.Release(s.ctx))
		equal(t, "that its token is new", acts.AwaitActAfter(began).Token > next.Token(), true)
	}
}
