//go:build linux

package kvstore_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/testenv"
)

func (h handle) get() (string, error) {
	found, err := h.Get(testenv.Context(h.t), format.CronSpace, []string{"k"})
	return string(found["k"]), err
}

func (h handle) set(value string) error {
	return h.Put(testenv.Context(h.t), format.CronSpace, format.Fence{}, []format.Value{{Key: "k", Data: []byte(value)}})
}

func TestAnObserverHasOneConnection(t *testing.T) {
	onEachServer(t, func(t *testing.T, _ string, place testenv.Place) {
		relay := testenv.NewRelay(t, place.Address)
		h := join(t, place.Via(relay.Address), 0)
		testenv.Must(t, h.set("v"))
		_, err := h.Inspect(testenv.Context(t))
		if count := relay.Connections(); count != 1 || err != nil {
			t.Errorf("it has %d: %v", count, err)
		}
	})
}

func TestACallThatBreaksItsConnectionLeavesTheSwapsAlone(t *testing.T) {
	onEachServer(t, func(t *testing.T, _ string, place testenv.Place) {
		relay := testenv.NewRelay(t, place.Address)
		h := join(t, place.Via(relay.Address), time.Minute)
		before := h.read()
		testenv.Must(t, h.set("v"))
		relay.HoldBack("g:cron")
		if _, err := h.get(); err == nil {
			t.Fatal("the call was not held back")
		}
		if value, err := h.get(); value != "v" {
			t.Errorf("the next call gave %q: %v", value, err)
		}
		testenv.Must(t, h.swap(before, 1))
	})
}

func TestAnObserversReadThatBreaksItsConnectionLeavesTheSwapsAlone(t *testing.T) {
	onEachServer(t, func(t *testing.T, _ string, place testenv.Place) {
		relay := testenv.NewRelay(t, place.Address)
		client := open(t, place.Via(relay.Address))
		h, observer := handle{client.Group("g", group.Options{Lease: time.Minute}), t}, client.Group("observed", group.Options{})
		before := h.read()
		relay.HoldBack("observed")
		if _, err := observer.Read(testenv.Context(t), false); err == nil {
			t.Fatal("the read was not held back")
		}
		testenv.Must(t, h.swap(before, 1))
	})
}

func TestBothConnectionsAreOnOneServer(t *testing.T) {
	t.Parallel()
	redis := func(t *testing.T) string { return testenv.StartRedis(t, "user blind on >x ~* &* +@all -info").Address }
	for name, start := range map[string]func(t *testing.T) (form, old, next string){
		"redis":              func(t *testing.T) (string, string, string) { return "redis://ADDRESS", redis(t), redis(t) },
		"redis without INFO": func(t *testing.T) (string, string, string) { return "redis://blind:x@ADDRESS", redis(t), redis(t) },
		"postgres": func(t *testing.T) (string, string, string) {
			place, next := testenv.NewPlace(t, "postgres"), testenv.StartPostgres(t)
			next.Query("CREATE SCHEMA " + place.Name)
			return place.Via("ADDRESS"), place.Address, next.Address
		},
		"mysql": func(t *testing.T) (string, string, string) {
			place, next := testenv.NewPlace(t, "mysql"), testenv.StartMariaDB(t)
			next.Query("CREATE DATABASE " + place.Name)
			return place.Via("ADDRESS"), place.Address, next.Address
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			form, old, next := start(t)
			at := func(address string) string { return strings.Replace(form, "ADDRESS", address, 1) }
			testenv.Must(t, join(t, at(next), 0).set("of the next server"))
			floating := testenv.NewRelay(t, old)
			client := open(t, at(floating.Address))
			// An observer's read makes only the first connection.
			before := handle{client.Group("g", group.Options{}), t}.read()
			floating.Redirect(next)
			h := handle{client.Group("g", group.Options{Lease: time.Minute}), t}
			h.read()
			testenv.Wait(t, "a value", func() bool {
				value, _ := h.get()
				return value == "of the next server"
			})
			if err := h.swap(before, 1); !errors.Is(err, store.ErrConflict) {
				t.Errorf("after a read from the next server, a swap on the old one gave %v", err)
			}
			testenv.Must(t, h.swap(h.read(), 2))
			if found := join(t, at(next), 0).read(); found.Record == nil {
				t.Error("the swap has not reached the next server")
			}
		})
	}
}

// The worst time for a dial is just before an outage ends, because its packets are lost and not resent for long.
func TestASilentDialDoesNotHoldUpTheNext(t *testing.T) {
	onEachServer(t, func(t *testing.T, _ string, place testenv.Place) {
		silent := testenv.NewRelay(t, place.Address)
		silent.BlackHole()
		relay := testenv.NewRelay(t, silent.Address)
		h, read := join(t, place.Via(relay.Address), time.Minute), make(chan format.Snapshot, 1)
		go func() { read <- h.read() }()
		// The silent relay does not notice that a client has hung up, but the other does.
		testenv.Wait(t, "three dials at once", func() bool { return relay.Connections() >= 3 })
		relay.Redirect(place.Address)
		found := testenv.Receive(t, "the read", read)
		if found.SinceOutage == 0 {
			t.Error("the read does not tell of the outage")
		}
		testenv.Must(t, h.swap(found, 1))
		testenv.Wait(t, "the other dials to end", func() bool { return relay.Connections() <= 2 })
	})
}

func TestAnOutageLeavesNoLongerTimeoutBehind(t *testing.T) {
	t.Parallel()
	place := testenv.NewPlace(t, "redis")
	relay := testenv.NewRelay(t, place.Address)
	h := join(t, place.Via(relay.Address), 4*time.Second)
	for range 2 {
		for range 3 {
			testenv.Wait(t, "a swap", func() bool { return h.swap(h.read(), 1) == nil })
		}
		before := h.read()
		relay.BlackHole()
		assertFails(t, "a swap in an outage", h.swap(before, 1), "did not answer within 1s")
		relay.Heal()
	}
}
