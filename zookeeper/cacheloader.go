package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/internal/zk"
)

// cacheLoader keeps a cache up to date. A watch only says which node to read again, and is
// set before the read. So every change that a read has missed fires a watch that has yet to be handled.
type cacheLoader struct {
	*Cache
	changes *zk.Changes
	// watcher passes on the changes that concern the cache. base is the root as the server knows it.
	watcher *zk.Watcher
	base    string

	// The rest starts anew with each connection, as the server may have been restored.
	conn *zk.Conn
	// oneTime is set if the server has no persistent watches, so that each read must set a watch.
	oneTime bool
	tree    *cacheEntry
	// hidden are the nodes that an ACL denies, and unchecked those whose turn to be checked is yet to come.
	hidden    map[*cacheEntry]bool
	unchecked []*cacheEntry
	// unread is the work to do, and unpublished what has come of it.
	unread      []*cacheEntry
	unpublished []cacheChange
}

// cacheChange has a nil node for one that has gone.
type cacheChange struct {
	path string
	node *Node
}

func (l *cacheLoader) run() {
	l.changes, l.watcher = zk.NewChanges(), &zk.Watcher{Tell: l.tell}
	defer l.client.session.Forget(l.watcher)
	defer l.recheck.Stop()
	for backoff := reloadBackoff; l.life.Err() == nil; {
		if err := l.client.repeatRead(l.life, l.follow); err != nil && l.life.Err() == nil {
			if l.failure == nil {
				l.client.log.Error("cannot load a cache; trying on", "path", l.root, "error", err)
			}
			l.update(func() { l.failure = err })
			retry.Sleep(l.life, backoff.Next())
		}
	}
}

// tell drops what happens below the cache's last level, which a persistent watch reports too.
func (l *cacheLoader) tell(change zk.Change) {
	if level := level(l.base, change.Path); level < l.bottom || level == l.bottom && !change.Children {
		l.changes.Tell(change)
	}
}

