package filestore

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/durable"
)

// Contents implements store.Driver.
func (s *Store) Contents(ctx context.Context, group string) (store.Contents, error) {
	if err := s.usable(ctx); err != nil {
		return store.Contents{}, err
	}
	names, err := list(s.path(group))
	return store.Contents{Folders: names}, err
}

// Remove implements store.Driver.
func (s *Store) Remove(ctx context.Context, group string, from format.Revision, keepRecord bool) error {
	err := s.untilUnrevoked(ctx, func() error { return s.tryRemove(store.Swap{Group: group, From: from}, keepRecord) })
	if err != nil || keepRecord {
		return err
	}
	// This fails if a new member has come, or if the folder has files that are not baton's.
	_ = os.Remove(s.path(group))
	return explain(durable.SyncFolder(s.root))
}

// tryRemove is trySwap with a folder for its pending file, into which it renames what it deletes.
// Any swap takes that folder away first.
func (s *Store) tryRemove(expected store.Swap, keepRecord bool) error {
	if _, err := s.compare(expected); err != nil {
		return err
	}
	pending := s.path(expected.Group, string(pendingEnd)+rand.Text())
	if err := os.Mkdir(pending, folderMode); err != nil {
		return err
	}
	defer os.RemoveAll(pending)
	if err := revoke(pending, pendingSwap, pendingEnd, pendingValues); err != nil {
		return err
	}
	if _, err := s.compare(expected); err != nil {
		return err
	}
	names, err := list(s.path(expected.Group))
	names = slices.DeleteFunc(names, func(name string) bool { return name != membersFolder && !store.IsFolder(name) })
	if !keepRecord {
		names = append(names, recordFile)
	}
	for _, name := range names {
		if err == nil {
			err = os.Rename(s.path(expected.Group, name), filepath.Join(pending, name))
		}
	}
	return err
}
