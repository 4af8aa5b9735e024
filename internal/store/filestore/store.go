// Package filestore keeps groups in a folder, for the processes of one host.
//
//	GROUP/lease.json        the record
//	GROUP/next-*            a record or values about to be put in place
//	GROUP/members/KEY.json  a seat, which counts while KEY.lock is locked
//	GROUP/members/policy    touched after a change of policy, to wake the members
//	GROUP/history/NN.json   a ring of past terms
//	GROUP/SPACE/KEY.json    a value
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
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

const (
	folderMode = 0o777
	fileMode   = 0o666
)

// Store is a folder of groups.
type Store struct {
	root string
	log  *slog.Logger

	mu      sync.Mutex
	closed  bool
	handles map[*group]bool
	// locks holds the lock of each seat taken here, by its path without a suffix.
	locks map[string]seatLock
	// notices is made on first use, because a user may have only a few.
	notices *fsnotify.Watcher
	// stopPolling is set if the kernel had none to spare.
	stopPolling chan struct{}
	reading     sync.WaitGroup
}

// Open checks that root, an absolute path, can hold a store. It creates nothing.
func Open(root string, log *slog.Logger) (*Store, error) {
	s := &Store{root: filepath.Clean(root), log: log, handles: make(map[*group]bool), locks: make(map[string]seatLock)}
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

// Examine implements store.Store.
func (s *Store) Examine(ctx context.Context, _ time.Duration) (diagnosis store.Diagnosis) {
	folder, _ := s.nearestExisting()
	probe := filepath.Join(folder, ".baton-doctor-"+rand.Text())
	diagnosis.Warn("a file store covers this host only")
	diagnosis.TimeWrites(ctx, func() error {
		if err := writeDurably(probe, nil); err != nil {
			return explain(err)
		}
		return os.Remove(probe)
	})
	return diagnosis
}

// Name implements store.Store.
func (s *Store) Name() string { return URL(s.root) }

// URL names the store in a folder.
func URL(root string) string {
	return (&url.URL{Scheme: "file", Path: filepath.ToSlash(root)}).String()
}

// OneHost implements store.OneHost.
func (*Store) OneHost() {}

// Group implements store.Store.
func (s *Store) Group(name string, options store.GroupOptions) store.Group {
	folder := filepath.Join(s.root, name)
	g := &group{
		store: s, folder: folder, members: filepath.Join(folder, membersFolder),
		watcher: store.Watcher{Notify: options.Notify},
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handles[g] = true
	return g
}

// Groups implements store.Store.
func (s *Store) Groups(ctx context.Context) ([]string, error) {
	if err := s.usable(ctx); err != nil {
		return nil, err
	}
	entries, err := list(s.root)
	var names []string
	for _, name := range entries {
		// The folder may hold other things too.
		if exists(filepath.Join(s.root, name, recordFile)) || exists(filepath.Join(s.root, name, membersFolder)) {
			names = append(names, name)
		}
	}
	return names, err
}

// Close implements store.Store.
func (s *Store) Close() error {
	s.mu.Lock()
	locks, notices := s.locks, s.notices
	if s.stopPolling != nil && !s.closed {
		close(s.stopPolling)
	}
	s.closed, s.locks, s.notices = true, nil, nil
	s.mu.Unlock()
	s.each(func(g *group) { g.watcher.Tell(format.Reconnected) })
	var errs []error
	for seat, lock := range locks {
		errs = append(errs, removeSeatFiles(seat), lock.Close())
	}
	if notices != nil {
		errs = append(errs, notices.Close())
	}
	s.reading.Wait()
	return errors.Join(errs...)
}

func (s *Store) usable(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return store.ErrClosed
	}
	return ctx.Err()
}

// group is a handle on one group's folder.
type group struct {
	store   *Store
	folder  string
	members string
	watcher store.Watcher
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
