//go:build linux

package zkstore

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	groups "github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storetest"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/zk"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func open(address, chroot string) *Store {
	return Open(zk.Config{Target: zk.Target{Servers: []string{address}, Chroot: chroot}, Logger: slog.New(slog.DiscardHandler)})
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Backend {
		server, chroot := testenv.SharedZooKeeper(t), testenv.Chroot()
		admin := server.Admin(t)
		node := func(group, name string) string { return chroot + "/baton/" + group + "/" + name }
		return storetest.Backend{
			Connect:         func() store.Store { return open(server.Address, chroot) },
			DeleteRecord:    func(group string) { admin.DeleteTree(node(group, "lease")) },
			DeleteMarker:    func(group string) { admin.DeleteTree(node(group, "active")) },
			OverwriteRecord: func(group, data string) { admin.Put(node(group, "lease"), data) },
			ReadRecord: func(group string) string {
				data, _, err := admin.Get(node(group, "lease"))
				testenv.Must(t, err)
				return string(data)
			},
		}
	})
}

var record = format.Record{State: format.Held, Process: "p", Token: 1, Lease: 1000}

func openGroup(t *testing.T, address, chroot string) store.Group {
	s := open(address, chroot)
	t.Cleanup(func() { testenv.Must(t, s.Close()) })
	return s.Group("g", store.GroupOptions{Lease: 10 * time.Second})
}

func renew(t *testing.T, g store.Group) format.Snapshot {
	t.Helper()
	before, err := g.Read(testenv.Context(t), false)
	testenv.Must(t, err)
	revision, err := g.Swap(testenv.Context(t), format.Swap{From: before, To: record})
	testenv.Must(t, err)
	after, err := g.Read(testenv.Context(t), false)
	testenv.Must(t, err)
	if after.Revision != revision {
		t.Fatalf("the swap returned %+v, and a read %+v", revision, after.Revision)
	}
	return after
}

func TestASwapIsRefusedOnALaterConnection(t *testing.T) {
	relay := testenv.NewRelay(t, testenv.SharedZooKeeper(t).Address)
	g := openGroup(t, relay.Address, testenv.Chroot())
	before := renew(t, g)
	relay.Reset()
	testenv.Wait(t, "a new connection of the same session", func() bool {
		after, err := g.Read(testenv.Context(t), false)
		return err == nil && after.Revision.Connection > before.Revision.Connection && after.Session == before.Session
	})
	if _, err := g.Swap(testenv.Context(t), format.Swap{From: before, To: record}); !errors.Is(err, store.ErrConflict) {
		t.Fatalf("the swap returned %v", err)
	}
}

func TestADeletedEpochNodeIsPutBack(t *testing.T) {
	server, chroot := testenv.SharedZooKeeper(t), testenv.Chroot()
	g := openGroup(t, server.Address, chroot)
	epoch := renew(t, g).Revision.Epoch
	for _, node := range []string{"/epoch/" + epoch, "/epoch"} {
		server.Admin(t).DeleteTree(chroot + "/baton/g" + node)
		if got := renew(t, g).Revision.Epoch; got != epoch {
			t.Fatalf("the epoch became %s", got)
		}
	}
}

func TestTheVersionStartsAgainBeforeItOverflows(t *testing.T) {
	g := openGroup(t, testenv.SharedZooKeeper(t).Address, testenv.Chroot())
	defer func(old int64) { maxVersion = old }(maxVersion)
	maxVersion = 2
	var versions []int64
	for range 5 {
		versions = append(versions, versionOf(renew(t, g).Revision))
	}
	if !slices.Equal(versions, []int64{0, 1, 2, 0, 1}) {
		t.Fatalf("the versions were %v", versions)
	}
}

func TestABareGroupNodeIsNoTraceAndStrangersAreNoSeats(t *testing.T) {
	server, chroot := testenv.SharedZooKeeper(t), testenv.Chroot()
	g, admin := openGroup(t, server.Address, chroot), server.Admin(t)
	admin.Put(chroot+"/baton/g", "")
	if snapshot, err := g.Read(testenv.Context(t), false); err != nil || snapshot.Remnant {
		t.Fatalf("read %+v, %v", snapshot, err)
	}
	admin.Put(chroot+"/baton/g/members/stranger", "")
	if seats, err := g.Candidates(testenv.Context(t), false); err != nil || len(seats) > 0 {
		t.Fatalf("the line is %v, %v", seats, err)
	}
}

