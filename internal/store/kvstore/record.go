package kvstore

import (
	"bytes"
	"context"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// A seat outlasts any connection, so there is no session to lose.
const onlySession = 1

type serverRecord struct {
	format.StoredRecord
	// Write makes the bytes of each swap unique, so that comparing them compares revisions.
	Write string `json:"write"`
}

// stored is a record as it was read or written. Its data is nil if there is none.
type stored struct {
	format.Snapshot
	data []byte
	age  time.Duration
}

func newStored(l *link, epoch string, record format.Record, data []byte) stored {
	sum := fnv.New64a()
	_, _ = sum.Write(data) // It cannot fail.
	revision := format.Revision{Epoch: epoch, Version: fmt.Sprint(sum.Sum64()), Connection: l.number}
	return stored{Snapshot: format.Snapshot{Revision: revision, Record: &record, Session: onlySession}, data: data}
}

func encodeRecord(l *link, epoch string, record format.Record) stored {
	return newStored(l, epoch, record, format.Encode(serverRecord{format.StoredRecord{Epoch: epoch, Record: record}, newID()}))
}

func (g *group) load(ctx context.Context, l *link) (stored, error) {
	entries, err := l.Read(ctx, Records, []string{g.name})
	if err != nil {
		return stored{}, err
	}
	g.last = stored{Snapshot: format.Snapshot{Revision: format.Revision{Connection: l.number}, Session: onlySession}}
	if len(entries) > 0 {
		var record serverRecord
		if err := format.Decode("the entry "+g.name+" in the bucket "+Records, entries[0].Data, &record); err != nil {
			return stored{}, err
		}
		g.last = newStored(l, record.Epoch, record.Record, entries[0].Data)
		// A write may commit between the server's look at its clock and at the entry.
		if g.last.age = entries[0].Age; g.last.age > -time.Second {
			g.last.age = max(g.last.age, 0)
		}
	}
	return g.last, nil
}

func (g *group) Read(ctx context.Context, watch bool) (format.Snapshot, error) {
	if watch {
		g.watcher.WatchRecord()
		g.store.watch()
	}
	return call(ctx, g.store, func(ctx context.Context, l *link) (format.Snapshot, error) {
		if err := l.refresh(ctx); err != nil {
			return format.Snapshot{}, err
		}
		// The record is at least as new as these.
		recovery, now := l.probe.recovery()
		found, err := g.load(ctx, l)
		if err == nil && found.Record == nil {
			found, err = g.findTrace(ctx, l, found)
		}
		if err == nil && g.member {
			err = g.vouch(ctx, l, found)
		}
		recovery.Guessed = l.probe.guessed()
		if found.Recovery, found.Time = recovery, now; l.afterOutage {
			found.SinceOutage = max(time.Since(l.born), 1)
		}
		return found.Snapshot, err
	})
}

func (g *group) findTrace(ctx context.Context, l *link, absent stored) (stored, error) {
	for _, bucket := range []string{g.members(), g.history()} {
		keys, err := l.Keys(ctx, bucket)
		if err != nil {
			return stored{}, err
		} else if len(keys) > 0 {
			// A new group gets its record before its seats.
			found, err := g.load(ctx, l)
			found.Remnant = found.Record == nil
			return found, err
		}
	}
	return absent, nil
}

// vouch makes sure that the replicas have what a member has read. It would otherwise take
// a swap that they never confirmed for done, or start to wait out a lease on a new
// primary while they still confirm the holder's renewals to the old one.
func (g *group) vouch(ctx context.Context, l *link, found stored) error {
	if l.vouched && g.unsureSwap == nil {
		return nil
	}
	edits := append(l.probe.stamp(), Edit{Bucket: marks, Key: "barrier", Data: mark()})
	if _, err := l.Write(ctx, Write{Edits: edits, Durable: true}); err != nil {
		return err
	}
	l.probe.stamped = true
	if l.vouched = true; !bytes.Equal(g.unsureSwap, found.data) {
		g.unsureSwap = nil
	}
	return nil
}

func (g *group) Swap(ctx context.Context, swap format.Swap) (format.Revision, error) {
	return call(ctx, g.store, func(ctx context.Context, l *link) (none format.Revision, err error) {
		from := swap.From.Revision
		if from.Connection == l.number && from != g.last.Revision {
			if _, err := g.load(ctx, l); err != nil && !isVerdict(err) {
				return none, err
			}
		}
		if from.Connection != l.number || from != g.last.Revision {
			return none, store.ErrConflict
		}
		if from.Epoch == "" {
			from.Epoch = newID()
		}
		next := encodeRecord(l, from.Epoch, swap.To)
		write := Write{Guard: &Guard{g.name, g.last.data, next.data}, Durable: true}
		if past, retires := swap.Retires(); retires {
			write.Edits = []Edit{{Bucket: g.history(), Key: past.Slot(), Data: format.Encode(past)}}
		}
		change := notice{group: g.name, kind: ofRecord}
		if swap.UpdatesPolicy() {
			change.kind = ofPolicy
		}
		switch applied, err := l.announce(ctx, write, change); {
		case err != nil:
			g.unsureSwap = g.last.data
			return none, err
		case !applied:
			return none, store.ErrConflict
		}
		g.last, g.unsureSwap = next, nil
		return next.Revision, nil
	})
}

func (g *group) history() string { return g.bucket("history") }

func (g *group) History(ctx context.Context) ([]format.HistoryEntry, error) {
	entries, err := call(ctx, g.store, func(ctx context.Context, l *link) ([]Entry, error) { return l.Read(ctx, g.history(), nil) })
	var terms []format.HistoryEntry
	for _, entry := range entries {
		var past format.HistoryEntry
		if format.Decode(entry.Key, entry.Data, &past) == nil {
			terms = append(terms, past)
		}
	}
	return terms, err
}

func (g *group) Inspect(ctx context.Context) (format.Inspection, error) {
	return call(ctx, g.store, func(ctx context.Context, l *link) (inspection format.Inspection, err error) {
		seats, _, err := g.seats(ctx, l, nil)
		if err != nil {
			return inspection, err
		}
		for _, seat := range seats {
			inspection.Members = append(inspection.Members, seat.Member)
		}
		found, err := g.load(ctx, l)
		inspection.Snapshot, inspection.Age = found.Snapshot, found.age
		return inspection, err
	})
}
