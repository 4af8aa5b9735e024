//go:build linux && cluster

package etcd

import (
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/testenv"
)

func assertNewConnection(t *testing.T, h handle, before format.Snapshot) {
	t.Helper()
	if after := h.read(); after.Record.Token != before.Record.Token || after.Revision.Connection == before.Revision.Connection {
		t.Fatalf("%+v was followed by %+v", before, after)
	}
	if err := h.swap(before, 9); !errors.Is(err, store.ErrConflict) {
		t.Fatalf("a swap from the old connection ended with %v", err)
	}
	h.write(9)
}

// The standby has seen nothing that the restore takes back, and makes no call until the server is
// up again. Were its swap to land, it would overlap the holder of the token 2.
func TestEtcdRestoreBreaksTheConnection(t *testing.T) {
	t.Parallel()
	for name, restore := range map[string]struct {
		flags           []string
		passes, compact bool
	}{
		"same ID and revision":       {},
		"new ID":                     {flags: []string{"--initial-cluster-token=other"}},
		"same ID, past the revision": {passes: true},
		// To a client, this is what --bump-revision with --mark-compacted leaves. etcd 3.4.23 has neither.
		"same ID, past the revision and compacted": {passes: true, compact: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.StartEtcd(t, quick...)
			place := server.Place()
			holder := join(t, open(t, place.URL()))
			holder.write(1)
			standbys := []handle{join(t, open(t, place.URL())), join(t, open(t, place.Via(newProxy(t, server.Address).address)))}
			before := []format.Snapshot{standbys[0].read(), standbys[1].read()}
			snapshot := server.Snapshot()
			holder.write(2)
			server.Restore(snapshot, restore.flags...)
			server.Start()
			if other := admin(t, server); restore.passes {
				if revision := put(t, other, 50, "other", ""); restore.compact {
					_, err := other.Compact(t.Context(), revision)
					testenv.Must(t, err)
				}
			}
			for i, standby := range standbys {
				if standby.swap(before[i], 3) == nil {
					t.Fatalf("the swap of standby %d has landed on the restored server", i)
				}
			}
			standbys[0].read()
			assertNewConnection(t, standbys[1], before[1])
		})
	}
}

func TestEtcdBehindAProxyThatMovesToACopy(t *testing.T) {
	t.Parallel()
	for name, sameID := range map[string]bool{"of another ID and a later revision": false, "of the same ID and an earlier revision": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			old := testenv.StartEtcd(t, quick...)
			place, front := old.Place(), newProxy(t, old.Address)
			h := join(t, open(t, place.Via(front.address)))
			h.write(1)
			snapshot := old.Snapshot()
			put(t, admin(t, old), 20, "other", "")
			before, next := h.read(), old.Twin()
			if sameID {
				next.Restore(snapshot)
				next.Start()
			} else {
				next.Restore(snapshot, "--initial-cluster-token=other")
				next.Start()
				put(t, admin(t, next), 50, "other", "")
			}
			front.target.Store(next.Address)
			assertNewConnection(t, h, before)
		})
	}
}

func TestEtcdsOwnProxyIsRefused(t *testing.T) {
	t.Parallel()
	place, address := testenv.NewPlace(t, "etcd"), testenv.FreeAddress(t)
	testenv.Start(t, exec.Command("etcd", "grpc-proxy", "start", "--endpoints", place.Address, "--listen-addr", address, "--advertise-client-url", address, "--data-dir", t.TempDir()))
	assertRefused(t, open(t, place.Via(address)), "gRPC proxy")
}

func TestEtcdURLOfTwoClustersIsRefused(t *testing.T) {
	t.Parallel()
	assertRefused(t, open(t, "etcd://"+testenv.SharedEtcd(t).Address+","+testenv.StartEtcd(t, quick...).Address), "different etcd clusters")
}

func TestEtcdNeverGetsASwapAgain(t *testing.T) {
	t.Parallel()
	place := testenv.NewPlace(t, "etcd")
	relay := testenv.NewRelay(t, place.Address)
	h := join(t, open(t, place.Via(relay.Address)))
	h.write(1)
	before := h.read()
	// The break comes while the swap is under way, and then while the connection is idle, which is when gRPC would redial.
	held, _ := relay.HoldBack(`"token":2`)
	ended := make(chan error)
	go func() { ended <- h.swap(before, 2) }()
	testenv.Wait(t, "the swap", held)
	relay.Reset()
	if err := testenv.Receive(t, "the swap's end", ended); err == nil || errors.Is(err, store.ErrConflict) {
		t.Fatalf("a swap of unknown outcome ended with %v", err)
	}
	before = h.read()
	relay.Reset()
	if h.swap(before, 2) == nil || before.Record.Token != 1 {
		t.Fatal("a swap has gone over a new connection")
	}
	assertNewConnection(t, h, before)
}

