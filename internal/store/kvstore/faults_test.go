//go:build linux

package kvstore_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/testenv"
)

func TestClientsThatStartTogetherAllSucceed(t *testing.T) {
	onEachServer(t, func(t *testing.T, _ string, place testenv.Place) {
		var clients sync.WaitGroup
		var handles []handle
		for range 12 {
			// This connects, and makes nothing.
			observer := join(t, place.URL(), 0)
			observer.read()
			handles = append(handles, observer)
		}
		for i, h := range handles {
			clients.Go(func() {
				if _, err := h.Register(testenv.Context(t), format.Member{ID: "a", Process: fmt.Sprint(i), Lease: 60_000}); err != nil {
					t.Error(err)
				}
			})
		}
		clients.Wait()
		if registrations, err := handles[0].Candidates(testenv.Context(t), false); len(registrations) != len(handles) {
			t.Errorf("there are %d registrations: %v", len(registrations), err)
		}
	})
}

func TestASwapIsRefusedOnAnotherConnection(t *testing.T) {
	onEachServer(t, func(t *testing.T, _ string, place testenv.Place) {
		relay := testenv.NewRelay(t, place.Address)
		h := join(t, place.Via(relay.Address), time.Minute)
		testenv.Must(t, h.swap(h.read(), 1))
		before := h.read()
		relay.Reset()
		after := h.read()
		if err := h.swap(before, 2); !errors.Is(err, store.ErrConflict) {
			t.Errorf("the swap gave %v", err)
		}
		testenv.Must(t, h.swap(after, 2))
	})
}

func TestAPutThatWasGivenUpCannotUndoALaterOne(t *testing.T) {
	onEachServer(t, func(t *testing.T, _ string, place testenv.Place) {
		relay := testenv.NewRelay(t, place.Address)
		h := join(t, place.Via(relay.Address), 2*time.Second)
		testenv.Wait(t, "the takeover", func() bool { return h.swap(h.read(), 1) == nil })
		put := func(data string) error {
			return h.Put(testenv.Context(t), format.StateSpace, format.Fence{Process: "p", Token: 1}, []format.Value{{Key: "held-back-" + data[:1], Data: []byte(data)}, {Key: "k", Data: []byte(data)}})
		}
		swapped := time.Now()
		held, deliver := relay.HoldBack("held-back-o")
		testenv.Wait(t, "the write to be held back", func() bool { return held() || put("old") != nil && held() })
		testenv.Wait(t, "the later write", func() bool { return put("new") == nil })
		deliver()
		if found, err := join(t, place.URL(), 0).Get(testenv.Context(t), format.StateSpace, []string{"k"}); string(found["k"]) != "new" {
			t.Errorf("the value is %q: %v", found["k"], err)
		}
		// What has shut out the first write must not look like a renewal.
		least := time.Since(swapped)
		if seen, err := join(t, place.URL(), 0).InspectRecord(testenv.Context(t)); err != nil || seen.SinceRenewal() < least {
			t.Errorf("%v after the swap, the record's age is %v: %v", least, seen.Age, err)
		}
	})
}

func TestAReadDoesNotShowASwapThatNoReplicaHas(t *testing.T) {
	t.Parallel()
	master := testenv.StartRedis(t)
	replication := testenv.NewRelay(t, master.Address)
	testenv.StartRedis(t, "replicaof 127.0.0.1 "+testenv.Port(replication.Address))
	h := join(t, "redis://"+master.Address+"?replicas=1", time.Second)
	testenv.Wait(t, "the takeover", func() bool { return h.swap(h.read(), 1) == nil })
	before := h.read()
	replication.BlackHole()
	swapErr := h.swap(before, 2)
	if _, err := h.Read(testenv.Context(t), false); err == nil || swapErr == nil {
		t.Errorf("the swap gave %v, and the read %v", swapErr, err)
	}
	replication.Heal()
	if token := h.read().Record.Token; token != 2 {
		t.Errorf("the token is %d, so the swap never reached the master", token)
	}
}

func TestACommitWhoseWaitForTheStandbyIsCancelledHasFailed(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t, "-c", "synchronous_standby_names=absent", "-c", "client_min_messages=error")
	_, err := join(t, "postgres://baton@"+server.Address+"/postgres?options=-c%20synchronous_commit=local", 0).Register(testenv.Context(t), format.Member{Process: "p"})
	testenv.Must(t, err)
	h, result := join(t, "postgres://baton@"+server.Address+"/postgres", 0), make(chan error, 1)
	before := h.read()
	go func() { result <- h.swap(before, 1) }()
	testenv.Wait(t, "the commit to wait", func() bool {
		return server.Query("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'") != ""
	})
	if err := testenv.Receive(t, "the swap", result); err == nil || !strings.Contains(err.Error(), "may not have been confirmed") {
		t.Errorf("the swap gave %v", err)
	}
}

func TestTheRegistrationsOfADeadClientAreRemoved(t *testing.T) {
	onEachServer(t, func(t *testing.T, _ string, place testenv.Place) {
		relay := testenv.NewRelay(t, place.Address)
		dying, living := join(t, place.Via(relay.Address), 4*time.Second), join(t, place.URL(), 4*time.Second)
		for process, h := range map[string]handle{"dying": dying, "living": living} {
			testenv.Wait(t, "a registration", func() bool {
				_, err := h.Register(testenv.Context(t), format.Member{ID: "a", Process: process, Lease: 1000})
				return err == nil
			})
		}
		testenv.Wait(t, "a record", func() bool { return living.swap(living.read(), 1) == nil })
		relay.BlackHole()
		observer := join(t, place.URL(), 0)
		testenv.Wait(t, "one registration to be stored", func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, _ = living.Candidates(ctx, false)
			keys, _ := observer.Keys(ctx, "members")
			registrations, _ := observer.Candidates(ctx, false)
			return len(keys) == 1 && len(registrations) == 1 && registrations[0].Process == "living"
		})
	})
}
