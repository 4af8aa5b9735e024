package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/baton-ha/baton/internal/zk"
)

// waitQueue is Curator's queue of ephemeral sequential nodes. A node's owner has a hold
// once none of the nodes ahead of it blocks it.
type waitQueue struct {
	client *Client
	path   string
	// kind is what Curator puts before the sequence number.
	kind    string
	payload []byte
	// eager contenders wake one turn early, so that their own turn needs no listing.
	eager bool
	// leases is a semaphore's maximum.
	leases int
}

const (
	latchKind, lockKind = "latch-", "lock-"
	readKind, writeKind = "__READ__", "__WRIT__"
	leaseKind           = "lease-"
	// lastSequence is where the server's counter sticks.
	lastSequence = "2147483647"
	// shortQueue is how many nodes an eager contender watches at once, rather than list them again.
	shortQueue = 3
)

// recipes names the users of each kind of node.
var recipes = map[string]string{
	latchKind: "a latch", lockKind: "a mutex or a selector", readKind: "a read-write lock", writeKind: "a read-write lock", leaseKind: "a semaphore",
}

var contenderName = regexp.MustCompile(`(latch-|lock-|__READ__|__WRIT__|lease-)(\d{10})$`)

// parseContender splits a name such as _c_UUID-lock-0000000007. The kind is empty for a node of no recipe.
func parseContender(name string) (kind, sequence string) {
	if match := contenderName.FindStringSubmatch(name); match != nil {
		return match[1], match[2]
	}
	return "", ""
}

// rank is what Curator sorts by. It takes every child for a contender, and sorts a stranger by its whole name.
func (q waitQueue) rank(name string) string {
	kinds := []string{q.kind}
	if q.kind == readKind || q.kind == writeKind {
		kinds = []string{readKind, writeKind}
	}
	for _, kind := range kinds {
		if i := strings.LastIndex(name, kind); i >= 0 {
			name = name[i+len(kind):]
		}
	}
	return name
}

func (q waitQueue) list(ctx context.Context, conn *zk.Conn, w *zk.Watcher) ([]string, error) {
	names, err := conn.Children(ctx, q.path, w)
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(q.rank(a), q.rank(b)) })
	return names, ignore(err, ErrNoNode)
}

// blockers returns those of the nodes ahead that must go first.
func (q waitQueue) blockers(ahead []string) []string {
	if q.kind == readKind {
		return slices.DeleteFunc(ahead, func(name string) bool { return !strings.Contains(name, writeKind) })
	}
	return ahead
}

// toWatch returns the blockers whose deletion is worth waking for.
func (q waitQueue) toWatch(blockers []string) []string {
	switch n := len(blockers); {
	case !q.eager:
		return blockers[n-1:]
	case n > shortQueue:
		return blockers[n-2 : n-1]
	}
	return blockers
}

// checkUnmixed refuses a queue that another recipe was using before the node own. Curator
// sorts the other recipe's nodes last, so each would have its own holder.
func (q waitQueue) checkUnmixed(ctx context.Context, conn *zk.Conn, names []string, own string) error {
	for _, name := range names {
		if name == leasesName {
			// The container outlasts its last lease.
			if leases, _, err := conn.Exists(ctx, path.Join(q.path, name), nil); err != nil {
				return err
			} else if leases.Children > 0 {
				return errMixed(q.path, name, leaseKind, q.kind)
			}
		} else if q.rank(name) != name {
			continue
		} else if kind, sequence := parseContender(name); kind != "" && sequence < q.rank(own) {
			return errMixed(q.path, name, kind, q.kind)
		}
	}
	return nil
}

func errMixed(parent, name, theirs, ours string) error {
	return fmt.Errorf("%s has the node %s of %s, which does not exclude %s; use the recipe that the others do", parent, name, recipes[theirs], recipes[ours])
}

// acquire joins the queue and waits for its turn. It joins again whenever its node is lost.
func (q waitQueue) acquire(ctx context.Context, wait bool) (*Hold, error) {
	if err := checkPath(q.path); err != nil {
		return nil, err
	}
	for {
		if hold, err := q.acquireOnce(ctx, wait); !errors.Is(err, errNodeLost) {
			return hold, err
		}
	}
}

func (q waitQueue) acquireOnce(ctx context.Context, wait bool) (*Hold, error) {
	c, err := q.join(ctx)
	if err != nil {
		return nil, err
	}
	if err := q.client.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error { return c.await(ctx, conn, wait) }); err != nil {
		leaveBriefly(c.leave)
		return nil, err
	}
	return newHold(c), nil
}
