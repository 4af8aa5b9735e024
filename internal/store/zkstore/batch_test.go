//go:build linux

package zkstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/testenv"
)

const batchSize = 256

// loadBatch returns a swap for each of many groups, from the record as it is now.
func loadBatch(t *testing.T, s *Store, watch bool) (swaps []store.Swap) {
	for i := range batchSize {
		swap := store.Swap{Group: fmt.Sprint("g", i), Epoch: "e", Data: store.Bytes(format.Encode(format.StoredRecord{Epoch: "e", Record: record}))}
		found, err := s.Load(testenv.Context(t), swap.Group, store.Query{Lease: 30 * time.Second, Watch: watch})
		testenv.Must(t, err)
		if swap.From = found.Revision; found.Data != nil {
			swap.From.Epoch = "e"
		}
		swaps = append(swaps, swap)
	}
	return swaps
}

func mustSwap(t *testing.T, s *Store, swaps []store.Swap) {
	t.Helper()
	for _, result := range s.Swap(testenv.Context(t), swaps) {
		testenv.Must(t, result.Err)
	}
}

func TestABatchIsOneCommitAndItsRefusalsDoNotCostTheirSquare(t *testing.T) {
	server, chroot := testenv.SharedZooKeeper(t), testenv.Chroot()
	s, admin := open(server.Address, chroot), server.Admin(t)
	defer s.Close()
	mustSwap(t, s, loadBatch(t, s, false))
	cost := func(swaps []store.Swap) int {
		before := server.Metric(t, "zk_bytes_received_count")
		mustSwap(t, s, swaps)
		return server.Metric(t, "zk_bytes_received_count") - before
	}
	accepted := cost(loadBatch(t, s, false))
	_, first, err := admin.Get(chroot + "/baton/g0/lease")
	testenv.Must(t, err)
	_, last, err := admin.Get(fmt.Sprintf("%s/baton/g%d/lease", chroot, batchSize-1))
	if testenv.Must(t, err); first.Mzxid != last.Mzxid {
		t.Error("the batch took more than one commit")
	}

	// There are no markers, so each swap has a step that is refused.
	swaps := loadBatch(t, s, false)
	for i := range swaps {
		swaps[i].ClearMarker = true
	}
	if refused := cost(swaps); accepted < batchSize || refused > 20*accepted {
		t.Errorf("the batch took %d bytes, and %d with refusals", accepted, refused)
	}
}

func TestAGroupThatIsDeniedFailsNoOtherOfItsBatch(t *testing.T) {
	server, chroot := testenv.SharedZooKeeper(t), testenv.Chroot()
	s, admin := open(server.Address, chroot), server.Admin(t)
	defer s.Close()
	mustSwap(t, s, loadBatch(t, s, false)[:6])
	admin.Put(chroot+"/baton/g7", "")
	for _, node := range []string{"g2/lease", "g7"} {
		_, err := admin.SetACL(chroot+"/baton/"+node, testenv.WorldACL(testenv.PermRead), -1)
		testenv.Must(t, err)
	}
	for i, result := range s.Swap(testenv.Context(t), loadBatch(t, s, false)[:10]) {
		if denied := i == 2 || i == 7; denied && !errors.Is(result.Err, store.ErrRefused) || !denied && result.Err != nil {
			t.Errorf("swap %d returned %v", i, result.Err)
		}
	}
}

func TestABatchAndItsWatchesMayExceedThePacketLimit(t *testing.T) {
	server, chroot := testenv.SharedZooKeeper(t), testenv.Chroot()+strings.Repeat("x", 5000)
	relay := testenv.NewRelay(t, server.Address)
	standby, holder := open(relay.Address, chroot), open(server.Address, chroot)
	defer standby.Close()
	defer holder.Close()
	mustSwap(t, holder, loadBatch(t, holder, false))
	var notified sync.WaitGroup
	for _, swap := range loadBatch(t, standby, true) {
		notified.Add(1)
		standby.Watch(swap.Group, func(n store.Notification) {
			if n.Change == format.RecordChanged {
				notified.Done()
			}
		})
	}
	relay.BlackHole()
	relay.Reset()
	mustSwap(t, holder, loadBatch(t, holder, false))
	relay.Heal()
	testenv.Await(t, "a notification for each group", notified.Wait)
}

func TestAHoldersLoadDoesNotWaitForThoseOfStandbys(t *testing.T) {
	s := open(testenv.SharedZooKeeper(t).Address, testenv.Chroot())
	defer s.Close()
	for range parallelCalls {
		s.standbys <- struct{}{}
	}
	_, err := s.Load(testenv.Context(t), "g", store.Query{Lease: time.Minute, Holder: true})
	testenv.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := s.Load(ctx, "g", store.Query{Lease: time.Minute}); !errors.Is(err, store.ErrBusy) {
		t.Errorf("a standby's load returned %v", err)
	}
}

func TestOnlyALaterConnectionMakesMembersLoadAgain(t *testing.T) {
	relay := testenv.NewRelay(t, testenv.SharedZooKeeper(t).Address)
	s := open(relay.Address, testenv.Chroot())
	defer s.Close()
	var notified atomic.Uint64
	s.Watch("g", func(store.Notification) { notified.Add(1) })
	for connection := range uint64(2) {
		testenv.Wait(t, "a load on a new connection", func() bool {
			found, err := s.Load(testenv.Context(t), "g", store.Query{Lease: time.Minute})
			return err == nil && found.Revision.Connection > connection
		})
		if notified.Load() != connection {
			t.Fatalf("%d notifications came with %d connections", notified.Load(), connection+1)
		}
		relay.Reset()
	}
}
