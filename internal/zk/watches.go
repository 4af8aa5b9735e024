package zk

import (
	"errors"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/zk/proto"
)

// watchKind is a set of them.
type watchKind uint8

const (
	dataWatch watchKind = 1 << iota
	childWatch
	persistentWatch
	recursiveWatch

	oneTime = dataWatch | childWatch
	lasting = persistentWatch | recursiveWatch
)

// maxSetWatches is the bytes of paths in one request that restores watches.
const maxSetWatches = 128 << 10

// watchTable shares the server's watches among a session's watchers.
//
// Before 3.9, a server keeps one kind of watch for a path and a connection, so a read with a watch
// would silently end a persistent watch. So only the widest kind is set, and its events serve the others.
// The exception is a list of children beside a recursive watch, which needs only the server's table of
// watches on data. That list has a watch of its own, since the recursive one misses children that an ACL hides.
type watchTable struct {
	// mu is held while a request about a watch is enqueued, so that the server gets them in the table's order.
	mu    sync.Mutex
	conn  *Conn
	paths map[string]*watchEntry
	// unwanted are the paths that wait for their removal from the server, and removing counts those under way.
	unwanted []string
	removing int
	// noLasting is set once a server has said that it has no persistent watches.
	noLasting atomic.Bool
}

type watchEntry struct {
	subscribers []subscriber
	// requests counts the calls under way, any of which may yet set a watch.
	requests int32
	// held is what the server is known to have. asked has the lasting kinds that it has, or is about to.
	held, asked watchKind
	// missing is set if the data watch is on a node that does not exist.
	missing bool
	// unwanted is set while the path is in that list.
	unwanted bool
}

type subscriber struct {
	watcher *Watcher
	kind    watchKind
}

// watchRequest is the watch that a call is to set.
type watchRequest struct {
	op   proto.Op
	path string
	kind watchKind
	// watcher is nil once the caller has left.
	watcher  *Watcher
	answered bool
}

// enqueue makes the request of a call that has a watch.
func (t *watchTable) enqueue(conn *Conn, c *call) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	watch, entry := c.watch, t.paths[c.watch.path]
	if entry == nil {
		entry = new(watchEntry)
	}
	asked := entry.asked | watch.kind&lasting
	if watch.op == proto.OpAddWatch {
		c.request = proto.AddWatch(watch.path, asked&recursiveWatch != 0)
	} else {
		c.request = proto.Read(watch.op, watch.path, asked == 0 || watch.kind == childWatch && asked&recursiveWatch != 0)
	}
	if !conn.enqueue(c) {
		return false
	}
	entry.requests++
	entry.asked, t.paths[watch.path] = asked, entry
	return true
}

// abandon keeps a call from adding its watcher, and reports whether it has come in time for that.
func (t *watchTable) abandon(watch *watchRequest) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	watch.watcher = nil
	return !watch.answered
}

// answered takes in the end of a call, whose watch may be nil.
func (t *watchTable) answered(watch *watchRequest, err error) {
	if watch == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if watch.op == proto.OpRemoveWatches {
		t.removing--
		t.removeUnwanted()
		return
	}
	entry := t.paths[watch.path]
	watch.answered = true
	entry.requests--
	switch missing := watch.op == proto.OpExists && errors.Is(err, ErrNoNode); {
	case err == nil || missing:
		if entry.held |= watch.kind; watch.kind == dataWatch {
			entry.missing = missing
		}
		if s := (subscriber{watch.watcher, watch.kind}); s.watcher != nil && !slices.Contains(entry.subscribers, s) {
			entry.subscribers = append(entry.subscribers, s)
		}
		if watch.op == proto.OpAddWatch && entry.held&recursiveWatch != 0 && entry.held&childWatch != 0 {
			// It has replaced the watch on the children.
			t.conn.post(proto.SetWatches(t.conn.Zxid(), nil, nil, []string{watch.path}), 2*t.conn.pingInterval())
		}
	case errors.Is(err, proto.ErrTooLarge):
		entry.held |= watch.kind
	case watch.op == proto.OpAddWatch:
		t.refused(entry, err)
	}
	t.tidy(watch.path, entry)
}

// refused takes in a persistent watch that has failed.
func (t *watchTable) refused(entry *watchEntry, err error) {
	// The first is how WatchManagerOptimized says it.
	if errors.Is(err, proto.MarshallingError) || errors.Is(err, proto.Unimplemented) {
		t.noLasting.Store(true)
	}
	// Reads that came after it have relied on it, and set no watches of their own.
	if entry.asked = entry.held & lasting; entry.requests > 0 {
		t.conn.cut(errWatchRefused)
	}
}

// errWatchRefused does not wrap the server's code, which other calls would take for an answer to them.
var errWatchRefused = errors.New("the server has refused a persistent watch")

