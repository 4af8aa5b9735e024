package baton_test

import (
	"errors"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
	"github.com/baton-ha/baton/internal/store/memstore"
)

func TestARemovalRefusesMembersAndLeavesNothing(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		ctx, a, group := anHour(t), start(t, store, baton.Config{ID: "a"}, 0), store.Client().Group("g")
		must(t, nextOf(t, a.terms).Set(ctx, "offset", []byte("7")))
		assertFailsWith(t, "a removal beside a member", group.Remove(ctx), "has members, such as a")
		assertValue(t, group, "offset", "7")
		a.leave()
		must(t, nextOf(t, a.result))
		asked := time.Now()
		must(t, group.Remove(ctx))
		assertAfter(t, "the removal of a released group", asked, time.Now(), 0)
		if err := group.Remove(ctx); !errors.As(err, new(*baton.NoGroupError)) {
			t.Errorf("a second removal: %v", err)
		}
		fresh := nextOf(t, start(t, store, baton.Config{ID: "b"}, 0).terms)
		assertAfter(t, "the new group's first term", asked, fresh.began, 0)
		if _, err := fresh.Get(ctx, "offset"); !errors.Is(err, baton.ErrNoValue) {
			t.Errorf("the old group's value: %v", err)
		}
	})
}

func TestARemovalWaitsOutAHolderThatHasNoRegistration(t *testing.T) {
	for _, returns := range []bool{false, true} {
		bubble(t, func(t *testing.T, store *batontest.Store) {
			a, group := start(t, store, baton.Config{ID: "a"}, 0), store.Client().Group("g")
			term := nextOf(t, a.terms)
			a.client.Group("g").Driver().(*memstore.Client).ExpireSession()
			if returns {
				time.AfterFunc(lease/2, func() { store.Reconnect(a.client) })
				assertFailsWith(t, "the removal", group.Remove(anHour(t)), "stop")
				must(t, group.CheckExists(anHour(t)))
			} else if must(t, group.Remove(anHour(t))); term.Check() == nil {
				t.Error("the group was removed during a term")
			}
		})
	}
}

func TestARemovalKeepsTheSeal(t *testing.T) {
	bubble(t, func(t *testing.T, old *batontest.Store) {
		ctx, next, a, group := anHour(t), batontest.NewStore(t), start(t, old, baton.Config{ID: "a"}, 0), old.Client().Group("g")
		must(t, nextOf(t, a.terms).Set(ctx, "offset", []byte("7")))
		must(t, group.MoveTo(ctx, next.Client()))
		a.leave()
		must(t, nextOf(t, a.result))
		must(t, group.Remove(ctx))
		if _, err := group.Get(ctx, "offset"); !errors.Is(err, baton.ErrNoValue) {
			t.Errorf("the old store's value: %v", err)
		}
		if err := nextOf(t, start(t, old, baton.Config{ID: "late"}, 0).result); !errors.Is(err, baton.ErrMoved) {
			t.Errorf("a late member: %v", err)
		}
		assertValue(t, next.Client().Group("g"), "offset", "7")
	})
}
