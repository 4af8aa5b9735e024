package zookeeper

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/zk"
)

// Cache is a copy of some nodes that follows the server, through lost connections and
// sessions. It may skip a state that lasts only briefly. Do not change its nodes' data.
// What their [Stat] says of children and ACLs may be out of date.
//
// It costs the server one watch, or before ZooKeeper 3.6 up to two for each node.
type Cache struct {
	client *Client
	root   string
	// Nodes from top to bottom levels below the root are shown.
	top, bottom int
	life        context.Context
	stop        context.CancelFunc
	recheck     *time.Ticker

	mu    sync.RWMutex
	nodes map[string]*Node
	// source is the connection whose server has nothing newer to tell. Nothing in nodes is later than zxid.
	source *zk.Conn
	zxid   int64
	// failure is why the root cannot be read.
	failure error
	readers map[*cacheReader]bool
}

// NodeCache returns a cache of one node, which need not exist.
func (c *Client) NodeCache(path string) (*Cache, error) { return c.newCache(path, 0, 0) }

// ChildrenCache returns a cache of a node's children, with their data.
func (c *Client) ChildrenCache(path string) (*Cache, error) { return c.newCache(path, 1, 1) }

// TreeCache returns a cache of a node and all below it. What an ACL hides is left out, and tried again every 5 s.
func (c *Client) TreeCache(path string) (*Cache, error) { return c.newCache(path, 0, math.MaxInt) }

func (c *Client) newCache(root string, top, bottom int) (*Cache, error) {
	if err := checkPath(root); err != nil {
		return nil, err
	}
	cache := &Cache{client: c, root: root, top: top, bottom: bottom, nodes: make(map[string]*Node), readers: make(map[*cacheReader]bool)}
	cache.life, cache.stop = context.WithCancel(c.life)
	cache.recheck = time.NewTicker(recheckInterval)
	c.spawn((&cacheLoader{Cache: cache}).run)
	return cache, nil
}

// Close stops following the server, and ends the iterators. The last view stays readable, and is stale.
func (c *Cache) Close() { c.stop() }

// Get returns the node with a full path.
func (c *Cache) Get(path string) (Node, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if node := c.nodes[path]; node != nil {
		return *node, true
	}
	return Node{}, false
}

// Nodes returns all nodes, in order of path.
func (c *Cache) Nodes() []Node {
	c.mu.RLock()
	shared := slices.AppendSeq(make([]*Node, 0, len(c.nodes)), maps.Values(c.nodes))
	c.mu.RUnlock()
	slices.SortFunc(shared, func(a, b *Node) int { return strings.Compare(a.Path, b.Path) })
	nodes := make([]Node, len(shared))
	for i, node := range shared {
		nodes[i] = *node
	}
	return nodes
}

// Stale reports whether the cache is loading, is cut off and answers from its last view,
// or has only a server without a quorum. It does not set the Stale of its nodes.
func (c *Cache) Stale() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.stale()
}

func (c *Cache) stale() bool { return !c.ready() || c.source.ReadOnly }

func (c *Cache) ready() bool { return c.source != nil && c.source.Alive() && c.life.Err() == nil }

// Ready waits until the cache is not stale. With [WithReadOnly] it also returns once the cache has all
// that a server without a quorum can tell, and is then still stale. It fails if the cache's path cannot be read.
func (c *Cache) Ready(ctx context.Context) error {
	r := &cacheReader{woken: zk.NewSignal()}
	defer c.subscribe(r)()
	for {
		c.mu.RLock()
		ready, failure := c.ready(), c.failure
		c.mu.RUnlock()
		if ready || failure != nil {
			return failure
		}
		select {
		case <-r.woken:
		case <-c.life.Done():
			return ErrClosed
		case <-ctx.Done():
			return fmt.Errorf("load %s: %s has not answered in full: %w", c.root, c.client.name, ctx.Err())
		}
	}
}

// update changes the cache, and then wakes its readers.
func (c *Cache) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	for r := range c.readers {
		r.woken.Send()
	}
}

// put needs c.mu. A nil node is one that has gone.
func (c *Cache) put(path string, node *Node) {
	old := c.nodes[path]
	if level(c.root, path) < c.top || sameNode(old, node) {
		return
	}
	if node == nil {
		delete(c.nodes, path)
	} else {
		c.nodes[path] = node
	}
	for r := range c.readers {
		r.note(path, old, node)
	}
}

// sameNode compares the data too, because zxids repeat after a wipe or a restore.
func sameNode(a, b *Node) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.CreatedZxid == b.CreatedZxid && a.ModifiedZxid == b.ModifiedZxid && a.Version == b.Version && bytes.Equal(a.Data, b.Data)
}
