package group

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/batch"
)

// Options say how a handle will be used. The zero value suits an observer.
type Options struct {
	// Lease is the member's lease. A store scales its timeouts to it.
	Lease time.Duration
	// Notify is told of changes that calls asked to watch, once per call, and
	// of every new connection, and of Close. It must not block or call the store.
	Notify func(format.Change)
	// Order, if set, sorts the candidates. Ties go by priority, then arrival.
	Order func(a, b format.Member) int
	// Progress has Candidates fill in each one's.
	Progress bool
}

// Handle is one user's access to a group. It is safe for concurrent use. A write that
// fails with anything but store.ErrConflict may have been applied, or may yet be.
type Handle struct {
	*shared
	options Options

	// shared.mu guards the rest.
	// watching has the changes that the handle waits for, where MembersChanged is one of the list.
	// Each watch fires once.
	watching format.Change
	// processes has those whose registrations it watches. It only grows until they fire,
	// because an abandoned call may run after a later one.
	processes []string
	// holding is set from a takeover until the release or the next registration.
	holding bool
	// registered has the processes for which the store may have a registration from this handle.
	registered map[string]*registrations
	// described saves Order from reading a member twice. A registration never changes.
	described map[string]format.Member
	// left is the seal of a group that has been seen to leave for another store.
	left *format.SealedError
}

// shared is what the handles of one client have in common for one group.
type shared struct {
	client    *Client
	driver    store.Driver
	name      string
	stopWatch func()
	listings  batch.Queue[store.MemberQuery, listing]

	mu      sync.Mutex
	handles []*Handle
	// watchers has the handles that watch each process.
	watchers map[string][]*Handle
	cache    cache
}

// Group returns a handle, which the caller closes. It does no I/O.
func (c *Client) Group(name string, options Options) *Handle {
	c.mu.Lock()
	defer c.mu.Unlock()
	g := c.groups[name]
	if g == nil {
		g = &shared{client: c, driver: c.driver, name: name, watchers: make(map[string][]*Handle)}
		g.cache.own = make(map[string]bool)
		g.listings.Run, g.listings.Limit = g.list, math.MaxInt
		c.groups[name], g.stopWatch = g, c.driver.Watch(name, g.notify)
	}
	if options.Notify == nil {
		options.Notify = func(format.Change) {}
	}
	h := &Handle{shared: g, options: options, registered: make(map[string]*registrations)}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.handles = append(g.handles, h)
	return h
}

// Close ends the notifications. The registrations made through the handle go too, as soon
// as the store can be reached.
func (h *Handle) Close() {
	h.client.mu.Lock()
	defer h.client.mu.Unlock()
	if h.detach() {
		delete(h.client.groups, h.name)
		h.stopWatch()
	}
}

// detach reports whether the handle was its group's last. It needs client.mu.
func (h *Handle) detach() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.Index(h.handles, h)
	if i < 0 {
		return false
	}
	h.handles = slices.Delete(h.handles, i, i+1)
	h.unwatchProcesses()
	for name, r := range h.registered {
		delete(h.cache.own, r.only.Key)
		h.client.abandon(process{h.name, name}, r.mayLand)
	}
	clear(h.registered)
	return len(h.handles) == 0
}
