package filestore

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/support/durable"
)

// Swap implements store.Driver.
func (s *Store) Swap(ctx context.Context, swaps []store.Swap) []store.Result {
	results := make([]store.Result, len(swaps))
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	for i, swap := range swaps {
		writes.Go(func() error {
			results[i].Err = s.untilUnrevoked(ctx, func() (err error) {
				results[i].Version, err = s.trySwap(swap)
				return err
			})
			return nil
		})
	}
	_ = writes.Wait() // Each swap has its own error.
	return results
}

// trySwap is a compare-and-swap without a lock. A writer announces itself with
// its pending file, deletes everyone else's, compares, and renames its own into
// place. Of two writers, one sees the other's file: either it deletes that file
// and the other's rename fails, or the rename came first and its compare fails.
func (s *Store) trySwap(swap store.Swap) (version string, err error) {
	// A writer that has already lost should not disturb the others.
	current, err := s.compare(swap)
	if err == nil && current.data == nil {
		err = os.MkdirAll(s.path(swap.Group), folderMode)
	}
	if err != nil {
		return "", err
	}
	next := fields{Written: clock.Now(), Retired: current.Retired}
	if swap.Seals {
		// It would hide an entry of the history that a move brings.
		next.Retired = nil
	}
	if next.Written == current.Written {
		next.Written++
	}
	if entry := new(format.HistoryEntry); json.Unmarshal(swap.History.Data, entry) == nil {
		next.Retired = entry
	}
	kind, rivals := pendingSwap, []pendingKind{pendingSwap, pendingEnd}
	if swap.EndsPuts {
		kind, rivals = pendingEnd, append(rivals, pendingValues)
	}
	pending := s.path(swap.Group, string(kind)+rand.Text())
	if version, err = writeRecord(pending, swap.Data, next); err == nil {
		err = s.commit(swap, pending, rivals)
	}
	if err != nil {
		_ = os.Remove(pending) // The next writer removes it otherwise.
		return "", err
	}
	// This follows the takeover, so that a swap that fails retires nothing. A crash or an
	// error costs one entry, which must not cost the term.
	if swap.History.Key != "" {
		_ = os.Mkdir(s.path(swap.Group, store.HistoryFolder), folderMode)
		_ = os.WriteFile(s.path(swap.Group, store.HistoryFolder, fileName(swap.History.Key)), append(slices.Clip(swap.History.Data), '\n'), fileMode)
	}
	if swap.Broadcast {
		_ = os.WriteFile(s.path(swap.Group, membersFolder, policyFile), []byte{'\n'}, fileMode) // Members look once per lease anyway.
	}
	// A power cut ends every term anyway, so only a takeover's token and a seal need outlive it.
	if swap.Marker != nil || swap.Seals {
		err = durable.SyncFolder(s.path(swap.Group))
	}
	return version, err
}

// writeRecord is durable.Create for a file that names itself.
func writeRecord(path string, record store.Blob, own fields) (version string, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return "", err
	}
	own.File = identity(file)
	object, err := json.Marshal(own)
	if err == nil {
		data := append(store.WithFields(record, string(object[1:len(object)-1])), '\n')
		version = versionOf(data)
		_, err = file.Write(data)
	}
	return version, errors.Join(err, file.Sync(), file.Close())
}

func (s *Store) commit(swap store.Swap, pending string, rivals []pendingKind) error {
	if err := revoke(pending, rivals...); err != nil {
		return err
	}
	if _, err := s.compare(swap); err != nil {
		return err
	}
	return os.Rename(pending, s.path(swap.Group, recordFile))
}

func (s *Store) compare(swap store.Swap) (stored, error) {
	current, err := s.read(swap.Group)
	if err == nil && (current.version != swap.From.Version || current.connection != swap.From.Connection) {
		err = store.ErrConflict
	}
	return current, err
}
