//go:build linux && cluster

package etcd

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storetest"
	"github.com/baton-ha/baton/internal/testenv"
)

func TestEtcdConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Backend {
		server := testenv.SharedEtcd(t)
		// A restore must not disturb the tests that share a server.
		if strings.Contains(t.Name(), "restore") {
			server = testenv.StartEtcd(t, quick...)
		}
		place := server.Place()
		records := place.Name + "/records/"
		return storetest.Backend{
			Open:            func() store.Driver { return open(t, place.URL()).Driver() },
			DeleteRecord:    func(group string) { server.Ctl("del", records+group) },
			OverwriteRecord: func(group, data string) { server.Ctl("put", records+group, data) },
			ReadRecord:      func(group string) string { return server.Ctl("get", "--print-value-only", records+group) },
			Backup: func() func() {
				snapshot := server.Snapshot()
				return func() {
					server.Restore(snapshot)
					server.Start()
				}
			},
		}
	})
}

func TestEtcdTakesMoreSwapsAtOnceThanItsLimitOfOperations(t *testing.T) {
	t.Parallel()
	server, ctx := testenv.SharedEtcd(t), testenv.Context(t)
	place, other := server.Place(), admin(t, server)
	driver := open(t, place.URL()).Driver()
	found, err := driver.Load(ctx, "g", store.Query{Lease: time.Minute})
	testenv.Must(t, err)
	var swaps []store.Swap
	for i := range 256 {
		name := fmt.Sprint("g", i)
		swaps = append(swaps, store.Swap{Group: name, From: found.Revision, Epoch: "e", Data: store.Bytes(`{"a":1}`), History: format.Value{Key: "01", Data: []byte("1")}})
		if i%7 == 3 {
			put(t, other, 1, place.Name+"/records/"+name, "a rival's")
		}
	}
	revisions := make(map[int64]bool)
	for i, result := range driver.Swap(ctx, swaps) {
		stored, err := other.Get(ctx, place.Name+"/records/"+swaps[i].Group)
		testenv.Must(t, err)
		if lost := i%7 == 3; errors.Is(result.Err, store.ErrConflict) != lost || (string(stored.Kvs[0].Value) != result.Version) != lost {
			t.Fatalf("swap %d has the result %+v, and left %s", i, result, stored.Kvs[0].Value)
		} else if !lost {
			revisions[stored.Kvs[0].ModRevision] = true
		}
	}
	if len(revisions) != 1 {
		t.Errorf("the swaps took %d commits", len(revisions))
	}
}

func TestEtcdKeepsAPrefixApartFromOneWithinIt(t *testing.T) {
	t.Parallel()
	url := testenv.NewPlace(t, "etcd").URL()
	outer, inner := open(t, url), open(t, url+"/records")
	join(t, inner).write(1)
	for client, want := range map[store.Driver][]string{outer.Driver(): nil, inner.Driver(): {"g"}} {
		if groups, err := client.List(t.Context(), store.Folder{}); err != nil || !slices.Equal(groups, want) {
			t.Errorf("%s has the groups %v, want %v: %v", client.Info().Name, groups, want, err)
		}
	}
}

func TestEtcdSessionsOutliveTheirTimeoutWithoutRevisions(t *testing.T) {
	t.Parallel()
	server := testenv.SharedEtcd(t)
	place, other := server.Place(), admin(t, server)
	_, err := open(t, place.URL()).Driver().Register(t.Context(), "g", format.Member{ID: "a", Process: "p", Lease: 1000}, false)
	testenv.Must(t, err)
	session := func() (revision, lease int64) {
		reply, err := other.Get(t.Context(), place.Name+"/sessions/", clientv3.WithPrefix())
		if testenv.Must(t, err); len(reply.Kvs) == 0 {
			return 0, 0
		}
		return reply.Kvs[0].ModRevision, reply.Kvs[0].Lease
	}
	first, lease := session()
	time.Sleep(5 * time.Second)
	if later, _ := session(); first == 0 || later != first {
		t.Fatalf("the session went from revision %d to %d", first, later)
	}
	_, err = other.Revoke(t.Context(), clientv3.LeaseID(lease))
	testenv.Must(t, err)
	testenv.Wait(t, "the session to come back", func() bool {
		later, _ := session()
		return later > first
	})
}

func TestEtcdAgesRecordsByTheServersClock(t *testing.T) {
	t.Parallel()
	place := testenv.NewPlace(t, "etcd")
	ahead := newProxy(t, place.Address)
	ahead.skew.Store(int64(time.Hour))
	join(t, open(t, place.URL())).write(1)
	observer := open(t, place.Via(ahead.address))
	assertAge := func(want time.Duration) {
		t.Helper()
		if seen, err := join(t, observer).InspectRecord(t.Context()); err != nil || (seen.Age-want).Abs() > time.Minute {
			t.Errorf("the age is %v, want %v: %v", seen.Age, want, err)
		}
	}
	assertAge(time.Hour)
	join(t, open(t, place.Via(ahead.address))).write(2)
	assertAge(0)
	assertMentions(t, observer.Examine(t.Context(), time.Second).Warnings, "apart; synchronize them")
}
