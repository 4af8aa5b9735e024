package baton_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// anHour bounds a wait in a bubble, whose time passes for as long as members renew.
func anHour(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	t.Cleanup(cancel)
	return ctx
}

func nextOf[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Hour):
		t.Fatal("nothing came in an hour")
	}
	return value
}

// startMembers starts members m0, m1 and so on, and returns them with an operator's handle.
func startMembers(t *testing.T, store *batontest.Store, size int) ([]*service, *baton.Group) {
	var services []*service
	for i := range size {
		services = append(services, start(t, store, baton.Config{ID: fmt.Sprint("m", i)}, 0))
	}
	nextOf(t, services[0].terms)
	return services, store.Client().Group("g")
}

func TestAHandoverWakesATargetFarBack(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		m, group := startMembers(t, store, 9)
		asked := time.Now()
		active, err := group.Handover(anHour(t), "m8")
		must(t, err)
		if term := nextOf(t, m[8].terms); active.ID != "m8" || active.Token != term.Token() {
			t.Errorf("the handover returned %+v", active)
		}
		assertAfter(t, "the handover", asked, time.Now(), 0)
		time.Sleep(time.Second)
		asked = time.Now()
		if again, err := group.Handover(anHour(t), "m8"); err != nil || again != active {
			t.Errorf("a handover to the holder returned %+v, %v", again, err)
		}
		if next, err := group.Handover(anHour(t), ""); err != nil || next.ID != "m1" {
			t.Errorf("a handover to anyone returned %+v, %v", next, err)
		}
		assertAfter(t, "the next two", asked, time.Now(), 0)
	})
}

func TestRefusedActionsLeaveTheActiveAlone(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		var check switchable
		check.down.Store(true)
		m, group := startMembers(t, store, 2)
		start(t, store, baton.Config{ID: "sick", Health: check.health()}, 0)
		term, ctx := m[0].Term(), anHour(t)
		must(t, group.Cordon(ctx, "m1", baton.CordonOptions{}))
		handover := func(to string) error { _, err := group.Handover(ctx, to); return err }
		for want, err := range map[string]error{
			"no member \"typo\"": handover("typo"), "is unhealthy": handover("sick"), "is cordoned": handover("m1"),
			"no healthy standby":  handover(""),
			"no other member":     group.Cordon(ctx, "m0", baton.CordonOptions{}),
			"a host that is down": group.Cordon(ctx, "typo", baton.CordonOptions{}),
			"no member or cordon": group.Uncordon(ctx, "typo"),
			"no group \"typo\"":   store.Client().Group("typo").Pause(ctx),
		} {
			if !errors.Is(err, baton.ErrNotEligible) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		if time.Sleep(lease); m[0].Term() != term {
			t.Error("the term ended")
		}
		must(t, group.Cordon(ctx, "m0", baton.CordonOptions{Force: true}))
		if err := handover(""); term.Check() == nil || !errors.Is(err, baton.ErrNoActive) {
			t.Errorf("after a forced cordon: %v", err)
		}
		must(t, group.Uncordon(ctx, "m1"))
		nextOf(t, m[1].terms)
	})
}

func TestATargetThatDiesCostsOneLease(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		m, group := startMembers(t, store, 3)
		store.Disconnect(m[2].client)
		asked := time.Now()
		if active, err := group.Handover(anHour(t), "m2"); err == nil || active.ID != "m1" {
			t.Errorf("the handover returned %+v, %v", active, err)
		}
		assertAfter(t, "the successor", asked, nextOf(t, m[1].terms).began, lease)
	})
}

func TestTheFirstThreeStandbysAreCordonedAndTheTakeoverIsAsQuick(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		m, group := startMembers(t, store, 8)
		asked := time.Now()
		for _, id := range []string{"m1", "m2", "m3", "m0"} {
			synctest.Wait()
			must(t, group.Cordon(anHour(t), id, baton.CordonOptions{}))
		}
		assertAfter(t, "the cordon's return", asked, time.Now(), 0)
		taken := nextOf(t, m[4].terms)
		synctest.Wait()
		store.Disconnect(m[4].client)
		assertAfter(t, "the takeover after a crash", taken.began, nextOf(t, m[5].terms).began, lease)
	})
}

func TestAPauseKeepsTheRoleForItsLastHolderOrATarget(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		m, group := startMembers(t, store, 3)
		term := m[0].Term()
		must(t, group.Pause(anHour(t)))
		store.Disconnect(m[0].client)
		if assertNoTerm(t, m...); term.Check() == nil {
			t.Error("the lease did not apply")
		}
		m[0].leave()
		nextOf(t, start(t, store, baton.Config{ID: "m0"}, 0).terms)
		if active, err := group.Handover(anHour(t), ""); err != nil || active.ID != "m1" {
			t.Errorf("the handover returned %+v, %v", active, err)
		}
		must(t, group.Cordon(anHour(t), "m1", baton.CordonOptions{}))
		nextOf(t, m[2].terms)
		m[2].leave()
		time.Sleep(5 * lease)
		if status, _ := group.Status(anHour(t)); !status.Paused || status.Active != nil {
			t.Errorf("the status is %+v", status)
		}
		must(t, group.Resume(anHour(t)))
		synctest.Wait()
		if status, _ := group.Status(anHour(t)); status.Active == nil || status.Active.ID != "m0" {
			t.Errorf("the status is %+v", status)
		}
	})
}

