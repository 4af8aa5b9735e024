package storetest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
)

func emptyGroup(s *suite) {
	c := s.client()
	snapshot, err := c.Read(s.ctx, true)
	s.must(err)
	s.equal("candidates", c.candidates(), []format.Registration{})
	s.must(c.Unregister(s.ctx, format.Registration{Process: "p"}))
	seen, err := c.Inspect(s.ctx)
	s.must(err)
	if snapshot.Record != nil || seen.Record != nil || len(seen.Members) > 0 || c.read().Remnant {
		s.Fatalf("found %+v and %+v", snapshot, seen)
	}
	groups, err := c.store.Groups(s.ctx)
	s.must(err)
	s.equal("groups", len(groups), 0)
}

func roundTrip(s *suite) {
	writer, reader := s.client(), s.client()
	first := held("p", 1<<53-2)
	for _, record := range []format.Record{first, first, first.Release(someTime, true, "done"), {State: format.Lost, Lease: 200}} {
		before := writer.read()
		revision, err := writer.Swap(s.ctx, format.Swap{From: before, To: record})
		s.must(err)
		s.equal("the revision of a swap", revision, writer.read().Revision)
		s.equal("record", *reader.read().Record, record)
		if revision == before.Revision {
			s.Fatal("a swap kept the revision")
		}
	}
}

func staleSwap(s *suite) {
	a, b := s.client(), s.client()
	for token := range int64(3) {
		stale := b.read()
		a.write(held("a", token+1))
		s.fails("swap", b.trySwap(stale, held("b", 9)), store.ErrConflict)
		s.equal("record", *b.read().Record, held("a", token+1))
	}
}

func racingSwaps(s *suite) {
	const writers, wins = 6, 30
	var running sync.WaitGroup
	for range writers {
		c := s.client()
		running.Go(func() { c.countUp(wins) })
	}
	running.Wait()
	s.equal("the count of wins", s.client().read().Record.Token, int64(writers*wins))
}

// countUp raises the token by one, the given number of times.
func (c *client) countUp(wins int) {
	for won := 0; won < wins; {
		snapshot, err := c.Read(c.s.ctx, false)
		next := held("p", 1)
		if snapshot.Record != nil {
			next.Token = snapshot.Record.Token + 1
		}
		if err == nil {
			err = c.trySwap(snapshot, next)
		}
		if err == nil {
			won++
		} else if !errors.Is(err, store.ErrConflict) {
			c.s.Error(err)
			return
		}
	}
}

func recreatedRecord(s *suite) {
	stalled, other := s.client(), s.client()
	history := func() {
		other.write(held("p", 1))
		other.write(held("p", 1).Release(someTime, true, ""))
	}
	history()
	stale := stalled.read()
	s.DeleteRecord(groupName)
	s.fails("a swap on a deleted record", stalled.trySwap(stale, held("q", 2)), store.ErrConflict)
	history()
	s.fails("a swap on a record made anew", stalled.trySwap(stale, held("q", 2)), store.ErrConflict)
	stalled.write(held("q", 2))
}

func remnant(s *suite) {
	c := s.client()
	c.write(held("p", 1))
	c.register("p")
	s.DeleteRecord(groupName)
	if snapshot := s.client().read(); snapshot.Record != nil || !snapshot.Remnant {
		s.Fatalf("read %+v", snapshot)
	}
}

func unreadableRecord(s *suite) {
	if s.OverwriteRecord == nil {
		s.Skip("this store keeps no bytes")
	}
	c := s.client()
	absent := c.read()
	c.write(held("p", 1))
	before := c.read()
	for _, data := range []string{
		"", "garbage", "null", "{}", `{"version":2,"token":"of another type"}`, `{"version":1}`,
		`{"version":1,"epoch":"../x","state":"released","lease_ms":1000}`,
		`{"version":1,"epoch":"e","state":"held","lease_ms":0}`,
		`{"version":1,"epoch":"e","state":"released","lease_ms":1000,"token":9007199254740993}`,
	} {
		s.OverwriteRecord(groupName, data)
		_, err := c.Read(s.ctx, false)
		s.fails("read "+data, err, format.ErrUnreadable)
		_, err = c.Inspect(s.ctx)
		s.fails("inspect "+data, err, format.ErrUnreadable)
		s.fails("swap", c.trySwap(before, held("p", 1)), store.ErrConflict)
		s.fails("create", c.trySwap(absent, held("p", 1)), store.ErrConflict)
		s.equal("the stored bytes", s.ReadRecord(groupName), data)
	}
}

