package filestore

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/durable"
)

var capital = regexp.MustCompile(`[A-Z]`)

// fileName marks capitals, which some file systems do not tell from small letters.
func fileName(entry string) string { return capital.ReplaceAllString(entry, "+$0") + dataSuffix }

// List implements store.Driver.
func (s *Store) List(ctx context.Context, folder store.Folder) ([]string, error) {
	if err := s.usable(ctx); err != nil {
		return nil, err
	}
	if folder.Group == "" {
		names, err := list(s.root)
		// The folder may hold other things too.
		return slices.DeleteFunc(names, func(name string) bool {
			return !exists(s.path(name, recordFile)) && !exists(s.path(name, membersFolder))
		}), err
	}
	retired := s.retired(folder)
	names, err := listData(s.path(folder.Group, folder.Name))
	for i, name := range names {
		names[i] = strings.ReplaceAll(name, "+", "")
	}
	if retired != nil && !slices.Contains(names, retired.Slot()) {
		names = append(names, retired.Slot())
	}
	return names, err
}

// retired returns the history's newest entry, whose file may not be there yet.
func (s *Store) retired(folder store.Folder) *format.HistoryEntry {
	if folder.Name != store.HistoryFolder {
		return nil
	}
	// The history is of most use when the record is damaged.
	record, _ := s.read(folder.Group)
	return record.Retired
}

// Get implements store.Driver.
func (s *Store) Get(ctx context.Context, folder store.Folder, names []string) (map[string][]byte, error) {
	if err := s.usable(ctx); err != nil {
		return nil, err
	}
	found, retired := make(map[string][]byte), s.retired(folder)
	for _, name := range names {
		if retired != nil && name == retired.Slot() {
			found[name] = format.Encode(retired)
		} else if data, err := os.ReadFile(s.path(folder.Group, folder.Name, fileName(name))); err == nil {
			found[name] = bytes.TrimSuffix(data, []byte{'\n'})
		} else if ignoreMissing(err) != nil {
			return nil, explain(err)
		}
	}
	return found, nil
}

// Put implements store.Driver.
func (s *Store) Put(ctx context.Context, folder store.Folder, entries []format.Value, fence func(store.Blob) error) error {
	return s.untilUnrevoked(ctx, func() error { return s.tryPut(folder, entries, fence) })
}

// tryPut is trySwap with a folder for its pending file. A swap that ends a term
// moves that folder away, and with it the means to rename anything into place.
func (s *Store) tryPut(folder store.Folder, entries []format.Value, fence func(store.Blob) error) error {
	// A writer that has already lost should not disturb its successor.
	if err := s.checkFence(folder.Group, fence); err != nil {
		return err
	}
	target, pending := s.path(folder.Group, folder.Name), s.path(folder.Group, string(pendingValues)+rand.Text())
	if err := errors.Join(os.MkdirAll(target, folderMode), os.Mkdir(pending, folderMode)); err != nil {
		return err
	}
	defer os.RemoveAll(pending)
	// Each is synced before its rename, or a power cut could leave an empty file.
	var writes errgroup.Group
	writes.SetLimit(parallelWrites)
	for _, entry := range entries {
		if entry.Data != nil {
			writes.Go(func() error { return durable.Create(filepath.Join(pending, fileName(entry.Key)), entry.Data, fileMode) })
		}
	}
	if err := writes.Wait(); err != nil {
		return err
	}
	if fence != nil {
		if err := errors.Join(revoke(pending, pendingEnd), s.checkFence(folder.Group, fence)); err != nil {
			return err
		}
	}
	for _, entry := range entries {
		from, to := filepath.Join(pending, fileName(entry.Key)), filepath.Join(target, fileName(entry.Key))
		if entry.Data == nil {
			from, to = to, from
		}
		if err := os.Rename(from, to); err != nil && (entry.Data != nil || exists(from)) {
			return err
		}
	}
	return durable.SyncFolder(target)
}

func (s *Store) checkFence(group string, fence func(store.Blob) error) error {
	if fence == nil {
		return nil
	}
	record, err := s.read(group)
	if err != nil {
		return err
	}
	return fence(record.data)
}
