package filestore

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/fsnotify/fsnotify"

	"github.com/baton-ha/baton/internal/store"
)

// follow asks the kernel for a folder's changes. It is called before every
// watched read, because the folder may have been made anew.
func (s *Store) follow(folder string) error {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return store.ErrClosed
	}
	if s.notices == nil {
		notices, err := fsnotify.NewWatcher()
		if err != nil {
			s.mu.Unlock()
			return watchError(folder, err)
		}
		s.notices = notices
		s.reading.Go(func() { s.dispatch(notices) })
	}
	notices := s.notices
	s.mu.Unlock()
	if err := ignoreMissing(notices.Add(folder)); err != nil {
		return watchError(folder, err)
	}
	return nil
}

func watchError(folder string, err error) error {
	return fmt.Errorf("watch %s: %w; on Linux, raise fs.inotify.max_user_instances and max_user_watches", folder, err)
}

func (s *Store) dispatch(notices *fsnotify.Watcher) {
	for {
		select {
		case event, open := <-notices.Events:
			if !open {
				return
			}
			s.each(func(g *group) { g.changed(event.Name) })
		case _, open := <-notices.Errors:
			if !open {
				return
			}
			// The kernel's queue overflowed.
			s.each(func(g *group) { g.watcher.Tell(store.Reconnected) })
		}
	}
}

func (s *Store) each(visit func(*group)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for g := range s.handles {
		visit(g)
	}
}

func (g *group) changed(path string) {
	folder, name := filepath.Dir(path), filepath.Base(path)
	switch {
	case path == g.folder || path == g.members:
		g.watcher.Tell(store.RecordChanged | store.SeatsChanged)
	case folder == g.folder && name == recordFile:
		g.watcher.RecordChanged()
	case folder == g.members && strings.HasSuffix(name, seatSuffix):
		g.watcher.SeatChanged(strings.TrimSuffix(name, seatSuffix))
	}
}

func (g *group) Close() {
	g.store.mu.Lock()
	defer g.store.mu.Unlock()
	delete(g.store.handles, g)
}
