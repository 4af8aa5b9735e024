package zookeeper

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/internal/zk"
)

const hiddenRetry = 5 * time.Second

// cacheLoader keeps a cache up to date. Only a read of a node decides whether it exists;
// a listing just finds new names. So every change fires a watch that has yet to be handled.
type cacheLoader struct {
	*Cache
	changes *zk.Changes
	// known has the czxid plus one of each node that was read on this connection, and zero for an unread node.
	known map[string]int64
	// hidden are the nodes that an ACL denies. No watch fires when that changes.
	hidden sync.Map
}

func (l *cacheLoader) run() {
	defer l.client.session.Forget(l.changes.Watcher)
	for backoff := reloadBackoff; l.life.Err() == nil; retry.Sleep(l.life, backoff.Next()) {
		if err := l.client.repeat(l.life, l.follow); l.life.Err() == nil {
			if l.failure == nil {
				l.client.log.Error("cannot load a cache; trying on", "path", l.root, "error", err)
			}
			l.update(func() { l.failure = err })
		}
	}
}

// follow reads everything anew, as the server may have been restored, and then follows the watches.
func (l *cacheLoader) follow(ctx context.Context, conn *zk.Conn) error {
	defer l.update(func() { l.synced = nil })
	l.known[l.root] = 0
	for path := range l.known {
		l.known[path] = 0
	}
	l.takeFired(conn)
	recheck := time.NewTicker(hiddenRetry)
	defer recheck.Stop()
	reads, lists := slices.Collect(maps.Keys(l.known)), []string(nil)
	for {
		for len(reads)+len(lists) > 0 {
			parents, err := l.read(ctx, conn, reads)
			if err != nil {
				return err
			}
			if reads, err = l.list(ctx, conn, append(lists, parents...)); err != nil {
				return err
			}
			lists = nil
		}
		if l.synced != conn {
			l.update(func() { l.synced, l.failure = conn, nil })
		}
		var hidden []string
		select {
		case <-recheck.C:
			l.hidden.Range(func(path, _ any) bool { hidden = append(hidden, path.(string)); return true })
			l.hidden.Clear()
		case <-l.changes.Signal:
		case <-conn.Dead():
			return zk.ErrLinkLost
		case <-ctx.Done():
			return ctx.Err()
		}
		reads, lists = l.takeFired(conn)
		reads = slices.Compact(slices.Sorted(slices.Values(append(reads, hidden...))))
	}
}

func (l *cacheLoader) takeFired(conn *zk.Conn) (reads, lists []string) {
	for change := range l.changes.Take() {
		if path := path.Join("/", strings.TrimPrefix(change.Path, conn.Abs("/"))); change.Children {
			lists = append(lists, path)
		} else {
			reads = append(reads, path)
		}
	}
	return reads, lists
}

// ignoreAbsent drops the error for a missing node, and for one below the root that an ACL hides.
func (l *cacheLoader) ignoreAbsent(path string, err error) error {
	if path != l.root && errors.Is(err, ErrDenied) {
		l.hidden.Store(path, true)
		return nil
	}
	return ignore(err, ErrNoNode)
}

// read stores the nodes, and returns those whose children are not being watched.
func (l *cacheLoader) read(ctx context.Context, conn *zk.Conn, paths []string) (parents []string, err error) {
	nodes := make([]*Node, len(paths))
	err = zk.Each(pipelined, paths, func(i int, path string) error {
		for {
			node, err := conn.Get(ctx, path, l.changes.Watcher)
			if err == nil {
				nodes[i] = &Node{path, node.Data, Stat(node.Stat)}
				return nil
			} else if path != l.root || !errors.Is(err, ErrNoNode) {
				return l.ignoreAbsent(path, err)
			}
			// No listing will find the root when it comes.
			if _, exists, err := conn.Exists(ctx, path, l.changes.Watcher); !exists {
				return err
			}
		}
	})
	if err != nil || len(paths) == 0 {
		return nil, err
	}
	l.update(func() {
		for i, path := range paths {
			l.put(path, nodes[i])
			if nodes[i] == nil {
				delete(l.known, path)
			} else if l.known[path] != nodes[i].CreatedZxid+1 {
				// The server's own root has a czxid of zero.
				if l.known[path] = nodes[i].CreatedZxid + 1; l.level(path) < l.bottom {
					parents = append(parents, path)
				}
			}
		}
	})
	return parents, nil
}

// list returns the children that are new.
func (l *cacheLoader) list(ctx context.Context, conn *zk.Conn, parents []string) (found []string, err error) {
	// The children of a parent that is not known yet are listed once it has been read.
	parents = slices.DeleteFunc(parents, func(parent string) bool { return l.known[parent] == 0 })
	listings := make([][]string, len(parents))
	err = zk.Each(pipelined, parents, func(i int, parent string) (err error) {
		listings[i], err = conn.Children(ctx, parent, l.changes.Watcher)
		return l.ignoreAbsent(parent, err)
	})
	for i, names := range listings {
		for _, name := range names {
			child := path.Join(parents[i], name)
			if _, known := l.known[child]; !known {
				l.known[child], found = 0, append(found, child)
			}
		}
	}
	return found, err
}