func recordNotification(s *suite) {
	writer, follower := s.client(), s.client()
	writer.write(held("p", 1))
	for _, change := range []func(){
		func() { writer.write(held("p", 1)) },
		func() { writer.write(held("p", 1).Release(someTime, true, "")) },
		func() { s.DeleteRecord(groupName) },
	} {
		_, err := follower.Read(s.ctx, true)
		s.must(err)
		follower.notified(format.RecordChanged, change)
	}
}

func arrivalOrder(s *suite) {
	var want []format.Registration
	for _, process := range []string{"z", "a", "m"} {
		registration := s.client().register(process)
		s.equal("registration", registration, member(process).Registration(registration.Key))
		want = append(want, registration)
	}
	s.equal("candidates", s.client().candidates(), want)
}

func oneRegistrationPerProcess(s *suite) {
	c := s.client()
	old, other := c.register("p"), c.register("q")
	renewed := c.register("p")
	if renewed.Key == old.Key {
		s.Fatal("a new registration has the old key")
	}
	s.equal("candidates", c.candidates(), []format.Registration{other, renewed})
}

func unregister(s *suite) {
	owner, other := s.client(), s.client()
	old := owner.register("p")
	p, q := owner.register("p"), owner.register("q")
	s.must(other.Unregister(s.ctx, old))
	s.equal("after removing a registration that is gone", other.candidates(), []format.Registration{p, q})
	s.must(other.Unregister(s.ctx, p))
	s.equal("after removing a registration", other.candidates(), []format.Registration{q})
	s.must(other.Unregister(s.ctx, format.Registration{Process: "q"}))
	s.equal("after removing a process", other.candidates(), []format.Registration{})
}

// handleEnd is a member that leaves while the store is out of reach, and whose client lives on.
func handleEnd(s *suite) {
	c := s.client()
	c.write(held("p", 1))
	stays, leaver := c.register("p"), c.store.Group(groupName, group.Options{Lease: 30 * time.Second})
	_, err := leaver.Register(s.ctx, member("q"))
	s.must(err)
	leaver.Close()
	for len(c.candidates()) > 1 {
		time.Sleep(time.Millisecond)
	}
	s.equal("candidates", c.candidates(), []format.Registration{stays})
}

func sessionEnd(s *suite) {
	leaver, stayer := s.client(), s.client()
	leaver.write(held("p", 1))
	leaver.register("p")
	registration := stayer.register("q")
	s.must(leaver.store.Close())
	s.equal("candidates", stayer.candidates(), []format.Registration{registration})
	s.equal("the record", *stayer.read().Record, held("p", 1))
}

func listNotification(s *suite) {
	follower, other := s.client(), s.client()
	follower.register("p")
	for _, change := range []func(){
		func() { other.register("q") },
		func() { s.must(other.Unregister(s.ctx, format.Registration{Process: "q"})) },
	} {
		_, err := follower.Candidates(s.ctx, true)
		s.must(err)
		follower.notified(format.MembersChanged, change)
	}
}

func removalNotification(s *suite) {
	follower, other := s.client(), s.client()
	targets := format.Targets{Registrations: []format.Registration{other.register("p"), other.register("q")}}
	s.equal("present", follower.present(targets), true)
	// Another call, such as one that was given up on, must not undo the watch.
	follower.present(format.Targets{Registrations: targets.Registrations[:1]})
	follower.notified(format.MembersChanged, func() { s.must(other.Unregister(s.ctx, targets.Registrations[1])) })
	s.equal("present", follower.present(targets), false)
}

func marker(s *suite) {
	a, b, marked := s.client(), s.client(), format.Targets{Marker: true}
	a.write(held("a", 1))
	s.equal("after a takeover", a.present(marked), true)
	b.write(held("b", 2))
	s.must(a.store.Close())
	s.equal("after the last holder's session ended", b.present(marked), true)
	if s.DeleteMarker == nil {
		return
	}
	b.notified(format.MembersChanged, func() { s.DeleteMarker(groupName) })
	b.write(held("b", 2))
	s.equal("after a renewal without it", b.present(marked), false)
	b.write(held("b", 2).Release(someTime, true, ""))
	b.write(held("b", 3))
	b.write(held("b", 3).Release(someTime, true, ""))
	s.equal("after a release", b.present(marked), false)
}

func inspection(s *suite) {
	c, observer := s.client(), s.client()
	// A driver may open a longer session at the first read with a lease.
	observer.read()
	c.register("q")
	c.register("p")
	began := time.Now()
	c.write(held("p", 1))
	const wait = 50 * time.Millisecond
	time.Sleep(wait)
	seen, err := observer.Inspect(s.ctx)
	s.must(err)
	s.equal("members", seen.Members, []format.Member{member("q"), member("p")})
	s.equal("record", *seen.Record, held("p", 1))
	s.equal("revision", seen.Revision, observer.read().Revision)
	if slack := 2 * time.Millisecond; seen.Age < wait-slack || seen.Age > time.Since(began)+slack {
		s.Fatalf("the age is %v after %v", seen.Age, time.Since(began))
	}
}

