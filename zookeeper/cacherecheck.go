package zookeeper

import (
	"context"
	"time"

	"github.com/baton-ha/baton/internal/zk"
)

// These bound what an idle cache costs the server.
const (
	recheckInterval = 5 * time.Second
	// recheckNodes is how many are checked each time. One that takes a request of its own counts as loneCost.
	recheckNodes, loneCost = 500, 10
	// A node with more data than largeNode is read only if its Stat has changed.
	largeNode = 1 << 10
)

// queueUnreported looks for what no watch reports: a change of an ACL, and all that happens to a node while
// its ACL hides it. It checks the root and the hidden nodes each time, and the others in turn.
func (l *cacheLoader) queueUnreported(ctx context.Context) error {
	for e := range l.hidden {
		l.queue(e)
	}
	if len(l.unchecked) == 0 {
		l.unchecked = l.tree.appendDescendants(nil)
	}
	var large []*cacheEntry
	check := func(e *cacheEntry) (cost int) {
		if e.suspect = true; e.size > largeNode {
			large = append(large, e)
			return loneCost
		}
		if l.queue(e); l.oneTime {
			return loneCost
		}
		return 1
	}
	check(l.tree)
	for spent := 0; spent < recheckNodes && len(l.unchecked) > 0; l.unchecked = l.unchecked[1:] {
		if e := l.unchecked[0]; e.readable {
			spent += check(e)
		}
	}
	return l.queueChanged(ctx, large)
}

// queueChanged queues the nodes whose Stat is not what it was.
func (l *cacheLoader) queueChanged(ctx context.Context, entries []*cacheEntry) error {
	changed := make([]bool, len(entries))
	err := zk.Each(pipelined, entries, func(i int, e *cacheEntry) error {
		stat, exists, err := l.conn.Exists(ctx, e.path, nil)
		changed[i] = exists != e.readable || err != nil ||
			exists && (revisionOf(Stat(stat)) != e.revision || e.listed && stat.ChildrenVersion != e.listedAt)
		return ignore(err, ErrDenied)
	})
	for i, e := range entries {
		if e.suspect = changed[i]; e.suspect {
			l.queue(e)
		}
	}
	return err
}
