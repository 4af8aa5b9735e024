package filestore

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/support/retry"
)

// pendingKind starts the name of a write that is about to be renamed into place.
// Renewals and values leave each other alone, so that neither can starve the other.
type pendingKind string

const (
	// pendingSwap leaves the holder as it is, and pendingEnd may not.
	pendingSwap   pendingKind = "next-swap-"
	pendingEnd    pendingKind = "next-end-"
	pendingValues pendingKind = "next-values-"
	revoked       pendingKind = "revoked-"
)

// revoke takes away the other writers' pending files, so that their renames fail.
func revoke(own string, kinds ...pendingKind) error {
	folder := filepath.Dir(own)
	names, err := list(folder)
	kinds = append(kinds, revoked)
	for _, name := range names {
		if name == filepath.Base(own) || !slices.ContainsFunc(kinds, func(kind pendingKind) bool { return strings.HasPrefix(name, string(kind)) }) {
			continue
		}
		// A folder goes at one stroke only by a rename.
		grave := filepath.Join(folder, string(revoked)+rand.Text())
		if err := ignoreMissing(os.Rename(filepath.Join(folder, name), grave)); err != nil {
			return err
		}
		_ = os.RemoveAll(grave) // The next writer removes it otherwise.
	}
	return err
}

// untilUnrevoked repeats a write whose pending file has been taken away. Two writers can
// revoke each other; the jitter lets one go first.
func (s *Store) untilUnrevoked(ctx context.Context, try func() error) error {
	backoff := retry.Backoff{First: 500 * time.Microsecond, Max: 32 * time.Millisecond}
	return explain(retry.Do(ctx, backoff, func(err error) bool { return !errors.Is(err, fs.ErrNotExist) }, func() error {
		if err := s.usable(ctx); err != nil {
			return err
		}
		return try()
	}))
}
