//go:build linux

package kvstore_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/testenv"
)

func (h handle) tryRegister(process string) (format.Registration, error) {
	ctx := testenv.Context(h.t)
	registration, err := h.Register(ctx, format.Member{ID: "a", Process: process, Lease: 1000})
	return registration.Registration, err
}

func (h handle) register(process string) (seat format.Registration) {
	h.t.Helper()
	testenv.Wait(h.t, "a seat", func() bool {
		var err error
		seat, err = h.tryRegister(process)
		return err == nil
	})
	return seat
}

// awaitStored waits for exactly these processes, in sorted order, to have a seat, living or dead.
func (h handle) awaitStored(processes ...string) {
	h.t.Helper()
	testenv.Wait(h.t, "the seats", func() bool {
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
		h := handle{client.Group("g", store.GroupOptions{Lease: time.Minute}), t}
		closing := handle{client.Group("g", store.GroupOptions{Lease: time.Minute}), t}
		closing.register("closed")
		leaving := []format.Registration{{Process: "returns"}, h.register("keyed"), {Process: "whole"}}
		for _, process := range []string{"returns", "stays", "whole"} {
			h.register(process)
		}
		relay.Edit(func([]byte) []byte { return nil })
		relay.Reset()
		for _, seat := range leaving {
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			if h.Unregister(ctx, seat) == nil {
				t.Error("a seat was removed during the outage")
			}
			cancel()
		}
		closing.Close()
		relay.Edit(nil)
		seat := h.register("returns")
		observer := join(t, place.URL(), 0)
		observer.awaitStored("returns", "stays")
		if found, err := observer.Describe(testenv.Context(t), []format.Registration{seat}); len(found) != 1 {
			t.Errorf("the new seat has gone: %v", err)
		}
	})
}

func TestARegistrationThatLandsAfterItsMemberHasLeftIsRemoved(t *testing.T) {
	onEachServer(t, func(t *testing.T, _ string, place testenv.Place) {
		relay := testenv.NewRelay(t, place.Address)
		h, observer := join(t, place.Via(relay.Address), time.Minute), join(t, place.URL(), 0)
		h.register("stays")
		held, deliver := relay.HoldBack("ghost")
		if _, err := h.tryRegister("ghost"); err == nil {
			t.Fatal("the registration was not held back")
		}
		testenv.Wait(t, "the registration to be held back", held)
		testenv.Wait(t, "the member to leave", func() bool { return h.Unregister(testenv.Context(t), format.Registration{Process: "ghost"}) == nil })
		deliver()
		observer.awaitStored("stays")
	})
}

func TestTheReaperSparesASeatThatHasComeToMatter(t *testing.T) {
	onEachServer(t, func(t *testing.T, kind string, _ testenv.Place) {
		for name, meanwhile := range map[string]func(h handle){
			"a new seat": func(h handle) { h.register("p") },
			"a takeover": func(h handle) { testenv.Must(t, h.swap(h.read(), 2)) },
		} {
			place := testenv.NewPlace(t, kind)
			relay, ended := testenv.NewRelay(t, place.Address), open(t, place.URL())
			h, reaper := join(t, place.URL(), time.Minute), join(t, place.Via(relay.Address), time.Minute)
			_, err := h.Swap(testenv.Context(t), format.Swap{From: h.read(), To: format.Record{State: format.Released, Token: 1, Lease: 1000}})
			testenv.Must(t, err)
			handle{ended.Group("g", store.GroupOptions{Lease: time.Minute}), t}.register("p")
			testenv.Must(t, ended.Close())
			// Only the removal has the notice.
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
				t.Errorf("after %s, the seats are %q: %v", name, keys, err)
			}
		}
	})
}