func separateGroups(s *suite) {
	names := []string{"b.2", "a_1", "a"}
	for _, name := range names {
		c := s.clientOf(name)
		s.equal("candidates of "+name, c.candidates(), []format.Registration{})
		s.equal("record of "+name, c.read().Record, (*format.Record)(nil))
		c.write(held("p", 1))
		c.register("p")
	}
	groups, err := s.client().store.Groups(s.ctx)
	s.must(err)
	s.equal("groups", groups, slices.Sorted(slices.Values(names)))
}

func closedAndCancelled(s *suite) {
	c := s.client()
	snapshot := c.read()
	ctx, cancel := context.WithCancel(s.ctx)
	cancel()
	_, err := c.Swap(ctx, format.Swap{From: snapshot, To: held("p", 1)})
	s.fails("a cancelled swap", err, context.Canceled)
	c.changes.Store(0)
	c.notified(format.Reconnected, func() { s.must(c.store.Close()) })
	s.fails("a swap after Close", c.trySwap(snapshot, held("p", 1)), store.ErrClosed)
	_, err = c.Register(s.ctx, member("p"))
	s.fails("registering after Close", err, store.ErrClosed)
	s.equal("record", s.client().read().Record, (*format.Record)(nil))
}

func examination(s *suite) {
	c := s.client()
	diagnosis := c.store.Examine(s.ctx, time.Second)
	if diagnosis.Failure != nil || len(diagnosis.Writes) == 0 {
		s.Fatalf("the diagnosis is %+v", diagnosis)
	}
	emptyGroup(s)
}

func policyChange(s *suite) {
	holder, operator := s.client(), s.client()
	holder.write(held("p", 1))
	targets := format.Targets{Registrations: []format.Registration{holder.register("p")}, Marker: true}
	for _, policy := range []format.Policy{{Cordoned: []string{"x"}}, {}} {
		stale := holder.read()
		s.equal("present", holder.present(targets), true)
		holder.notified(format.PolicyChanged, func() { operator.write(stale.Record.WithPolicy(policy, 0)) })
		s.fails("a swap under the old policy", holder.trySwap(stale, held("q", 2)), store.ErrConflict)
		s.equal("policy", holder.read().Record.Policy, policy)
	}
}

func history(s *suite) {
	c := s.client()
	var want []format.HistoryEntry
	for number := int64(1); number <= format.HistoryLength+5; number++ {
		record := held("p", number)
		record.Number = number
		c.write(record)
		if number%2 == 0 {
			record = record.Release(someTime, true, "done")
			c.write(record)
		}
		want = append(want, record.HistoryEntry())
	}
	stale := c.read()
	c.write(stale.Record.Renew(someTime))
	s.fails("a late takeover", c.trySwap(stale, held("q", 999)), store.ErrConflict)
	got, err := s.client().History(s.ctx)
	s.must(err)
	slices.SortFunc(got, func(a, b format.HistoryEntry) int { return int(a.Token - b.Token) })
	s.equal("history", got, want[4:len(want)-1])
}

func description(s *suite) {
	c, sick := s.client(), member("r")
	sick.Unhealthy = true
	registered, err := c.Register(s.ctx, sick)
	s.must(err)
	s.equal("candidates", c.candidates(), []format.Registration{sick.Registration(registered.Registration.Key)})
	gone := c.register("p")
	c.register("p")
	members, err := s.client().Describe(s.ctx, []format.Registration{gone, registered.Registration})
	s.must(err)
	s.equal("members", members, map[string]format.Member{registered.Registration.Key: sick})
}

// restore puts back the very revision that was read, so only the connection can tell.
func restore(s *suite) {
	if s.Backup == nil {
		s.Fatal("the backend has no Backup")
	}
	c := s.client()
	c.write(held("p", 1))
	before, restore := c.read(), s.Backup()
	c.write(held("q", 2))
	restore()
	after, err := group.Retry(s.ctx, c.store, func() (format.Snapshot, error) { return c.Read(s.ctx, false) })
	s.must(err)
	s.equal("the restored record", *after.Record, held("p", 1))
	if after.Revision.Connection == before.Revision.Connection {
		s.Fatal("the connection has outlived a restore")
	}
	s.fails("a swap from before the restore", c.trySwap(before, held("r", 3)), store.ErrConflict)
	c.write(held("r", 3))
}
