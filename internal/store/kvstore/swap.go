package kvstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

// swap is a store.Swap as it is sent.
type swap struct {
	Write
	connection   uint64
	notification notification
}

func newSwap(from store.Swap) swap {
	s := swap{Write{Group: from.Group, Becomes: withWriteID(from.Data)}, from.From.Connection, notification{group: from.Group, kind: ofRecord}}
	if from.From.Epoch != "" {
		s.Is = []byte(from.From.Version)
	}
	if from.History.Key != "" {
		s.Edits = []Edit{{Key: Key{bucketOf(from.Group, store.HistoryFolder), from.History.Key}, Data: from.History.Data}}
	}
	if from.Broadcast {
		s.notification.kind = ofPolicy
	}
	return s
}

func (d *driver) Swap(ctx context.Context, swaps []store.Swap) []store.Result {
	all := make([]swap, len(swaps))
	for i, s := range swaps {
		all[i] = newSwap(s)
	}
	results := make([]store.Result, 0, len(swaps))
	for some := range chunks(all) {
		known, err := call(ctx, d.first, func(ctx context.Context, c *connection) (map[string]store.Result, error) {
			return d.swapAll(ctx, c, some)
		})
		for _, s := range some {
			result, ok := known[s.Group]
			if !ok {
				result.Err = cmp.Or(err, store.ErrConflict)
			}
			results = append(results, result)
		}
	}
	return results
}

// swapAll returns, by group, the results of the swaps that were applied and confirmed, or whose records are locked.
func (d *driver) swapAll(ctx context.Context, c *connection, swaps []swap) (map[string]store.Result, error) {
	var writes []Write
	for _, s := range swaps {
		// A record that another connection has read may be from before a restore.
		if s.connection == c.number {
			writes = append(writes, c.notifying(s.Write, s.notification))
		}
	}
	if len(writes) == 0 {
		return nil, nil
	}
	began, results := time.Now(), make(map[string]store.Result, len(writes))
	applied, err := c.Commit(ctx, Batch{Writes: writes, Durable: true, Swaps: true, ShortLockWait: true})
	if errors.Is(err, ErrLockWait) {
		var locked []Key
		if locked, err = c.lockedRecords(ctx, writes); err != nil {
			return nil, err
		}
		for _, key := range locked {
			results[key.Name] = store.Result{Err: errRecordLocked}
		}
		if writes = slices.DeleteFunc(writes, func(w Write) bool { return results[w.Group].Err != nil }); len(writes) == 0 {
			return results, nil
		}
		applied, err = c.Commit(ctx, Batch{Writes: writes, Durable: true, Swaps: true})
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for i, write := range writes {
		if err != nil {
			d.pendingSwaps[write.Group] = string(write.Is)
		} else if applied[i] {
			results[write.Group] = store.Result{Version: string(write.Becomes)}
			delete(d.pendingSwaps, write.Group)
			d.first.noteCommit(time.Since(began))
		}
	}
	return results, err
}

var errRecordLocked = errors.New("another SQL session keeps the group's record locked, or has just deleted it; end its transaction")

// lockedRecords returns those that the writes would replace, and that stay locked.
// It looks several times, because each fenced write locks a record for a moment.
func (c *connection) lockedRecords(ctx context.Context, writes []Write) (locked []Key, err error) {
	const looks, pause = 10, 2 * time.Millisecond
	for _, write := range writes {
		if write.Is != nil {
			locked = append(locked, recordKey(write.Group))
		}
	}
	for i := 0; i < looks && len(locked) > 0; i++ {
		retry.Sleep(ctx, pause)
		free, err := c.Conn.(Locker).Unlocked(ctx, locked)
		if err != nil {
			return nil, err
		}
		for _, entry := range free {
			locked = slices.DeleteFunc(locked, func(key Key) bool { return key == entry.Key })
		}
	}
	return locked, nil
}
