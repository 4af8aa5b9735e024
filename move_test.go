package baton_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
)

func assertFailsWith(t *testing.T, what string, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("%s: got the error %v, want one with %q", what, err, text)
	}
}

func assertValue(t *testing.T, group *baton.Group, key, want string) {
	t.Helper()
	if got, err := group.Get(anHour(t), key); err != nil || string(got) != want {
		t.Fatalf("the value of %s is %q, %v; want %q", key, got, err, want)
	}
}

func assertNoTermComes(t *testing.T, services ...*service) {
	t.Helper()
	time.Sleep(10 * lease)
	for _, s := range services {
		if len(s.terms) > 0 || s.Term() != nil {
			t.Fatalf("%s is active on the old store", s.ID())
		}
	}
}

func TestAMoveWaitsForTheDrainAndCarriesTheGroup(t *testing.T) {
	bubble(t, func(t *testing.T, old *batontest.Store) {
		ctx, next := anHour(t), batontest.NewStore(t)
		a, b := start(t, old, baton.Config{ID: "a"}, 0), start(t, old, baton.Config{ID: "b", StopTimeout: 3 * lease}, 2*lease)
		nextOf(t, a.terms)
		group := old.Client().Group("g")
		must(t, group.Cordon(ctx, "a", baton.CordonOptions{}))
		must(t, group.Pause(ctx))
		last := nextOf(t, b.terms)
		must(t, last.Space("own").Put(ctx, baton.Value{Key: "empty", Data: []byte{}}))
		saved := make(chan error, 1)
		context.AfterFunc(last.ctx, func() {
			time.Sleep(lease)
			saved <- last.Set(ctx, "offset", []byte("saved in the drain"))
		})

		must(t, group.MoveTo(ctx, next.Client()))
		must(t, nextOf(t, saved))
		must(t, group.MoveTo(ctx, next.Client()))
		_, err := group.Status(ctx)
		if !errors.Is(err, baton.ErrMoved) || !strings.Contains(err.Error(), next.Client().Store()) {
			t.Fatalf("the old store's status: %v", err)
		}

		if err := group.Space("requests").Put(ctx, baton.Value{Key: "late", Data: []byte("1")}); !errors.Is(err, baton.ErrMoved) {
			t.Errorf("an observer's write to the old store: %v", err)
		}

		moved := next.Client().Group("g")
		if status, err := moved.Status(ctx); err != nil || !status.Paused || !slices.Equal(status.Cordoned, []string{"a"}) {
			t.Fatalf("the new store's status: %+v, %v", status, err)
		}
		assertValue(t, moved, "offset", "saved in the drain")
		if found, err := moved.Space("own").Get(ctx, "empty"); len(found) != 1 {
			t.Fatalf("the empty value: %v, %v", found, err)
		}
		began := time.Now()
		first := nextOf(t, start(t, next, baton.Config{ID: "b"}, 0).terms)
		assertAfter(t, "the first term on the new store", began, first.began, 0)
		assertPrevious(t, first, "b", true)
		history, err := moved.History(ctx)
		if err != nil || len(history) != 3 || history[1].Token != last.Token() || first.Token() <= last.Token() {
			t.Fatalf("the history: %+v, %v", history, err)
		}
		assertNoTermComes(t, a, b)
	})
}

func TestAMoveWaitsOutAHolderThatIsCutOff(t *testing.T) {
	bubble(t, func(t *testing.T, old *batontest.Store) {
		next, a := batontest.NewStore(t), start(t, old, baton.Config{ID: "a"}, 0)
		last := nextOf(t, a.terms)
		old.Disconnect(a.client)
		must(t, old.Client().Group("g").MoveTo(anHour(t), next.Client()))
		if last.Check() == nil {
			t.Fatal("the move has ended before the term")
		}
		assertPrevious(t, nextOf(t, start(t, next, baton.Config{ID: "b"}, 0).terms), "a", false)
		old.Reconnect(a.client)
		assertNoTermComes(t, a)
	})
}

