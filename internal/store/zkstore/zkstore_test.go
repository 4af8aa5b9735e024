//go:build linux

package zkstore

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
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
		if strings.Contains(t.Name(), "restore") {
			server = testenv.StartZooKeeper(t)
		}
		admin := server.Admin(t)
		node := func(group, name string) string { return chroot + "/baton/" + group + "/" + name }
		return storetest.Backend{
			Backup:          func() func() { return backup(t, server) },
			Open:            func() store.Driver { return open(server.Address, chroot) },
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

// backup copies a server's files. Its restore adds commits, or the server would turn away
// the sessions that have seen a later zxid, and they would not come back as if nothing had happened.
func backup(t *testing.T, server *testenv.ZooKeeper) (restore func()) {
	copied := filepath.Join(t.TempDir(), "data")
	testenv.Must(t, os.CopyFS(copied, os.DirFS(server.DataFolder())))
	return func() {
		server.Kill()
		testenv.Must(t, errors.Join(os.RemoveAll(server.DataFolder()), os.Rename(copied, server.DataFolder())))
		server.Start(t)
		server.Await(t)
		admin := server.Admin(t)
		for range 10 {
			admin.Put("/other", "")
		}
	}
}

var record = format.Record{State: format.Held, Process: "p", Token: 1, Lease: 1000}

func openGroup(t *testing.T, address, chroot string) *group.Handle {
	client := group.New(open(address, chroot))
	t.Cleanup(func() { testenv.Must(t, client.Close()) })
	return client.Group("g", group.Options{Lease: 10 * time.Second})
}

func renew(t *testing.T, g *group.Handle) format.Snapshot {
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
	defer func(old int32) { maxVersion = old }(maxVersion)
	maxVersion = 2
	var versions []string
	for range 5 {
		versions = append(versions, renew(t, g).Revision.Version)
	}
	if !slices.Equal(versions, []string{"0", "1", "2", "0", "1"}) {
		t.Fatalf("the versions were %v", versions)
	}
}

func TestABareGroupNodeIsNoRemnantAndAStrangersNodeIsNoRegistration(t *testing.T) {
	server, chroot := testenv.SharedZooKeeper(t), testenv.Chroot()
	g, admin := openGroup(t, server.Address, chroot), server.Admin(t)
	admin.Put(chroot+"/baton/g", "")
	if snapshot, err := g.Read(testenv.Context(t), false); err != nil || snapshot.Remnant {
		t.Fatalf("read %+v, %v", snapshot, err)
	}
	admin.Put(chroot+"/baton/g/members/stranger", "")
	if candidates, err := g.Candidates(testenv.Context(t), false); err != nil || len(candidates) > 0 {
		t.Fatalf("the candidates are %v, %v", candidates, err)
	}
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

func TestARegistrationGivenUpDuringAnOutageGoesAfterItButALaterOneStays(t *testing.T) {
	server, chroot := testenv.SharedZooKeeper(t), testenv.Chroot()
	relay, observer := testenv.NewRelay(t, server.Address), openGroup(t, server.Address, chroot)
	client := group.New(open(relay.Address, chroot))
	defer client.Close()
	register := func(g *group.Handle, process string, joined int64) format.Registration {
		registration, err := group.Retry(testenv.Context(t), client, func() (format.Registered, error) {
			return g.Register(testenv.Context(t), format.Member{ID: process, Process: process, Lease: 30_000, Joined: time.UnixMilli(joined)})
		})
		testenv.Must(t, err)
		return registration.Registration
	}
	leaver := client.Group("g", group.Options{Lease: time.Minute})
	register(leaver, "leaves", 1)
	register(leaver, "returns", 1)
	relay.BlackHole()
	leaver.Close()
	returner := client.Group("g", group.Options{Lease: time.Minute})
	relay.Reset()
	relay.Heal()
	later := register(returner, "returns", 2)
	testenv.Wait(t, "the later registration alone", func() bool {
		candidates, err := observer.Candidates(testenv.Context(t), false)
		return err == nil && slices.Equal(candidates, []format.Registration{later})
	})
}
