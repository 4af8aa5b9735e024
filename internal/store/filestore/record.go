package filestore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/support/durable"
)

const (
	recordFile = "lease.json"
	policyFile = "policy"
	// A folder has no connections or sessions to lose.
	onlyLink, onlySession = 1, 1
)

type fileRecord struct {
	format.StoredRecord
	// Written is the host's uptime at the swap. It serves as the version, and
	// tells the record's age whatever the wall clock does.
	Written time.Duration `json:"written_ns"`
	// Retired is the term before. A reader may see the takeover before that term's own file.
	Retired *format.HistoryEntry `json:"retired,omitempty"`
}

func (r *fileRecord) revision() format.Revision {
	if r == nil {
		return format.Revision{Connection: onlyLink}
	}
	return format.Revision{Epoch: r.Epoch, Version: fmt.Sprint(int64(r.Written)), Connection: onlyLink}
}

// load returns the record, or nil if there is none.
func (g *group) load() (*fileRecord, error) {
	path := filepath.Join(g.folder, recordFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, explain(ignoreMissing(err))
	}
	record := new(fileRecord)
	if err := format.Decode(path, data, record); err != nil {
		return nil, err
	}
	return record, nil
}

func (g *group) Read(ctx context.Context, watch bool) (format.Snapshot, error) {
	if err := g.store.usable(ctx); err != nil {
		return format.Snapshot{}, err
	}
	if watch {
		g.watcher.WatchRecord()
		g.store.follow(g.folder)
	}
	// The trace is looked for first: a new group gets its record before its seats.
	trace := exists(g.members)
	record, err := g.load()
	snapshot := format.Snapshot{Revision: record.revision(), Remnant: trace && record == nil, Session: onlySession}
	if record != nil {
		snapshot.Record = &record.Record
	}
	return snapshot, err
}

func (g *group) Swap(ctx context.Context, swap format.Swap) (revision format.Revision, err error) {
	err = g.untilUnrevoked(ctx, func() (err error) {
		revision, err = g.trySwap(swap)
		return err
	})
	return revision, err
}

// trySwap is a compare-and-swap without a lock. A writer announces itself with
// its pending file, deletes everyone else's, compares, and renames its own into
// place. Of two writers, one sees the other's file: either it deletes that file
// and the other's rename fails, or the rename came first and its compare fails.
func (g *group) trySwap(swap format.Swap) (format.Revision, error) {
	// A writer that has already lost should not disturb the others.
	current, err := g.compare(swap.From.Revision)
	if err != nil {
		return format.Revision{}, err
	}
	next := &fileRecord{
		StoredRecord: format.StoredRecord{Epoch: swap.From.Revision.Epoch, Record: swap.To},
		Written:      clock.Now(),
	}
	past, retires := swap.Retires()
	if retires {
		next.Retired = &past
	} else if current != nil {
		next.Retired = current.Retired
	}
	if fmt.Sprint(int64(next.Written)) == swap.From.Revision.Version {
		next.Written++
	}
	if next.Epoch == "" {
		next.Epoch = rand.Text()
		if err := os.MkdirAll(g.folder, folderMode); err != nil {
			return format.Revision{}, err
		}
	}
	kind, rivals := pendingSwap, []pendingKind{pendingSwap, pendingEnd}
	if !swap.Renews() && !swap.UpdatesPolicy() {
		kind, rivals = pendingEnd, append(rivals, pendingValues)
	}
	pending := filepath.Join(g.folder, string(kind)+rand.Text())
	err = writeDurably(pending, format.Encode(next))
	if err == nil {
		err = g.commit(pending, rivals, swap.From.Revision)
	}
	if err != nil {
		_ = os.Remove(pending) // The next writer removes it otherwise.
		return format.Revision{}, err
	}
	if retires {
		g.remember(past)
	}
	if swap.UpdatesPolicy() {
		_ = os.WriteFile(filepath.Join(g.members, policyFile), []byte{'\n'}, fileMode) // Members look once per lease anyway.
	}
	// A power cut ends every term anyway, so only the token need outlive it.
	if swap.Takes() {
		err = durable.SyncFolder(g.folder)
	}
	return next.revision(), err
}

func (g *group) commit(pending string, rivals []pendingKind, expected format.Revision) error {
	if err := g.revoke(pending, rivals...); err != nil {
		return err
	}
	if _, err := g.compare(expected); err != nil {
		return err
	}
	return os.Rename(pending, filepath.Join(g.folder, recordFile))
}

func (g *group) compare(expected format.Revision) (*fileRecord, error) {
	current, err := g.load()
	if errors.Is(err, format.ErrUnreadable) || err == nil && current.revision() != expected {
		return nil, store.ErrConflict
	}
	return current, err
}

func (g *group) Inspect(ctx context.Context) (format.Inspection, error) {
	var inspection format.Inspection
	seats, err := g.liveSeats(ctx)
	if err != nil {
		return inspection, err
	}
	for _, seat := range seats {
		inspection.Members = append(inspection.Members, seat.member)
	}
	record, err := g.load()
	inspection.Revision = record.revision()
	if record != nil {
		inspection.Record, inspection.Age = &record.Record, clock.Now()-record.Written
	}
	return inspection, err
}