func TestEtcdServerThatIsCutOffIsLeftAndPassedOver(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartEtcdCluster(t)
	leader, followers := cluster.Leader()
	url := "etcd://" + leader.Address + "," + followers[0].Address + "," + followers[1].Address
	stranded, early := open(t, "etcd://"+leader.Address), join(t, open(t, url))
	early.write(1)
	before := join(t, stranded).read()
	cluster.CutOff(leader)
	if join(t, stranded).swap(before, 9) == nil {
		t.Fatal("a server without a quorum has confirmed a swap")
	}
	testenv.Wait(t, "a new leader", func() bool { return !leader.IsLeader() && (followers[0].IsLeader() || followers[1].IsLeader()) })
	join(t, open(t, url)).write(2)
	if token := early.read().Record.Token; token != 2 {
		t.Fatalf("read the token %d", token)
	}
	d := open(t, url).Examine(t.Context(), time.Second)
	if d.Failure != nil || d.Servers[0].Role != "unreachable" || d.Quorum.SeenUp != 2 {
		t.Fatalf("the diagnosis is %+v", d)
	}
	assertMentions(t, []string{stranded.Examine(t.Context(), time.Second).Failure.Error()}, "it has no leader")
	cluster.Heal(leader)
	if token := join(t, stranded).read().Record.Token; token != 2 {
		t.Fatalf("read the token %d after the healing", token)
	}
}

func TestEtcdCompactionUnderAWatchCostsOnlyTime(t *testing.T) {
	t.Parallel()
	server := testenv.StartEtcd(t, quick...)
	place, relay, other := server.Place(), testenv.NewRelay(t, server.Address), admin(t, server)
	writer, driver := join(t, open(t, place.URL())), open(t, place.Via(relay.Address)).Driver()
	writer.write(1)
	var changes atomic.Uint32
	defer driver.Watch("g", func(n store.Notification) { changes.Or(uint32(n.Change)) })()
	load := func() store.Record {
		found, err := driver.Load(t.Context(), "g", store.Query{Watch: true})
		testenv.Must(t, err)
		return found
	}
	// Only the start or the end of a watch tells of the members here.
	await := func(what string, want format.Change) {
		testenv.Wait(t, what, func() bool { return format.Change(changes.Swap(0))&want != 0 })
	}
	before := load()
	await("the watch", format.MembersChanged)

	// The watch falls behind once these have filled etcd's buffers.
	relay.BlackHole()
	put(t, other, 1500, place.Name+"/marks/notice", strings.Repeat(" ", 1000))
	writer.write(2)
	_, err := other.Compact(t.Context(), put(t, other, 2, "other", ""))
	testenv.Must(t, err)
	relay.Heal()
	await("the end of the watch", format.MembersChanged)
	if after := load(); after.Revision.Connection != before.Revision.Connection || after.Revision.Version == before.Revision.Version {
		t.Fatalf("%v was followed by %v", before.Revision, after.Revision)
	}
	testenv.Wait(t, "a new watch to tell of a swap", func() bool {
		changes.Store(0)
		writer.write(3)
		time.Sleep(20 * time.Millisecond)
		return format.Change(changes.Load()) == format.RecordChanged
	})
}

func TestEtcdThatIsFullSaysSoAndCanStillBeRead(t *testing.T) {
	t.Parallel()
	server := testenv.StartEtcd(t, append([]string{"--quota-backend-bytes=1000000"}, quick...)...)
	url, other := server.Place().URL(), admin(t, server)
	h := join(t, open(t, url))
	h.write(1)
	before := h.read()
	_, err := h.Register(t.Context(), format.Member{ID: "a", Process: "p", Lease: 1000})
	testenv.Must(t, err)
	testenv.Wait(t, "etcd to fill", func() bool {
		_, err := other.Put(t.Context(), "other", strings.Repeat("x", 50_000))
		return err != nil
	})
	if err := h.swap(before, 2); !errors.Is(err, store.ErrRefused) || !strings.Contains(err.Error(), "alarm disarm") {
		t.Errorf("a swap ended with %v", err)
	}
	assertRefused(t, open(t, url), "etcd is full")
	if found, err := open(t, url).Group("g", group.Options{}).Read(t.Context(), false); err != nil || found.Revision.Version != before.Revision.Version {
		t.Errorf("an observer found %v: %v", found.Revision, err)
	}

	observer := open(t, url).Group("g", group.Options{})
	testenv.Wait(t, "the member's heartbeats to lapse", func() bool {
		ids, err := observer.MemberIDs(t.Context())
		if err == nil && len(ids) == 0 {
			t.Fatal("a member that runs is reported as gone")
		}
		return err != nil && strings.Contains(err.Error(), "etcd is full")
	})

	// This is the error's advice.
	latest, err := other.Get(t.Context(), "other")
	testenv.Must(t, err)
	server.Ctl("compact", "--physical", strconv.FormatInt(latest.Header.Revision, 10))
	server.Ctl("defrag")
	server.Ctl("alarm", "disarm")
	h.write(2)
}
