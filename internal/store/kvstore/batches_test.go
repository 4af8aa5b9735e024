//go:build linux

package kvstore_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/testenv"
)

// Together the calls are more than one request may hold, and the groups more than one poll reads.
func TestEachOfManyGroupsIsServedAndNotified(t *testing.T) {
	onEachServer(t, func(t *testing.T, _ string, place testenv.Place) {
		const groups = 300
		writer, follower := open(t, place.URL()), open(t, place.URL())
		large := strings.Repeat("x", 1000)
		var members sync.WaitGroup
		for i := range groups {
			members.Go(func() {
				ctx, name := testenv.Context(t), fmt.Sprint("g", i)
				var changes atomic.Uint32
				h := handle{writer.Group(name, group.Options{Lease: time.Minute}), t}
				f := follower.Group(name, group.Options{Notify: func(change format.Change) { changes.Or(uint32(change)) }})
				_, watchErr := f.Candidates(ctx, true)
				swapErr := h.swap(h.read(), int64(i))
				registered, err := h.Register(ctx, format.Member{ID: name, Process: "p", Lease: 60_000, Address: large})
				if err := errors.Join(watchErr, swapErr, err); err != nil {
					t.Error(err)
					return
				}
				testenv.Wait(t, "a notification", func() bool { return format.Change(changes.Load())&format.MembersChanged != 0 })
				if seen, err := f.Inspect(ctx); err != nil || seen.Record.Token != int64(i) || len(seen.Members) != 1 || seen.Members[0].ID != name {
					t.Errorf("%s has %+v: %v", name, seen, err)
				}
				err = h.Unregister(ctx, registered.Registration)
				if left, _ := f.Keys(ctx, "members"); err != nil || len(left) > 0 {
					t.Errorf("%s has %q left: %v", name, left, err)
				}
			})
		}
		members.Wait()
	})
}

func TestClientsThatSwapTheSameGroupsInOppositeOrdersWinEachOnce(t *testing.T) {
	onEachServer(t, func(t *testing.T, _ string, place testenv.Place) {
		const groups = 100
		drivers := []store.Driver{backendAt(t, place.URL()).Open(), backendAt(t, place.URL()).Open()}
		// The first round creates the records, and the later ones replace them, in several requests.
		for round := range 3 {
			var wins [groups]atomic.Int32
			var batches [2][]store.Swap
			for i := range groups {
				for client, d := range drivers {
					found, err := d.Load(testenv.Context(t), strconv.Itoa(i), store.Query{})
					testenv.Must(t, err)
					if found.Data != nil {
						found.Revision.Epoch = "e"
					}
					data := fmt.Appendf(nil, `{"padding":"%s"}`, strings.Repeat("x", 2000))
					batches[client] = append(batches[client], store.Swap{Group: strconv.Itoa(i), From: found.Revision, Epoch: "e", Data: store.Bytes(data)})
				}
			}
			slices.Reverse(batches[1])
			var clients sync.WaitGroup
			for client, swaps := range batches {
				clients.Go(func() {
					for i, result := range drivers[client].Swap(testenv.Context(t), swaps) {
						if number, _ := strconv.Atoi(swaps[i].Group); result.Err == nil {
							wins[number].Add(1)
						} else if !errors.Is(result.Err, store.ErrConflict) {
							t.Error(result.Err)
						}
					}
				})
			}
			clients.Wait()
			for i := range wins {
				if count := wins[i].Load(); count != 1 {
					t.Errorf("in round %d, %d swaps of group %d were applied", round, count, i)
				}
			}
		}
	})
}
