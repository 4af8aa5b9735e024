package filestore

import (
	"path/filepath"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

const pollInterval = 50 * time.Millisecond

var newWatcher = fsnotify.NewWatcher

// Watch implements store.Driver.
func (s *Store) Watch(group string, notify func(store.Notification)) (stop func()) {
	return s.watches.Add(group, notify)
}

// follow asks the kernel for a folder's changes. It is called before every
// watched read, because the folder may have been made anew.
func (s *Store) follow(folder string) {
	events, err := s.openEvents()
	if events != nil {
		err = ignoreMissing(events.Add(folder))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && s.open.Err() == nil && !s.polling {
		s.log.Warn("cannot watch the store's folder, so polling it; on Linux, raise fs.inotify.max_user_instances and max_user_watches", "error", err)
		s.polling = true
		s.reading.Go(s.poll)
	}
}

func (s *Store) openEvents() (*fsnotify.Watcher, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.events != nil || s.open.Err() != nil || s.polling {
		return s.events, nil
	}
	events, err := newWatcher()
	if err == nil {
		s.events = events
		s.reading.Go(func() { s.dispatch(events) })
	}
	return s.events, err
}

func (s *Store) poll() {
	for retry.Sleep(s.open, pollInterval) {
		s.watches.NotifyAll(store.Notification{Change: format.RecordChanged | format.MembersChanged | format.PolicyChanged})
	}
}

func (s *Store) dispatch(events *fsnotify.Watcher) {
	for {
		select {
		case event, open := <-events.Events:
			if !open {
				return
			}
			s.fileChanged(event.Name)
		case _, open := <-events.Errors:
			if !open {
				return
			}
			// The kernel's queue overflowed.
			s.watches.NotifyAll(store.Notification{Change: format.Reconnected})
		}
	}
}

func (s *Store) fileChanged(path string) {
	relative, _ := filepath.Rel(s.root, path)
	group, file, _ := strings.Cut(filepath.ToSlash(relative), "/")
	switch name, isMember := strings.CutPrefix(file, membersFolder+"/"); {
	case file == "" || file == membersFolder:
		s.watches.Notify(group, store.Notification{Change: format.RecordChanged | format.MembersChanged})
	case file == recordFile:
		s.watches.Notify(group, store.Notification{Change: format.RecordChanged})
	case isMember && name == policyFile:
		s.watches.Notify(group, store.Notification{Change: format.PolicyChanged})
	case isMember && strings.HasSuffix(name, dataSuffix):
		s.watches.Notify(group, store.Notification{Change: format.MembersChanged, Process: processOf(strings.TrimSuffix(name, dataSuffix))})
	}
}
