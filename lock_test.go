package baton_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
)

func assertIs(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s: got the error %v, want %v", what, err, want)
	}
}

// hour bounds a call, as members that renew would keep virtual time going for ever.
func hour(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	t.Cleanup(cancel)
	return ctx
}

func never(t *testing.T) func(context.Context, *baton.Term) error {
	return func(context.Context, *baton.Term) error {
		t.Error("the work was called")
		return nil
	}
}

func TestLocksAreServedInTurn(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		group, failure := store.Client().Group("g"), errors.New("failed")
		var callers sync.WaitGroup
		var order []int
		var last int64
		for i := range 5 {
			callers.Go(func() {
				assertIs(t, "Lock", group.Lock(hour(t), baton.LockConfig{}, func(_ context.Context, term *baton.Term) error {
					if term.Token() <= last {
						t.Errorf("the token %d follows %d", term.Token(), last)
					}
					order, last = append(order, i), term.Token()
					time.Sleep(3 * lease)
					order = append(order, i)
					return failure
				}), failure)
			})
			time.Sleep(time.Second)
		}
		if callers.Wait(); fmt.Sprint(order) != "[0 0 1 1 2 2 3 3 4 4]" {
			t.Errorf("the order was %v", order)
		}
	})
}

func TestTheWaitForALockIsLimitedButNotTheWork(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		group := store.Client().Group("g")
		assertIs(t, "the holder", group.Lock(hour(t), baton.LockConfig{Wait: -1}, func(ctx context.Context, _ *baton.Term) error {
			for _, wait := range []time.Duration{-1, time.Minute} {
				began := time.Now()
				assertIs(t, "a wait", group.Lock(ctx, baton.LockConfig{Wait: wait}, never(t)), baton.ErrLocked)
				assertAfter(t, "giving up", began, time.Now(), max(wait, 0))
			}
			short, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			assertIs(t, "a context", group.Lock(short, baton.LockConfig{}, never(t)), context.DeadlineExceeded)
			assertIs(t, "an ended context", group.Lock(short, baton.LockConfig{}, never(t)), context.DeadlineExceeded)
			return ctx.Err()
		}), nil)
		assertIs(t, "pausing", group.Pause(hour(t)), nil)
		assertIs(t, "a paused group", group.Lock(hour(t), baton.LockConfig{ID: "other", Wait: time.Second}, never(t)), baton.ErrLocked)
	})
}

func TestALostLockIsAnErrorAndIsFreeAfterItsLease(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		client := store.Client()
		assertIs(t, "the holder", client.Group("g").Lock(hour(t), baton.LockConfig{}, func(ctx context.Context, _ *baton.Term) error {
			store.Disconnect(client)
			<-ctx.Done()
			return nil
		}), baton.ErrTermLost)
		time.Sleep(lease)
		synctest.Wait()
		assertIs(t, "the next caller", store.Client().Group("g").Lock(hour(t), baton.LockConfig{Wait: -1}, func(_ context.Context, term *baton.Term) error {
			if _, clean := term.Previous(); clean {
				t.Error("the lost lock counts as clean")
			}
			return nil
		}), nil)
	})
}

func TestWorkThatItsCallerCutsShortHasFailed(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		ctx, cancel := context.WithTimeout(hour(t), time.Minute)
		defer cancel()
		assertIs(t, "Lock", store.Client().Group("g").Lock(ctx, baton.LockConfig{}, func(ctx context.Context, _ *baton.Term) error {
			<-ctx.Done()
			return nil
		}), context.DeadlineExceeded)
	})
}

func TestACallerThatGivesUpDuringAnOutageLeavesNoRegistration(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		group, client := store.Client().Group("g"), store.Client()
		assertIs(t, "the holder", group.Lock(hour(t), baton.LockConfig{}, func(ctx context.Context, _ *baton.Term) error {
			time.AfterFunc(time.Second, func() { store.Disconnect(client) })
			short, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			assertIs(t, "the caller", client.Group("g").Lock(short, baton.LockConfig{}, never(t)), context.DeadlineExceeded)
			store.Reconnect(client)
			time.Sleep(5 * time.Second) // The longest pause between the client's tries, in virtual time.
			status, err := group.Status(ctx)
			if len(status.Members) != 1 {
				t.Errorf("the members are %+v", status.Members)
			}
			return err
		}), nil)
	})
}
