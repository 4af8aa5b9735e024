package zookeeper

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/internal/zk"
)

const hiddenRetry = 5 * time.Second

// follower keeps a cache up to date. Only a node's own read says whether it is there; a
// listing just finds new names. So a change at any moment fires a watch that is still to be seen to.
type follower struct {
	*Cache
	watcher *zk.Watcher
	// known has one more than the czxid of each node read on this link, and zero for one yet to be.
	known map[string]int64
	// hidden are the nodes that an ACL denies. No watch tells when that changes.
	hidden sync.Map

	firedMu sync.Mutex
	fired   map[zk.Change]bool
	woken   signal
}

func newFollower(c *Cache) *follower {
	f := &follower{Cache: c, known: make(map[string]int64), fired: make(map[zk.Change]bool), woken: newSignal()}
	f.watcher = &zk.Watcher{Tell: func(change zk.Change) {
		f.firedMu.Lock()
		defer f.firedMu.Unlock()
		f.fired[zk.Change{Path: change.Path, Children: change.Children}] = true
		f.woken.send()
	}}
	return f
}

func (f *follower) run() {
	defer f.client.session.Forget(f.watcher)
	wait := backoff{longestPause}
	for ; f.life.Err() == nil; wait.pause(f.life) {
		if err := f.client.repeat(f.life, f.follow); f.life.Err() == nil {
			if f.failure == nil {
				f.client.log.Error("cannot load a cache; trying on", "path", f.root, "error", err)
			}
			f.update(func() { f.failure = err })
		}
	}
}

// follow reads everything anew, as the server may have been restored, and then follows the watches.
func (f *follower) follow(ctx context.Context, link *zk.Conn) error {
	defer f.update(func() { f.synced = nil })
	f.known[f.root] = 0
	for path := range f.known {
		f.known[path] = 0
	}
	f.takeFired(link)
	retry := time.NewTicker(hiddenRetry)
	defer retry.Stop()
	reads, lists := slices.Collect(maps.Keys(f.known)), []string(nil)
	for {
		for len(reads)+len(lists) > 0 {
			parents, err := f.read(ctx, link, reads)
			if err != nil {
				return err
			}
			if reads, err = f.list(ctx, link, append(lists, parents...)); err != nil {
				return err
			}
			lists = nil
		}
		if f.synced != link {
			f.update(func() { f.synced, f.failure = link, nil })
		}
		var hidden []string
		select {
		case <-retry.C:
			f.hidden.Range(func(path, _ any) bool { hidden = append(hidden, path.(string)); return true })
			f.hidden.Clear()
		case <-f.woken:
		case <-link.Dead():
			return zk.ErrLinkLost
		case <-ctx.Done():
			return ctx.Err()
		}
		reads, lists = f.takeFired(link)
		reads = slices.Compact(slices.Sorted(slices.Values(append(reads, hidden...))))
	}
}

func (f *follower) takeFired(link *zk.Conn) (reads, lists []string) {
	f.firedMu.Lock()
	defer f.firedMu.Unlock()
	for change := range f.fired {
		if path := path.Join("/", strings.TrimPrefix(change.Path, link.Abs("/"))); change.Children {
			lists = append(lists, path)
		} else {
			reads = append(reads, path)
		}
	}
	f.fired = make(map[zk.Change]bool)
	return reads, lists
}

// fetch makes a request for each path, many at once.
func fetch[T any](paths []string, request func(path string) (T, error)) ([]T, error) {
	answers := make([]T, len(paths))
	var workers errgroup.Group
	var next atomic.Int64
	for range min(pipelined, len(paths)) {
		workers.Go(func() (err error) {
			for i := next.Add(1) - 1; i < int64(len(paths)) && err == nil; i = next.Add(1) - 1 {
				answers[i], err = request(paths[i])
			}
			return err
		})
	}
	return answers, workers.Wait()
}

// excuse lets a node be absent. That goes for one that an ACL hides too, unless it is the root.
func (f *follower) excuse(path string, err error) error {
	if path != f.root && errors.Is(err, ErrDenied) {
		f.hidden.Store(path, true)
		return nil
	}
	return ignore(err, ErrNoNode)
}

// read stores the nodes, and returns those whose children are not being watched.
func (f *follower) read(ctx context.Context, link *zk.Conn, paths []string) (parents []string, err error) {
	nodes, err := fetch(paths, func(path string) (*Node, error) {
		for {
			node, err := link.Get(ctx, path, f.watcher)
			if err == nil {
				return &Node{path, node.Data, Stat(node.Stat)}, nil
			} else if path != f.root || !errors.Is(err, ErrNoNode) {
				return nil, f.excuse(path, err)
			}
			// No listing will find the root when it comes.
			if _, exists, err := link.Exists(ctx, path, f.watcher); !exists {
				return nil, err
			}
		}
	})
	if err != nil || len(paths) == 0 {
		return nil, err
	}
	f.update(func() {
		for i, path := range paths {
			f.put(path, nodes[i])
			if nodes[i] == nil {
				delete(f.known, path)
			} else if f.known[path] != nodes[i].CreatedZxid+1 {
				// The server's own root has a czxid of zero.
				if f.known[path] = nodes[i].CreatedZxid + 1; f.level(path) < f.bottom {
					parents = append(parents, path)
				}
			}
		}
	})
	return parents, nil
}

// list returns the children that are new.
func (f *follower) list(ctx context.Context, link *zk.Conn, parents []string) (found []string, err error) {
	// The children of a parent that is not known yet are listed once it has been read.
	parents = slices.DeleteFunc(parents, func(parent string) bool { return f.known[parent] == 0 })
	listings, err := fetch(parents, func(parent string) ([]string, error) {
		names, err := link.Children(ctx, parent, f.watcher)
		return names, f.excuse(parent, err)
	})
	for i, names := range listings {
		for _, name := range names {
			child := path.Join(parents[i], name)
			if _, known := f.known[child]; !known {
				f.known[child], found = 0, append(found, child)
			}
		}
	}
	return found, err
}