// countdown is a context that ends once it has been asked so many times whether it has.
type countdown struct {
	context.Context
	left chan struct{}
	end  func()
}

func (c countdown) Err() error {
	select {
	case c.left <- struct{}{}:
	default:
		c.end()
	}
	return c.Context.Err()
}

func TestAMoveThatIsCutShortAtAnyCallCanBeRunAgain(t *testing.T) {
	stages := make(map[string]bool)
	for calls, finished := 0, false; !finished; calls++ {
		bubble(t, func(t *testing.T, old *batontest.Store) {
			ctx, next, a := anHour(t), batontest.NewStore(t), start(t, old, baton.Config{ID: "a"}, 0)
			must(t, nextOf(t, a.terms).Set(ctx, "offset", []byte("7")))
			group, moved := old.Client().Group("g"), next.Client().Group("g")
			short, end := context.WithCancel(ctx)
			defer end()
			finished = group.MoveTo(countdown{short, make(chan struct{}, calls), end}, next.Client()) == nil

			time.Sleep(3 * lease)
			_, here := group.Status(ctx)
			there := moved.CheckExists(ctx)
			if active := a.Term() != nil; active != (here == nil) || active && there == nil {
				t.Fatalf("after %d calls, a is active: %v; the old store says %v, and the new %v", calls, active, here, there)
			}
			stages[fmt.Sprint(here == nil, errors.Is(here, baton.ErrMoved), there == nil, errors.As(there, new(*baton.NoGroupError)))] = true
			if here != nil && !errors.Is(here, baton.ErrMoved) {
				a.leave()
				must(t, nextOf(t, a.result))
				assertFailsWith(t, "a removal of the only copy", group.Remove(ctx), "run baton move again")
			}
			if errors.Is(here, baton.ErrMoved) && there != nil {
				assertFailsWith(t, "a removal of the copy that the old store points to", moved.Remove(ctx), "run baton move again")
			}
			must(t, group.MoveTo(ctx, next.Client()))
			assertValue(t, moved, "offset", "7")
		})
	}
	if len(stages) != 5 {
		t.Errorf("the move was cut short only at %v", stages)
	}
}

func TestAGroupMovesOnAndBackButNeverOntoAnother(t *testing.T) {
	bubble(t, func(t *testing.T, first *batontest.Store) {
		ctx, second, third, other := anHour(t), batontest.NewStore(t), batontest.NewStore(t), batontest.NewStore(t)
		move := func(from, to *batontest.Store) error { return from.Client().Group("g").MoveTo(ctx, to.Client()) }
		a, stranger := start(t, first, baton.Config{ID: "a"}, 0), start(t, other, baton.Config{ID: "x"}, 0)
		term := nextOf(t, a.terms)
		must(t, term.Set(ctx, "dropped", []byte("1")))
		assertFailsWith(t, "a move onto a group", move(first, other), "already has a group")
		assertFailsWith(t, "a move onto itself", move(first, first), "is the same store")
		must(t, term.Check())

		must(t, move(first, second))
		assertFailsWith(t, "a second move from the old store", move(first, third), "has already moved")
		assertFailsWith(t, "another group's move onto the seal", move(other, first), "cannot take")
		must(t, nextOf(t, stranger.terms).Check())
		term = nextOf(t, start(t, second, baton.Config{ID: "b"}, 0).terms)
		must(t, errors.Join(term.Delete(ctx, "dropped"), term.Set(ctx, "added", []byte("2"))))

		must(t, move(second, third))
		must(t, move(third, first))
		back := nextOf(t, a.terms)
		assertPrevious(t, back, "b", true)
		assertValue(t, first.Client().Group("g"), "added", "2")
		if _, err := back.Get(ctx, "dropped"); !errors.Is(err, baton.ErrNoValue) {
			t.Errorf("a value that was deleted on another store: %v", err)
		}
	})
}
