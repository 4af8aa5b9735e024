package zookeeper

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/baton-ha/baton/internal/zk"
)

// EventKind says what has happened to a cache.
type EventKind string

// The kinds of event. The last two have no node.
const (
	Added   EventKind = "added"
	Updated EventKind = "updated"
	Removed EventKind = "removed"
	// Synced follows the events of the first load, and those of each catch-up after an outage.
	Synced EventKind = "synced"
	// Stale means that the cache has lost its connection. It also follows a first load from a
	// server without a quorum, in place of Synced.
	Stale EventKind = "stale"
)

// Event is a change to a cache.
type Event struct {
	Kind EventKind
	// For a removal, Node is the last state that the reader was given.
	Node Node
}

// cacheReader holds no queue, only the last state that was delivered for each changed node.
// So even a very slow reader takes no more memory than the cache itself.
type cacheReader struct {
	// delivered is nil for a reader that wants no events. Its nil values are nodes that were absent.
	delivered map[string]*Node
	// state is the last of Synced and Stale that was delivered, if any.
	state EventKind
	woken zk.Signal
}

func (r *cacheReader) note(path string, old, node *Node) {
	switch delivered, pending := r.delivered[path]; {
	case r.delivered == nil:
	case !pending:
		r.delivered[path] = old
	case delivered == nil && node == nil:
		delete(r.delivered, path)
	}
}

func (c *Cache) subscribe(r *cacheReader) (cancel func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readers[r] = true
	if r.delivered != nil {
		for path := range c.nodes {
			r.delivered[path] = nil
		}
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.readers, r)
	}
}

// Events yields [Added] for each node there is, and then each change, until ctx is done
// or the cache is closed. A parent is added before its children. A node that was deleted
// and made anew is removed and added.
//
// A slow reader holds up nobody. It gets the net effect of the changes that it has missed.
func (c *Cache) Events(ctx context.Context) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		r := &cacheReader{delivered: make(map[string]*Node), woken: zk.NewSignal()}
		defer c.subscribe(r)()
		for {
			for _, event := range c.collect(r) {
				if ctx.Err() != nil || c.life.Err() != nil || !yield(event) {
					return
				}
			}
			select {
			case <-r.woken:
			case <-ctx.Done():
				return
			case <-c.life.Done():
				return
			}
		}
	}
}

// collect returns the events that bring a reader up to date: removals from the leaves up, the other changes, and the state.
func (c *Cache) collect(r *cacheReader) (events []Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var removals []Event
	for _, path := range slices.Sorted(maps.Keys(r.delivered)) {
		old, node := r.delivered[path], c.nodes[path]
		if old != nil && (node == nil || node.CreatedZxid != old.CreatedZxid) {
			removals, old = append(removals, Event{Removed, *old}), nil
		}
		switch {
		case sameNode(old, node):
		case old == nil:
			events = append(events, Event{Added, *node})
		default:
			events = append(events, Event{Updated, *node})
		}
	}
	r.delivered = make(map[string]*Node)
	state := Synced
	if c.stale() {
		state = Stale
	}
	if state != r.state && (r.state != "" || state == Synced || c.ready()) {
		events, r.state = append(events, Event{Kind: state}), state
	}
	slices.Reverse(removals)
	return append(removals, events...)
}
