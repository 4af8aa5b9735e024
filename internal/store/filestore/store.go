// Package filestore keeps groups in a folder, for the processes of one host.
//
//	GROUP/lease.json        the record
//	GROUP/next-*            a record or entries about to be put in place
//	GROUP/members/KEY.json  a registration, which counts while KEY.lock is locked
//	GROUP/members/policy    touched by a broadcast, to wake the members
//	GROUP/FOLDER/NAME.json  an entry
//
// No process ever waits for a lock, so a frozen one blocks nobody. Files appear
// by rename, so a crash leaves none half written.
package filestore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/gofrs/flock"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/durable"
)

const (
	folderMode = 0o777
	fileMode   = 0o666
	// parallelWrites lets a file system join several syncs into one.
	parallelWrites = 16
	// A folder has no sessions to lose.
	onlySession = 1
)

// Store is a folder of groups.
type Store struct {
	root    string
	log     *slog.Logger
	watches store.Watches
	// open is done once the store is closed, which happens under mu.
	open  context.Context
	close context.CancelFunc

	mu sync.Mutex
	// locks has those of the registrations that were made here, by group and key.
	locks map[string]map[string]*flock.Flock
	// restores has an entry for each group whose record has been found to be a copy.
	restores map[string]restores
	// events is made on first use, because a user may have only a few.
	events *fsnotify.Watcher
	// polling is set if the kernel had none to spare.
	polling bool
	reading sync.WaitGroup
}

// Open checks that root, an absolute path, can hold a store. It creates nothing.
func Open(root string, log *slog.Logger) (*Store, error) {
	s := &Store{root: filepath.Clean(root), log: log, locks: make(map[string]map[string]*flock.Flock), restores: make(map[string]restores)}
	existing, info := s.nearestExisting()
	if info != nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is a file; give the file store a folder", existing)
	}
	kind, err := networkFileSystem(existing)
	if err != nil {
		return nil, fmt.Errorf("examine the file system of %s: %w", existing, err)
	}
	if kind != "" {
		return nil, fmt.Errorf("%s is on a network file system (%s), where two members could both be active; use a local folder, or ZooKeeper for several hosts", s.root, kind)
	}
	s.open, s.close = context.WithCancel(context.Background())
	return s, nil
}

// nearestExisting returns the root or the nearest of its parents that exists.
func (s *Store) nearestExisting() (string, fs.FileInfo) {
	for path := s.root; ; path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil || path == filepath.Dir(path) {
			return path, info
		}
	}
}

// Examine implements store.Driver.
func (s *Store) Examine(ctx context.Context, _ time.Duration) (diagnosis store.Diagnosis) {
	folder, _ := s.nearestExisting()
	probe := filepath.Join(folder, ".baton-doctor-"+rand.Text())
	diagnosis.Warn("a file store covers this host only")
	diagnosis.TimeWrites(ctx, func() error {
		if err := durable.Create(probe, nil, fileMode); err != nil {
			return explain(err)
		}
		return os.Remove(probe)
	})
	return diagnosis
}

// Info implements store.Driver.
func (s *Store) Info() store.Info { return store.Info{Name: URL(s.root), OneHost: true} }

// URL names the store in a folder.
func URL(root string) string {
	return (&url.URL{Scheme: "file", Path: filepath.ToSlash(root)}).String()
}

func (s *Store) path(names ...string) string { return filepath.Join(s.root, filepath.Join(names...)) }

// Close implements store.Driver.
func (s *Store) Close() error {
	s.mu.Lock()
	locks, events := s.locks, s.events
	s.close()
	s.locks, s.events = nil, nil
	s.mu.Unlock()
	var errs []error
	for group, keys := range locks {
		for key, lock := range keys {
			errs = append(errs, s.removeFiles(group, key), lock.Close())
		}
	}
	if events != nil {
		errs = append(errs, events.Close())
	}
	s.reading.Wait()
	return errors.Join(errs...)
}

func (s *Store) usable(ctx context.Context) error {
	if s.open.Err() != nil {
		return store.ErrClosed
	}
	return ctx.Err()
}

// list returns the sorted names in a folder. A missing one is empty.
func list(folder string) ([]string, error) {
	entries, err := os.ReadDir(folder)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, explain(ignoreMissing(err))
}

// listData returns the sorted names of a folder's data files, without the suffix.
func listData(folder string) (names []string, err error) {
	files, err := list(folder)
	for _, file := range files {
		if name, ok := strings.CutSuffix(file, dataSuffix); ok {
			names = append(names, name)
		}
	}
	return names, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// explain marks the errors that a person must mend.
func explain(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errReadOnly) || errors.Is(err, errNotFolder) || errors.Is(err, errIsFolder) {
		return fmt.Errorf("the file store %w: %w; give it a folder that this user may write, and that holds nothing else", store.ErrRefused, err)
	}
	return err
}
