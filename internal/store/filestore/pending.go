package filestore

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	mathrand "math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/support/durable"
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
func (g *group) revoke(own string, kinds ...pendingKind) error {
	names, err := list(g.folder)
	kinds = append(kinds, revoked)
	for _, name := range names {
		if name == filepath.Base(own) || !slices.ContainsFunc(kinds, func(kind pendingKind) bool { return strings.HasPrefix(name, string(kind)) }) {
			continue
		}
		// A folder goes at one stroke only by a rename.
		grave := filepath.Join(g.folder, string(revoked)+rand.Text())
		if err := ignoreMissing(os.Rename(filepath.Join(g.folder, name), grave)); err != nil {
			return err
		}
		_ = os.RemoveAll(grave) // The next writer removes it otherwise.
	}
	return err
}

// untilUnrevoked repeats a write whose pending file has been taken away.
func (g *group) untilUnrevoked(ctx context.Context, try func() error) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 32*time.Millisecond) {
		if err := g.store.usable(ctx); err != nil {
			return err
		}
		if err := try(); !errors.Is(err, fs.ErrNotExist) {
			return explain(err)
		}
		// Two writers can revoke each other; chance lets one go first.
		time.Sleep(mathrand.N(pause))
	}
}

// writeDurably syncs before the caller renames, or a power cut could leave an
// empty file.
func writeDurably(path string, data []byte) error { return durable.Create(path, data, fileMode) }