func TestAChangeOfPolicyNeitherDelaysAFailoverNorRevivesADeadHolder(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		m, group := startMembers(t, store, 3)
		died := time.Now()
		store.Disconnect(m[0].client)
		time.Sleep(lease / 2)
		must(t, group.Cordon(anHour(t), "m2", baton.CordonOptions{}))
		time.Sleep(lease * 45 / 100)
		if status, _ := group.Status(anHour(t)); status.Active != nil {
			t.Errorf("%+v is active", status.Active)
		}
		assertAfter(t, "the takeover", died, nextOf(t, m[1].terms).began, lease)
	})
}

func TestTheHistoryHasTheLastHundredTermsWithTheirEndsAndGaps(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		m, group := startMembers(t, store, 2)
		for round := range 110 {
			time.Sleep(time.Second)
			_, err := group.Handover(anHour(t), "")
			must(t, err)
			nextOf(t, m[(round+1)%2].terms)
		}
		time.Sleep(lease / 3)
		store.Disconnect(m[0].client)
		present := nextOf(t, m[1].terms)
		history, err := group.History(anHour(t))
		must(t, err)
		var got []string
		for _, e := range history[97:] {
			got = append(got, fmt.Sprintf("%s %d %v %v %s", e.ID, *e.GapMillis, e.Ended != nil, e.Clean, e.Reason))
		}
		want := []string{"m1 0 true true the member was asked to hand over", "m0 0 true false the lease ran out", "m1 10000 false false "}
		if len(history) != 100 || history[99].Token != present.Token() || !slices.Equal(got, want) {
			t.Errorf("%d terms, ending in %q", len(history), got)
		}
	})
}

func TestWatchYieldsEachChangeAndOutageOnce(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		observer, seen := store.Client(), make(chan string, 100)
		ctx, stop := context.WithCancel(anHour(t))
		defer stop()
		go func() {
			for status, err := range observer.Group("g").Watch(ctx) {
				seen <- fmt.Sprintf("error %v, active %v, members %d", err != nil, status.Active != nil, len(status.Members))
			}
		}()
		expect := func(after time.Duration, want string) {
			t.Helper()
			time.Sleep(after)
			synctest.Wait()
			var last string
			for len(seen) > 0 {
				last = <-seen
			}
			if last != want {
				t.Errorf("saw %q, want %q", last, want)
			}
		}
		expect(0, "error false, active false, members 0")
		a := start(t, store, baton.Config{}, 0)
		expect(0, "error false, active true, members 1")
		expect(5*lease, "")
		store.Disconnect(observer)
		expect(lease, "error true, active false, members 0")
		expect(lease, "")
		store.Reconnect(observer)
		expect(lease, "error false, active true, members 1")
		store.Disconnect(a.client)
		expect(lease*9/10, "error false, active false, members 1")
	})
}

func TestAPausedGroupGoesBackWhenATargetCannotStart(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		m, group := startMembers(t, store, 6)
		start(t, store, baton.Config{ID: "broken", OnActive: brokenHook}, 0)
		must(t, group.Pause(anHour(t)))
		asked := time.Now()
		if active, err := group.Handover(anHour(t), "broken"); err == nil || active.ID != "m0" {
			t.Errorf("the handover returned %+v, %v", active, err)
		}
		if took := nextOf(t, m[0].terms).began.Sub(asked); took > lease/100 {
			t.Errorf("the role came back after %v", took)
		}

		// Once a target has started, the role is its own.
		slow := start(t, store, baton.Config{ID: "slow", TakeoverDelay: time.Second}, 0)
		_, err := group.Handover(anHour(t), "slow")
		must(t, err)
		slow.leave()
		assertNoTerm(t, m...)
	})
}

func TestACordonFailsWhenItsLastStandbyGoes(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		_, group := startMembers(t, store, 1)
		start(t, store, baton.Config{ID: "broken", OnActive: brokenHook}, 0)
		if err := group.Cordon(anHour(t), "m0", baton.CordonOptions{}); !errors.Is(err, baton.ErrNoActive) {
			t.Errorf("the cordon returned %v", err)
		}
	})
}

func TestMovingTheRoleReportsAnUncleanEnd(t *testing.T) {
	handover := func(ctx context.Context, group *baton.Group) error {
		active, err := group.Handover(ctx, "")
		if active.ID != "b" {
			return fmt.Errorf("the successor is %q", active.ID)
		}
		return err
	}
	cordon := func(ctx context.Context, group *baton.Group) error {
		return group.Cordon(ctx, "a", baton.CordonOptions{})
	}
	for name, move := range map[string]func(context.Context, *baton.Group) error{"handover": handover, "cordon": cordon} {
		for _, test := range []struct {
			name   string
			drain  time.Duration
			cutOff bool
			want   error
		}{
			{name: "in time", drain: time.Second / 2},
			{name: "too slow", drain: 2 * time.Second, want: baton.ErrUnclean},
			{name: "cut off", cutOff: true, want: baton.ErrUnclean},
		} {
			t.Run(name+" "+test.name, func(t *testing.T) {
				bubble(t, func(t *testing.T, store *batontest.Store) {
					a := start(t, store, baton.Config{ID: "a", StopTimeout: time.Second}, test.drain)
					start(t, store, baton.Config{ID: "b"}, 0)
					if test.cutOff {
						store.Disconnect(a.client)
					}
					if err := move(anHour(t), store.Client().Group("g")); !errors.Is(err, test.want) {
						t.Errorf("got %v, want %v", err, test.want)
					}
				})
			})
		}
	}
}
