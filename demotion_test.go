package baton_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
)

func untilDone(ctx context.Context, _ *baton.Term) error {
	<-ctx.Done()
	return nil
}

func TestAnOnStandbyThatFailsAsRunEndsStaysPending(t *testing.T) {
	for name, sameMember := range map[string]bool{"the same member": true, "another process": false} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, store *batontest.Store) {
				var stuck switchable
				stuck.down.Store(true)
				var first int64
				var undone atomic.Int64
				config := baton.Config{ID: "a", OnStandby: func(ctx context.Context, term *baton.Term) error {
					undone.Store(term.Token())
					return stuck.health().Check(ctx)
				}}
				a := newMember(t, store, config)
				err := a.Run(t.Context(), func(_ context.Context, term *baton.Term) error { first = term.Token(); return nil })
				if err == nil || !strings.Contains(err.Error(), "may still be active") {
					t.Errorf("Run returned %v", err)
				}
				start(t, store, baton.Config{ID: "b"}, 0)
				if undone.Store(0); !sameMember {
					a = newMember(t, store, config)
				}
				ctx, leave := context.WithTimeout(t.Context(), time.Hour)
				defer leave()
				result := make(chan error)
				go func() { result <- a.Run(ctx, untilDone) }()
				for _, wantHealthy := range []bool{false, true} {
					time.Sleep(time.Minute)
					synctest.Wait()
					status, _ := a.Group().Status(ctx)
					if len(status.Members) != 2 || status.Members[1].Healthy != wantHealthy || undone.Load() != first {
						t.Errorf("after OnStandby for term %d of %d, the status is %+v", undone.Load(), first, status)
					}
					stuck.down.Store(false)
				}
				if err := <-result; err != nil {
					t.Errorf("once the hook had succeeded, Run returned %v", err)
				}
			})
		})
	}
}

func TestAPanicInARepeatedOnStandbyLeavesTheGroup(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		calls := 0
		a := newMember(t, store, baton.Config{ID: "a", OnStandby: func(context.Context, *baton.Term) error {
			if calls++; calls > 1 {
				panic("broken")
			}
			return errors.New("stuck")
		}})
		time.AfterFunc(time.Second, func() { store.Handover("g") })
		func() {
			defer func() { _ = recover() }()
			t.Errorf("Run returned %v", a.Run(t.Context(), untilDone))
		}()
		if status, err := a.Group().Status(t.Context()); err != nil || len(status.Members) != 0 {
			t.Errorf("the status is %+v, %v", status, err)
		}
	})
}

func TestAPendingDemotionIsReportedBesideTheWorksError(t *testing.T) {
	for _, once := range []bool{false, true} {
		bubble(t, func(t *testing.T, store *batontest.Store) {
			failed := errors.New("failed")
			a := newMember(t, store, baton.Config{Once: once, OnStandby: func(context.Context, *baton.Term) error { return errors.New("stuck") }})
			err := a.Run(t.Context(), func(context.Context, *baton.Term) error { return failed })
			if !errors.Is(err, failed) || !errors.Is(err, baton.ErrDemotionPending) {
				t.Errorf("with Once %v, Run returned %v", once, err)
			}
		})
	}
}
