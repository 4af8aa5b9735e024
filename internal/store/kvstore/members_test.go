//go:build linux

package kvstore_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/testenv"
)

func (h handle) tryRegister(process string) (format.Registration, error) {
	ctx := testenv.Context(h.t)
	registered, err := h.Register(ctx, format.Member{ID: "a", Process: process, Lease: 1000})
	return registered.Registration, err
}

func (h handle) register(process string) (registration format.Registration) {
	h.t.Helper()
	testenv.Wait(h.t, "a registration", func() bool {
		var err error
		registration, err = h.tryRegister(process)
		return err == nil
	})
	return registration
}

// awaitStored waits for exactly these processes, in sorted order, to have a registration, living or dead.
func (h handle) awaitStored(processes ...string) {
	h.t.Helper()
	testenv.Wait(h.t, "the registrations", func() bool {
		ctx := testenv.Context(h.t)
		keys, err := h.Keys(ctx, "members")
		slices.Sort(keys)
		return err == nil && slices.Equal(keys, processes)
	})
}

func TestAMemberThatLeavesDuringAnOutageIsUnregisteredAfterIt(t *testing.T) {
	onEachServer(t, func(t *testing.T, _ string, place testenv.Place) {
		relay := testenv.NewRelay(t, place.Address)
		client := open(t, place.Via(relay.Address))
		h := handle{client.Group("g", group.Options{Lease: time.Minute}), t}
		closing := handle{client.Group("g", group.Options{Lease: time.Minute}), t}
		closing.register("closed")
		leaving := []format.Registration{{Process: "returns"}, h.register("keyed"), {Process: "whole"}}
		h.register("returns")
		h.register("whole")
		handle{client.Group("g", group.Options{Lease: time.Minute}), t}.register("stays")
		relay.Edit(func([]byte) []byte { return nil })
		relay.Reset()
		for _, registration := range leaving {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			if h.Unregister(ctx, registration) == nil {
				t.Error("a registration was removed during the outage")
			}
			cancel()
		}
		closing.Close()
		h.Close()
		relay.Edit(nil)
		registration := handle{client.Group("g", group.Options{Lease: time.Minute}), t}.register("returns")
		observer := join(t, place.URL(), 0)
		observer.awaitStored("returns", "stays")
		if found, err := observer.Describe(testenv.Context(t), []format.Registration{registration}); len(found) != 1 {
			t.Errorf("the new registration has gone: %v", err)
		}
	})
}

func TestARegistrationThatLandsAfterItsMemberHasLeftIsRemoved(t *testing.T) {
	onEachServer(t, func(t *testing.T, _ string, place testenv.Place) {
		relay := testenv.NewRelay(t, place.Address)
		client, observer := open(t, place.Via(relay.Address)), join(t, place.URL(), 0)
		h := handle{client.Group("g", group.Options{Lease: time.Minute}), t}
		handle{client.Group("g", group.Options{Lease: time.Minute}), t}.register("stays")
		held, deliver := relay.HoldBack("ghost")
		if _, err := h.tryRegister("ghost"); err == nil {
			t.Fatal("the registration was not held back")
		}
		testenv.Wait(t, "the registration to be held back", held)
		testenv.Wait(t, "the member to leave", func() bool { return h.Unregister(testenv.Context(t), format.Registration{Process: "ghost"}) == nil })
		h.Close()
		deliver()
		observer.awaitStored("stays")
	})
}

func TestTheReaperSparesARegistrationThatHasComeToMatter(t *testing.T) {
	onEachServer(t, func(t *testing.T, kind string, _ testenv.Place) {
		for name, meanwhile := range map[string]func(h handle){
			"a new registration": func(h handle) { h.register("p") },
			"a takeover":         func(h handle) { testenv.Must(t, h.swap(h.read(), 2)) },
		} {
			place := testenv.NewPlace(t, kind)
			relay, ended := testenv.NewRelay(t, place.Address), open(t, place.URL())
			h, reaper := join(t, place.URL(), time.Minute), join(t, place.Via(relay.Address), time.Minute)
			_, err := h.Swap(testenv.Context(t), format.Swap{From: h.read(), To: format.Record{State: format.Released, Token: 1, Lease: 1000}})
			testenv.Must(t, err)
			handle{ended.Group("g", group.Options{Lease: time.Minute}), t}.register("p")
			testenv.Must(t, ended.Close())
			// Only the removal has the notification.
			held, deliver := relay.HoldBack("g:seats")
			if _, err := reaper.Candidates(testenv.Context(t), false); err == nil {
				t.Fatal("the reaper has removed nothing")
			}
			testenv.Wait(t, "the removal to be held back", held)
			meanwhile(h)
			deliver()
			// The server may have answered the first statement, and not yet run the rest.
			testenv.Must(t, h.swap(h.read(), 3))
			if keys, err := h.Keys(testenv.Context(t), "members"); len(keys) != 1 {
				t.Errorf("after %s, the registrations are %q: %v", name, keys, err)
			}
		}
	})
}

func TestTheFirstClientBackFromAnOutageDoesNotRemoveTheOthers(t *testing.T) {
	onEachServer(t, func(t *testing.T, _ string, place testenv.Place) {
		early, late := testenv.NewRelay(t, place.Address), testenv.NewRelay(t, place.Address)
		first, second, observer := join(t, place.Via(early.Address), time.Second), join(t, place.Via(late.Address), time.Second), join(t, place.URL(), 0)
		testenv.Must(t, first.swap(first.read(), 1))
		first.register("first")
		second.register("second")
		awaitListed := func(h handle, count int) {
			testenv.Wait(t, "the list", func() bool {
				list, err := h.Candidates(testenv.Context(t), false)
				return err == nil && len(list) == count
			})
		}
		early.BlackHole()
		late.BlackHole()
		awaitListed(observer, 0)
		early.Heal()
		awaitListed(observer, 1)
		awaitListed(first, 1)
		late.Heal()
		awaitListed(observer, 2)
	})
}
