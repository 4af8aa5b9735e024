package baton_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
)

func newMember(t *testing.T, store *batontest.Store, config baton.Config, extensions ...baton.Extension) *baton.Member {
	t.Helper()
	m, err := store.Client().Group("g").NewMember(config)
	for _, e := range extensions {
		err = errors.Join(err, m.Extend(e))
	}
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestAnOutcomeDecidesWhatFollowsATerm(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		m := newMember(t, store, baton.Config{})
		outcomes := []baton.Outcome{
			{Reason: "again", Clean: true}, {Reason: "later", Backoff: true}, {NoRelease: true}, {Reason: "enough", Clean: true, Leave: true},
		}
		var began []time.Time
		err := m.Run(t.Context(), func(context.Context, *baton.Term) error {
			began = append(began, time.Now())
			return outcomes[len(began)-1]
		})
		if err != nil || len(began) != len(outcomes) {
			t.Fatalf("%d terms, error %v", len(began), err)
		}
		for i, least := range []time.Duration{0, 500 * time.Millisecond, lease} {
			if gap := began[i+1].Sub(began[i]); gap < least || gap > least+lease/100 {
				t.Errorf("after %+v the next term took %v", outcomes[i], gap)
			}
		}
		history, _ := m.Group().History(t.Context())
		for _, i := range []int{0, 1, 3} {
			if got := history[i]; got.Reason != outcomes[i].Reason || got.Clean != outcomes[i].Clean {
				t.Errorf("term %d ended as %+v", i, got)
			}
		}
	})
}

func TestResigningEndsOneTermOnly(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := start(t, store, baton.Config{}, time.Second)
		first, tired := <-a.terms, errors.New("tired")
		if untilStop, untilLost := first.Left(); untilStop != lease*3/4 || untilLost != lease*9/10 {
			t.Errorf("a new term has %v and %v left", untilStop, untilLost)
		}
		resigned := time.Now()
		first.Resign(tired)
		<-first.Done()
		assertAfter(t, "the term's end", resigned, time.Now(), time.Second)
		second := <-a.terms
		first.Resign(tired)
		synctest.Wait()
		if !errors.Is(context.Cause(first.ctx), tired) || a.State().Term != second.Term {
			t.Errorf("causes %v and %v", context.Cause(first.ctx), context.Cause(second.ctx))
		}
	})
}

func TestAnExtensionHearsOfATermAndCanEndIt(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		var mu sync.Mutex
		var heard []string
		note := func(what string) {
			mu.Lock()
			defer mu.Unlock()
			heard = append(heard, what)
		}
		var renewals atomic.Int32
		m := newMember(t, store, baton.Config{OnStandby: func(context.Context, *baton.Term) error { note("demote"); return nil }}, baton.Extension{
			OnDeadlines: func(*baton.Term) { note("deadlines") },
			OnHold:      func(open bool) { note(map[bool]string{true: "hold", false: "let go"}[open]) },
			BeforeRenew: func(context.Context) error {
				if renewals.Add(1) > 1 {
					return errors.New("not again")
				}
				note("renew")
				return nil
			},
			OnEnd: func(_ *baton.Term, outcome baton.Outcome) baton.Outcome {
				note("end")
				outcome.Leave = true
				return outcome
			},
			Run: func(ctx context.Context) { <-ctx.Done(); note("left") },
		})
		err := m.Run(t.Context(), func(ctx context.Context, _ *baton.Term) error {
			_ = m.Hold(ctx, func(context.Context, *baton.Term) error { return nil })
			if <-ctx.Done(); !errors.Is(context.Cause(ctx), baton.ErrTermLost) {
				t.Error(context.Cause(ctx))
			}
			return nil
		})
		got, want := strings.Join(heard, ", "), "deadlines, hold, let go, renew, deadlines, demote, end, left"
		if err != nil || got != want {
			t.Errorf("heard %q, error %v", got, err)
		}
	})
}

func TestExtensionsAddMetadataAndOvertime(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		var overran time.Time
		config := baton.Config{Metadata: map[string]string{"own": "1"}, StopTimeout: lease, OnOverrun: func() { overran = time.Now() }}
		m := newMember(t, store, config, baton.Extension{Overtime: lease, Metadata: map[string]string{"added": "2"}}, baton.Extension{Overtime: lease})
		for _, bad := range []baton.Extension{{Metadata: map[string]string{"own": "3"}}, {Overtime: -1}} {
			if m.Extend(bad) == nil {
				t.Errorf("took %+v", bad)
			}
		}
		began := time.Now()
		_ = m.Run(t.Context(), func(ctx context.Context, term *baton.Term) error {
			if m.Extend(baton.Extension{}) == nil {
				t.Error("a running member was extended")
			}
			for candidates := range m.Group().Candidates(ctx) {
				if len(candidates) == 1 {
					if got := candidates[0].Metadata; !maps.Equal(got, map[string]string{"own": "1", "added": "2"}) {
						t.Errorf("metadata %v", got)
					}
					break
				}
			}
			term.Resign(nil)
			<-term.Done()
			synctest.Wait()
			return baton.Outcome{Leave: true}
		})
		assertAfter(t, "the overrun", began, overran, 3*lease)
	})
}

func TestSpacesAreApartAndOnlyATermsWritesAreFenced(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := start(t, store, baton.Config{}, 0)
		term, ctx, value := <-a.terms, t.Context(), baton.Value{Key: "k~1", Data: []byte("v")}
		if err := errors.Join(term.Space("state").Put(ctx, value), term.Set(ctx, "checkpoint", []byte("x"))); err != nil {
			t.Fatal(err)
		}
		for name, want := range map[string][]string{"state": {"k~1"}, "other": nil} {
			if keys, err := a.Group().Space(name).Keys(ctx); err != nil || !slices.Equal(keys, want) {
				t.Errorf("%s has %q, error %v", name, keys, err)
			}
		}
		for what, err := range map[string]error{
			"the space": term.Space("../x").Put(ctx, value),
			"the key":   term.Space("s").Put(ctx, baton.Value{Key: "../k"}),
			"bytes":     term.Space("s").Put(ctx, baton.Value{Key: "k", Data: make([]byte, 1<<20)}),
		} {
			if err == nil || !strings.Contains(err.Error(), what) {
				t.Errorf("got %v, want a complaint about %s", err, what)
			}
		}
		a.leave()
		<-term.Done()
		if err := term.Space("state").Put(ctx, baton.Value{Key: value.Key}); !errors.Is(err, baton.ErrTermLost) {
			t.Errorf("a late write returned %v", err)
		}
		if found, err := a.Group().Space("state").Get(ctx, value.Key, "absent"); err != nil || len(found) != 1 || string(found[value.Key]) != "v" {
			t.Errorf("found %q, error %v", found, err)
		}
	})
}

func TestAFaultMovesTheRoleAtOnceAndOutranksAPassingCheck(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		j := new(journal)
		config := j.config("a")
		config.Health.Check = func(context.Context) error { return nil }
		a := start(t, store, config, 0)
		j.expect(t, "a active")
		b := start(t, store, j.config("b"), 0)
		a.SetFault("no disk")
		j.expect(t, "a standby, b active")
		b.leave()
		j.expect(t, "b standby")
		if state := a.State(); state.Healthy || state.Reason != "no disk" {
			t.Errorf("the member's state is %+v", state)
		}
		a.SetFault("")
		j.expect(t, "a active")
	})
}