// follow loads the cache and then follows the watches. It returns nil if the connection is lost while all is well.
func (l *cacheLoader) follow(ctx context.Context, conn *zk.Conn) error {
	defer l.update(func() { l.source = nil })
	if conn.ReadOnly && conn.Zxid() < l.zxid {
		// The last view is newer, and a server without a quorum will not catch up with it.
		l.update(func() { l.source = conn })
		return ignore(zk.NewSignal().Await(ctx, conn, nil), zk.ErrLinkLost)
	}
	err := l.start(ctx, conn)
	for err == nil {
		if err = l.catchUp(ctx); err != nil {
			break
		}
		l.publish()
		select {
		case <-l.changes.Signal:
			l.queueFired()
		case <-l.recheck.C:
			err = l.queueUnreported(ctx)
		case <-conn.Dead():
			return nil
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

func (l *cacheLoader) start(ctx context.Context, conn *zk.Conn) error {
	if l.base == "" {
		l.base = conn.Abs(l.root)
	}
	l.conn, l.tree, l.hidden = conn, &cacheEntry{path: l.root}, make(map[*cacheEntry]bool)
	l.unchecked, l.unread, l.unpublished = nil, nil, nil
	l.changes.Take()
	l.queue(l.tree)
	err := conn.AddWatch(ctx, l.root, l.bottom > 0, l.watcher)
	l.oneTime = errors.Is(err, ErrUnsupported)
	return ignore(err, ErrUnsupported)
}

func (l *cacheLoader) queue(e *cacheEntry) {
	if !e.queued {
		e.queued, l.unread = true, append(l.unread, e)
	}
}

func (l *cacheLoader) queueFired() {
	for change := range l.changes.Take() {
		switch e, next := l.tree.descend(change.Path[len(l.base):]); {
		case next == "":
			e.listed = e.listed && !change.Children
			l.queue(e)
		case e.readable:
			l.queue(e.add(next))
		}
		// What is below any other node is found by a listing, once that node has been read.
	}
}

// catchUp reads the nodes in the queue, and all that is new below them.
func (l *cacheLoader) catchUp(ctx context.Context) error {
	for len(l.unread) > 0 {
		entries := l.unread
		l.unread = nil
		parents, err := l.read(ctx, entries)
		if err == nil {
			err = l.list(ctx, parents)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// publish comes only after a whole catch-up, so that a lost connection leaves no half of a view.
func (l *cacheLoader) publish() {
	changes, loading := l.unpublished, l.source == nil
	if l.unpublished = nil; len(changes) == 0 && !loading {
		return
	}
	l.update(func() {
		if loading {
			l.removeUnknown(len(changes))
		}
		for _, change := range changes {
			l.put(change.path, change.node)
		}
		l.source, l.zxid, l.failure = l.conn, l.conn.Zxid(), nil
	})
}

// removeUnknown needs l.mu. It clears out what an earlier connection has found and this one has not.
func (l *cacheLoader) removeUnknown(expected int) {
	if len(l.nodes) == 0 {
		l.nodes = make(map[string]*Node, expected)
	}
	for path := range l.nodes {
		if e, next := l.tree.descend(path[len(l.root):]); next != "" || !e.readable {
			l.put(path, nil)
		}
	}
}

// read takes in the nodes, and returns those that must be listed.
func (l *cacheLoader) read(ctx context.Context, entries []*cacheEntry) (parents []*cacheEntry, err error) {
	paths, nodes, errs := pathsOf(entries), make([]*Node, len(entries)), make([]error, len(entries))
	found := func(i int, node zk.Node, err error) error {
		if errs[i] = err; err == nil {
			nodes[i] = &Node{Path: paths[i], Data: node.Data, Stat: Stat(node.Stat)}
		}
		return l.ignoreAbsent(paths[i], err)
	}
	if l.oneTime {
		err = zk.Each(pipelined, paths, func(i int, path string) error {
			node, err := l.getAndWatch(ctx, path)
			return found(i, node, err)
		})
	} else {
		err = l.conn.GetEach(ctx, paths, found)
	}
	if err != nil {
		return nil, err
	}
	l.unpublished = slices.Grow(l.unpublished, len(entries))
	for i, e := range entries {
		switch e.queued = false; {
		case e.dropped:
		case errs[i] != nil:
			l.absent(e, errs[i])
		case l.present(e, nodes[i]):
			parents = append(parents, e)
		}
	}
	return parents, nil
}

func (l *cacheLoader) getAndWatch(ctx context.Context, path string) (zk.Node, error) {
	for {
		node, err := l.conn.Get(ctx, path, l.watcher)
		if path != l.root || !errors.Is(err, ErrNoNode) {
			return node, err
		}
		// No listing will find the root when it comes.
		if _, exists, failure := l.conn.Exists(ctx, path, l.watcher); !exists {
			return node, cmp.Or(failure, err)
		}
	}
}

// list queues the children that are new, and drops those that have gone.
func (l *cacheLoader) list(ctx context.Context, parents []*cacheEntry) (err error) {
	paths, listings, errs := pathsOf(parents), make([][]string, len(parents)), make([]error, len(parents))
	found := func(i int, names []string, err error) error {
		listings[i], errs[i] = names, err
		return l.ignoreAbsent(paths[i], err)
	}
	if l.oneTime {
		err = zk.Each(pipelined, paths, func(i int, path string) error {
			names, err := l.conn.Children(ctx, path, l.watcher)
			return found(i, names, err)
		})
	} else {
		err = l.conn.ListEach(ctx, paths, found)
	}
	if err != nil {
		return err
	}
	for i, e := range parents {
		switch {
		case e.dropped:
		case errs[i] != nil:
			l.absent(e, errs[i])
		default:
			l.setChildren(e, listings[i])
		}
	}
	return nil
}

// ignoreAbsent drops the error for a missing node, and for one below the root that an ACL hides.
func (l *cacheLoader) ignoreAbsent(path string, err error) error {
	if path != l.root {
		err = ignore(err, ErrDenied)
	}
	return ignore(err, ErrNoNode)
}
