package filestore

import (
	"path/filepath"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/baton-ha/baton/internal/format"
)

const pollInterval = 50 * time.Millisecond

var newWatcher = fsnotify.NewWatcher

// follow asks the kernel for a folder's changes. It is called before every
// watched read, because the folder may have been made anew.
func (s *Store) follow(folder string) {
	notices, err := s.openNotices()
	if notices != nil {
		err = ignoreMissing(notices.Add(folder))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && !s.closed && s.stopPolling == nil {
		s.log.Warn("cannot watch the store's folder, so polling it; on Linux, raise fs.inotify.max_user_instances and max_user_watches", "error", err)
		stop := make(chan struct{})
		s.stopPolling = stop
		s.reading.Go(func() { s.poll(stop) })
	}
}

func (s *Store) openNotices() (*fsnotify.Watcher, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.notices != nil || s.closed || s.stopPolling != nil {
		return s.notices, nil
	}
	notices, err := newWatcher()
	if err == nil {
		s.notices = notices
		s.reading.Go(func() { s.dispatch(notices) })
	}
	return s.notices, err
}

func (s *Store) poll(stop <-chan struct{}) {
	for ticks := time.Tick(pollInterval); ; {
		select {
		case <-ticks:
			s.each(func(g *group) { g.watcher.Tell(format.RecordChanged | format.MembersChanged | format.PolicyChanged) })
		case <-stop:
			return
		}
	}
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
			s.each(func(g *group) { g.watcher.Tell(format.Reconnected) })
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
		g.watcher.Tell(format.RecordChanged | format.MembersChanged)
	case folder == g.folder && name == recordFile:
		g.watcher.RecordChanged()
	case folder == g.members && name == policyFile:
		g.watcher.PolicyChanged()
	case folder == g.members && strings.HasSuffix(name, seatSuffix):
		g.watcher.SeatChanged(strings.TrimSuffix(name, seatSuffix))
	}
}

func (g *group) Close() {
	var keys []string
	g.store.mu.Lock()
	delete(g.store.handles, g)
	for seat, lock := range g.store.locks {
		if lock.taker == g {
			keys = append(keys, filepath.Base(seat))
		}
	}
	g.store.mu.Unlock()
	for _, key := range keys {
		_ = g.removeSeat(key) // Without its lock it is ignored all the same.
	}
}
