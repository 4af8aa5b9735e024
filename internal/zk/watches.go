package zk

import (
	"slices"
	"sync"

	"github.com/go-zookeeper/zk"
)

// Watcher is told when something that it watched has changed. Fire must not
// block or call the client.
type Watcher struct {
	Fire func()
	// Tell, if set, is called in place of Fire for a change to a node.
	Tell func(Change)
}

// Change is what fired a watch.
type Change struct {
	// Path is as the server knows it.
	Path string
	// Children tells a listing's watch from that on the data.
	Children, Deleted bool
}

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
	armed bool
	// reading counts the reads under way, any of which may yet set it.
	reading  int
	watchers []*Watcher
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
		entry = new(watchEntry)
		t.entries[key] = entry
	}
	if !slices.Contains(entry.watchers, w) {
		entry.watchers = append(entry.watchers, w)
	}
	arm := !entry.armed
	entry.reading++
	t.mu.Unlock()

	err := read(arm)

	t.mu.Lock()
	defer t.mu.Unlock()
	// If the watch has already fired, entry is out of the table and this is moot.
	entry.armed = entry.armed || err == nil
	if entry.reading--; !entry.armed && entry.reading == 0 && t.entries[key] == entry {
		delete(t.entries, key)
	}
	return err
}

func (t *watchTable) fire(event zk.Event) {
	switch event.Type {
	case zk.EventNodeCreated, zk.EventNodeDataChanged:
		t.notify(Change{Path: event.Path})
	case zk.EventNodeChildrenChanged:
		t.notify(Change{Path: event.Path, Children: true})
	case zk.EventNodeDeleted:
		t.notify(Change{Path: event.Path, Deleted: true})
		t.notify(Change{Path: event.Path, Children: true, Deleted: true})
	}
}

func (t *watchTable) notify(change Change) {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := watchKey{change.Path, change.Children}
	if entry := t.entries[key]; entry != nil {
		delete(t.entries, key)
		for _, w := range entry.watchers {
			if w.Tell != nil {
				w.Tell(change)
			} else {
				w.Fire()
			}
		}
	}
}

func (e *watchEntry) drop(watchers ...*Watcher) {
	e.watchers = slices.DeleteFunc(e.watchers, func(w *Watcher) bool { return slices.Contains(watchers, w) })
}

func (t *watchTable) forgetAt(key watchKey, w *Watcher) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if entry := t.entries[key]; entry != nil {
		entry.drop(w)
	}
}

func (t *watchTable) forget(watchers []*Watcher) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, entry := range t.entries {
		entry.drop(watchers...)
	}
}