// tidy takes a path that nobody watches out of the table, and off the server.
func (t *watchTable) tidy(name string, entry *watchEntry) {
	switch {
	case entry.wanted() || entry.unwanted:
	case entry.held == 0:
		delete(t.paths, name)
	default:
		entry.unwanted, t.unwanted = true, append(t.unwanted, name)
		t.removeUnwanted()
	}
}

// wanted counts requests too: a removal must not follow a read whose reply will add a subscriber.
func (e *watchEntry) wanted() bool { return len(e.subscribers) > 0 || e.requests > 0 }

// removeUnwanted sends a few removals at a time, or closing a large cache would put thousands ahead of a renewal.
func (t *watchTable) removeUnwanted() {
	for len(t.unwanted) > 0 && t.removing < lowPriorityRequests {
		name := t.unwanted[0]
		t.unwanted = t.unwanted[1:]
		entry := t.paths[name]
		if entry.unwanted = false; entry.wanted() {
			continue
		}
		if delete(t.paths, name); entry.held == 0 {
			continue
		}
		c := &call{request: proto.RemoveWatches(name), timeout: 2 * t.conn.pingInterval(), watch: removal, done: make(chan struct{})}
		if t.conn.enqueue(c) {
			t.removing++
			t.conn.flush.Send()
		}
	}
}

var removal = &watchRequest{op: proto.OpRemoveWatches}

func (t *watchTable) fire(event proto.EventType, name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change := Change{Path: name, Created: event == proto.NodeCreated, Deleted: event == proto.NodeDeleted}
	switch event {
	case proto.NodeCreated, proto.NodeDataChanged:
		t.notify(name, dataWatch|lasting, change)
	case proto.NodeDeleted:
		t.notify(name, dataWatch|lasting, change)
		t.notify(name, childWatch, Change{Path: name, Children: true, Deleted: true})
	case proto.NodeChildrenChanged:
		kinds := childWatch
		if !t.isRecursive(name) {
			kinds |= persistentWatch // Otherwise the child's own event has told them.
		}
		t.notify(name, kinds, Change{Path: name, Children: true})
		return
	default:
		return
	}
	for below, parent := name, path.Dir(name); parent != below; below, parent = parent, path.Dir(parent) {
		if !t.isRecursive(parent) {
			continue
		}
		t.notify(parent, recursiveWatch, change)
		// A recursive watch has no event for a list of children, and may have replaced a watch that had.
		if below == name && event != proto.NodeDataChanged {
			t.notify(parent, childWatch|persistentWatch, Change{Path: parent, Children: true})
		}
	}
}

func (t *watchTable) isRecursive(name string) bool {
	entry := t.paths[name]
	return entry != nil && entry.held&recursiveWatch != 0
}

// notify tells a path's subscribers of the given kinds, and uses up those that are one-time.
func (t *watchTable) notify(name string, kinds watchKind, change Change) {
	entry := t.paths[name]
	if entry == nil {
		return
	}
	for _, s := range entry.subscribers {
		if s.kind&kinds != 0 {
			s.watcher.notify(change)
		}
	}
	entry.held &^= kinds & oneTime
	t.drop(name, entry, func(s subscriber) bool { return s.kind&kinds&oneTime != 0 })
}

func (t *watchTable) drop(name string, entry *watchEntry, which func(subscriber) bool) {
	entry.subscribers = slices.DeleteFunc(entry.subscribers, which)
	t.tidy(name, entry)
}

func (t *watchTable) forgetAt(name string, w *Watcher) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if entry := t.paths[name]; entry != nil {
		t.drop(name, entry, func(s subscriber) bool { return s.watcher == w })
	}
}

func (t *watchTable) forget(watchers []*Watcher) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, entry := range t.paths {
		t.drop(name, entry, func(s subscriber) bool { return slices.Contains(watchers, s.watcher) })
	}
}

// moveTo sets the one-time watches again on a new connection, whose server fires those that
// have missed a change since zxid. It returns the calls.
func (t *watchTable) moveTo(conn *Conn, zxid int64, timeout time.Duration) (calls []*call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.conn = conn; t.paths == nil {
		t.paths = make(map[string]*watchEntry)
	}
	var data, missing, children []string
	size := 0
	post := func() {
		calls = append(calls, conn.post(proto.SetWatches(zxid, data, missing, children), timeout))
		data, missing, children, size = nil, nil, nil, 0
	}
	for name, entry := range t.paths {
		entry.held, entry.asked = 0, 0
		t.drop(name, entry, func(s subscriber) bool { return s.kind&lasting != 0 })
		for _, s := range entry.subscribers {
			if entry.held&s.kind != 0 {
				continue
			}
			if size > 0 && size+len(name) > maxSetWatches {
				post()
			}
			switch entry.held, size = entry.held|s.kind, size+4+len(name); {
			case s.kind == childWatch:
				children = append(children, name)
			case entry.missing:
				missing = append(missing, name)
			default:
				data = append(data, name)
			}
		}
	}
	if size > 0 {
		post()
	}
	return calls
}
