package baton_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
)

// switchable is a health check that a test turns on and off.
type switchable struct{ down atomic.Bool }

func (s *switchable) health() baton.Health {
	return baton.Health{Check: func(context.Context) error {
		if s.down.Load() {
			return errors.New("down")
		}
		return nil
	}}
}

func assertNoTerm(t *testing.T, services ...*service) {
	t.Helper()
	time.Sleep(5 * lease)
	for _, s := range services {
		if len(s.terms) > 0 {
			t.Errorf("%s began a term", s.ID())
		}
	}
}

func TestHealthRisesAndFallsByItsCounts(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		var check switchable
		began := time.Now()
		a := start(t, store, baton.Config{ID: "a", Health: check.health()}, 0)
		first := <-a.terms
		assertAfter(t, "the term, at the second pass,", began, first.began, time.Second)
		b := start(t, store, baton.Config{ID: "b"}, 0)
		time.Sleep(time.Second / 2)
		for range 3 {
			check.down.Store(true)
			time.Sleep(2 * time.Second)
			check.down.Store(false)
			time.Sleep(time.Second)
		}
		failed := time.Now()
		check.down.Store(true)
		assertAfter(t, "the successor, at the third failure in a row,", failed, (<-b.terms).began, 5*time.Second/2)
		if cause := context.Cause(first.ctx); !errors.Is(cause, baton.ErrUnhealthy) {
			t.Errorf("the cause was %v", cause)
		}
		b.leave()
		assertNoTerm(t, a)
		if status, _ := a.Group().Status(t.Context()); len(status.Members) != 1 || status.Members[0].Healthy {
			t.Errorf("the status is %+v", status)
		}
		check.down.Store(false)
		<-a.terms
	})
}

func TestAHealthCheckThatHangsFailsAndIsNotStacked(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		var calls atomic.Int32
		a := start(t, store, baton.Config{Health: baton.Health{Check: func(context.Context) error {
			if calls.Add(1) > 2 {
				<-t.Context().Done()
			}
			return nil
		}}}, 0)
		<-(<-a.terms).ctx.Done()
		if assertNoTerm(t, a); calls.Load() != 3 {
			t.Errorf("%d checks began", calls.Load())
		}
	})
}

func TestPreemptionWaitsForAStableTime(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		var check switchable
		a := start(t, store, baton.Config{ID: "a"}, 0)
		equal := start(t, store, baton.Config{ID: "equal", PreemptAfter: time.Second}, 0)
		b := start(t, store, baton.Config{ID: "b", Priority: 1, PreemptAfter: time.Minute, Health: check.health()}, 0)
		time.Sleep(50*time.Second + time.Second/2)
		check.down.Store(true)
		time.Sleep(5 * time.Second)
		check.down.Store(false)
		healthy := time.Now().Add(3 * time.Second / 2)
		second := <-b.terms
		assertAfter(t, "the preemption", healthy, second.began, time.Minute)
		assertPrevious(t, second, "a", true)
		if cause := context.Cause((<-a.terms).ctx); !errors.Is(cause, baton.ErrHandover) {
			t.Errorf("the cause was %v", cause)
		}
		assertNoTerm(t, a, equal)
	})
}

func TestTheReclaimDelayFavoursTheLastHolderAfterAnUncleanEndOnly(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := start(t, store, baton.Config{ID: "a", ReclaimDelay: 3 * lease}, 0)
		b := start(t, store, baton.Config{ID: "b", ReclaimDelay: 3 * lease}, 0)
		<-a.terms
		store.Disconnect(a.client)
		time.Sleep(2 * lease)
		store.Reconnect(a.client)
		reclaimed := <-a.terms
		assertPrevious(t, reclaimed, "a", false)

		synctest.Wait()
		store.Disconnect(a.client)
		assertAfter(t, "the successor", reclaimed.began, (<-b.terms).began, 4*lease)

		store.Reconnect(a.client)
		time.Sleep(lease)
		left := time.Now()
		b.leave()
		assertAfter(t, "the term after a clean end", left, (<-a.terms).began, 0)
	})
}

func TestATakeoverDelayHoldsTheRoleButShowsNoTerm(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		began := time.Now()
		a := start(t, store, baton.Config{ID: "a", TakeoverDelay: 3 * lease}, 0)
		b := start(t, store, baton.Config{ID: "b"}, 0)
		if status, _ := a.Group().Status(t.Context()); a.Term() != nil || !status.Active.Starting {
			t.Errorf("the term is %v, and the status %+v", a.Term(), status.Active)
		}
		assertAfter(t, "the work", began, (<-a.terms).began, 3*lease)
		assertNoTerm(t, b)
	})
}

