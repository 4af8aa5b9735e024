package session

import (
	"sync"

	"github.com/go-zookeeper/zk"
)

// Watcher is told when something that it watched has changed. Fire must not
// block or call the client.
type Watcher struct{ Fire func() }

// watchTable shares one server-side watch per path and kind. The library cannot
// remove a watch, and keeps memory for each time that one was set.
type watchTable struct {
	mu      sync.Mutex
	entries map[watchKey]*watchEntry
}

type watchKey struct {
	path     string
	children bool
}

type watchEntry struct {
	// armed is set once the server is known to hold the watch.
	armed    bool
	watchers map[*Watcher]bool
}

// read subscribes w and calls read, which must set the watch if arm is set.
func (t *watchTable) read(key watchKey, w *Watcher, read func(arm bool) error) error {
	if w == nil {
		return read(false)
	}
	t.mu.Lock()
	entry := t.entries[key]
	if entry == nil {
		if t.entries == nil {
			t.entries = make(map[watchKey]*watchEntry)
		}
		entry = &watchEntry{watchers: make(map[*Watcher]bool)}
		t.entries[key] = entry
	}
	entry.watchers[w] = true
	arm := !entry.armed
	t.mu.Unlock()

	err := read(arm)

	t.mu.Lock()
	defer t.mu.Unlock()
	// If the watch has already fired, entry is out of the table and this is moot.
	if err == nil {
		entry.armed = true
	} else if !entry.armed {
		delete(entry.watchers, w)
		if len(entry.watchers) == 0 && t.entries[key] == entry {
			delete(t.entries, key)
		}
	}
	return err
}

func (t *watchTable) fire(event zk.Event) {
	switch event.Type {
	case zk.EventNodeCreated, zk.EventNodeDataChanged:
		t.fireKey(watchKey{path: event.Path})
	case zk.EventNodeChildrenChanged:
		t.fireKey(watchKey{path: event.Path, children: true})
	case zk.EventNodeDeleted:
		t.fireKey(watchKey{path: event.Path})
		t.fireKey(watchKey{path: event.Path, children: true})
	}
}

func (t *watchTable) fireKey(key watchKey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if entry := t.entries[key]; entry != nil {
		delete(t.entries, key)
		for w := range entry.watchers {
			w.Fire()
		}
	}
}

func (t *watchTable) forget(watchers []*Watcher) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, entry := range t.entries {
		for _, w := range watchers {
			delete(entry.watchers, w)
		}
	}
}
