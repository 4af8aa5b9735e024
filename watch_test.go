package baton_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/batontest"
)

// sighting is what a watch yielded, and when. Its active is empty for an error too.
type sighting struct {
	active string
	err    error
	at     time.Time
}

func watch(t *testing.T, client *baton.Client) <-chan sighting {
	seen := make(chan sighting, 100)
	ctx, stop := context.WithCancel(t.Context())
	t.Cleanup(stop)
	go func() {
		for status, err := range client.Group("g").Watch(ctx) {
			s := sighting{err: err, at: time.Now()}
			if status.Active != nil {
				s.active = status.Active.ID
			}
			seen <- s
		}
	}()
	synctest.Wait()
	return seen
}

func TestAWatchThatIsCutOffSaysSoBeforeASuccessorStarts(t *testing.T) {
	for _, lease := range []time.Duration{200 * time.Millisecond, time.Second, 4 * time.Second, lease} {
		for sixteenths := range time.Duration(8) {
			t.Run(fmt.Sprint(lease, " ", int(sixteenths)), func(t *testing.T) {
				bubble(t, func(t *testing.T, store *batontest.Store) {
					a := start(t, store, baton.Config{ID: "a", Lease: lease}, 0)
					b := start(t, store, baton.Config{ID: "b", Lease: lease}, 0)
					observer := store.Client()
					seen := watch(t, observer)
					time.Sleep(3*lease + sixteenths*lease/16)
					if first := nextOf(t, seen); first.active != "a" || len(seen) > 0 {
						t.Fatalf("saw %+v and %d more, while nothing changed", first, len(seen))
					}
					store.Disconnect(a.client)
					store.Disconnect(observer)
					told, successor := nextOf(t, seen), nextOf(t, b.terms)
					if warning := successor.began.Sub(told.at); told.err == nil || warning < lease/10 {
						t.Errorf("saw %+v, %v before the successor", told, warning)
					}
					store.Reconnect(observer)
					if next := nextOf(t, seen); next.active != "b" {
						t.Errorf("after the outage, saw %+v", next)
					}
				})
			})
		}
	}
}

func TestAWatchSeesADeadHoldersTermEndWithNoError(t *testing.T) {
	bubble(t, func(t *testing.T, store *batontest.Store) {
		a := start(t, store, baton.Config{ID: "a"}, 0)
		seen := watch(t, store.Client())
		nextOf(t, seen)
		time.Sleep(lease / 4)
		synctest.Wait()
		renewed := time.Now()
		store.Disconnect(a.client)
		next := nextOf(t, seen)
		if assertAfter(t, "the end of the term", renewed, next.at, lease*9/10); next.err != nil || next.active != "" {
			t.Errorf("saw %+v", next)
		}
	})
}