func TestTheUsersOrderSeesMetadataAndOverridesPriority(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		nearest := func(a, b baton.Candidate) int { return cmp.Compare(a.Metadata["distance"], b.Metadata["distance"]) }
		var services []*service
		for i, distance := range []string{"1", "9", "8", "7", "6", "2"} {
			config := baton.Config{ID: distance, Priority: -i, Order: nearest, Metadata: map[string]string{"distance": distance}}
			services = append(services, start(t, store, config, 0))
		}
		left := time.Now()
		services[0].leave()
		assertAfter(t, "the nearest member's term", left, (<-services[5].terms).began, 0)
	})
}

func TestHooksRunInOrderAndAFailedFenceFallsToTheNext(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		calls := make(chan string, 100)
		config := func(id string, fenceErr error) baton.Config {
			note := func(hook string) func(context.Context, *baton.Term) error {
				return func(context.Context, *baton.Term) error {
					calls <- id + " " + hook
					time.Sleep(lease / 100)
					return nil
				}
			}
			return baton.Config{ID: id, Address: id + ":80", OnActive: note("active"), OnStandby: note("standby"),
				Fence: func(_ context.Context, _ *baton.Term, other, address string) error {
					calls <- fmt.Sprint(id, " fences ", other, " at ", address)
					return fenceErr
				}}
		}
		a := start(t, store, config("a", nil), 0)
		<-a.terms
		b := start(t, store, config("b", errors.New("no")), 0)
		c := start(t, store, config("c", nil), 0)
		store.Disconnect(a.client)
		assertPrevious(t, <-c.terms, "a", false)
		c.leave()
		assertPrevious(t, <-b.terms, "c", true)
		var got []string
		for len(calls) > 0 {
			got = append(got, <-calls)
		}
		want := []string{"a active", "a standby", "b fences a at a:80", "c fences a at a:80", "c active", "c standby", "b active"}
		if !slices.Equal(got, want) {
			t.Errorf("the hooks were %q", got)
		}
	})
}

func TestAFailingHookBacksOffAndIsUndone(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		var undone atomic.Int32
		a := start(t, store, baton.Config{
			HookTimeout: time.Second,
			OnActive:    func(ctx context.Context, _ *baton.Term) error { <-ctx.Done(); return errors.New("a secret") },
			OnStandby:   func(context.Context, *baton.Term) error { undone.Add(1); return nil },
		}, 0)
		time.Sleep(2 * time.Minute)
		history, _ := a.Group().History(t.Context())
		if len(a.terms) > 0 || len(history) != 1 || history[0].Count != 9 || undone.Load() != 9 || history[0].Clean || history[0].Reason != "the on-active hook failed" {
			t.Errorf("%d calls of OnStandby for %+v", undone.Load(), history)
		}
	})
}

func TestAReleaseWaitsForAHoldAndGivesNoNewOne(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a, b := start(t, store, baton.Config{ID: "a"}, 0), start(t, store, baton.Config{ID: "b"}, 0)
		refused := func(s *service) {
			if err := s.Hold(t.Context(), nil); !errors.Is(err, baton.ErrNotActive) {
				t.Errorf("%s's hold returned %v", s.ID(), err)
			}
		}
		refused(b)
		asked := time.Now()
		err := a.Hold(t.Context(), func(ctx context.Context, term *baton.Term) error {
			store.Handover("g")
			<-ctx.Done()
			refused(a)
			time.Sleep(lease / 2)
			return errors.Join(term.Check(), context.Cause(ctx))
		})
		if !errors.Is(err, baton.ErrHandover) || errors.Is(err, baton.ErrTermLost) {
			t.Errorf("the hold returned %v", err)
		}
		second := <-b.terms
		assertAfter(t, "the successor", asked, second.began, lease/2)
		assertPrevious(t, second, "a", true)
	})
}

func TestAMemberDoesNotStandUntilItsStandbyHookHasSucceeded(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		var stuck switchable
		stuck.down.Store(true)
		a := start(t, store, baton.Config{ID: "a", OnStandby: func(ctx context.Context, _ *baton.Term) error { return stuck.health().Check(ctx) }}, 0)
		<-a.terms
		store.Handover("g")
		assertNoTerm(t, a)
		if status, _ := a.Group().Status(t.Context()); len(status.Members) != 1 || status.Members[0].Healthy {
			t.Errorf("the status is %+v", status)
		}
		stuck.down.Store(false)
		assertPrevious(t, <-a.terms, "a", false)
	})
}

func brokenHook(context.Context, *baton.Term) error { return errors.New("broken") }

func TestAMemberThatKeepsFailingPreemptsEverMoreRarely(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := start(t, store, baton.Config{ID: "a"}, 0)
		start(t, store, baton.Config{ID: "b", Priority: 1, PreemptAfter: time.Second, OnActive: brokenHook}, 0)
		time.Sleep(10 * time.Minute)
		// At once, at once again, and after one and three minutes.
		if outages := len(a.terms) - 1; outages != 4 {
			t.Errorf("a was replaced %d times", outages)
		}
	})
}