func TestATermOutlastsANameThatFailsAndOneThatMoves(t *testing.T) {
	const lease = 3 * time.Second
	server, port := testenv.SharedZooKeeper(t), testenv.Port(testenv.FreeAddress(t))
	old := testenv.NewRelayAt(t, "127.0.0.2:"+port, server.Address)
	testenv.NewRelayAt(t, "127.0.0.3:"+port, server.Address)
	var moved atomic.Bool
	log := slog.New(slog.DiscardHandler)
	s := Open(zk.Config{
		Target: zk.Target{Servers: []string{"unknown:" + port, "service:" + port}, Chroot: testenv.Chroot()}, Logger: log,
		Lookup: func(ctx context.Context, host string) ([]string, error) {
			if host == "unknown" {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return []string{map[bool]string{false: "127.0.0.2", true: "127.0.0.3"}[moved.Load()]}, nil
		},
	})
	defer s.Close()
	m, err := member.New(groups.New(s), member.Config{Group: "g", Lease: lease, Logger: log})
	testenv.Must(t, err)
	testenv.Must(t, m.Run(testenv.Context(t), func(ctx context.Context, _ *member.Term) member.Outcome {
		moved.Store(true)
		old.BlackHole()
		select {
		case <-ctx.Done():
			t.Error(context.Cause(ctx))
		case <-time.After(3 * lease / 2):
		}
		return member.Outcome{Leave: true}
	}))
}

// A refused transaction uses up a zxid too, so on a server of its own they count commits.
func TestATakeoverWithItsHistoryEntryIsOneCommit(t *testing.T) {
	server := testenv.StartZooKeeper(t)
	admin, g := server.Admin(t), openGroup(t, server.Address, "")
	swap := func(state format.State, number int64) (zxid int64) {
		before, err := g.Read(testenv.Context(t), false)
		testenv.Must(t, err)
		next := record
		next.State, next.Token, next.Number = state, number, number
		_, err = g.Swap(testenv.Context(t), format.Swap{From: before, To: next})
		testenv.Must(t, err)
		_, stat, err := admin.Get("/baton/g/lease")
		testenv.Must(t, err)
		return stat.Mzxid
	}
	released := swap(format.Released, 0)
	for number := int64(1); number <= format.HistoryLength+3; number++ {
		if commits := swap(format.Held, number) - released; commits != 1 {
			t.Fatalf("takeover %d took %d commits", number, commits)
		}
		released = swap(format.Released, number)
	}
	admin.DeleteTree("/baton/g/history")
	swap(format.Held, format.HistoryLength+4)
	if entries, _, err := admin.Children("/baton/g/history"); len(entries) != 1 {
		t.Errorf("after its deletion the history holds %v: %v", entries, err)
	}
}

func TestASeatGivenUpDuringAnOutageGoesAfterItButALaterOneStays(t *testing.T) {
	server, chroot := testenv.SharedZooKeeper(t), testenv.Chroot()
	relay, observer := testenv.NewRelay(t, server.Address), openGroup(t, server.Address, chroot)
	s := open(relay.Address, chroot)
	defer s.Close()
	register := func(g store.Group, process string, joined int64) format.Registration {
		registration, err := g.Register(testenv.Context(t), format.Member{ID: process, Process: process, Lease: 1000, Joined: time.UnixMilli(joined)})
		testenv.Must(t, err)
		return registration.Registration
	}
	leaver := s.Group("g", store.GroupOptions{Lease: time.Minute})
	register(leaver, "leaves", 1)
	register(leaver, "returns", 1)
	relay.BlackHole()
	leaver.Close()
	later := register(observer, "returns", 2)
	relay.Reset()
	relay.Heal()
	testenv.Wait(t, "the later seat alone", func() bool {
		seats, err := observer.Candidates(testenv.Context(t), false)
		return err == nil && slices.Equal(seats, []format.Registration{later})
	})
}
