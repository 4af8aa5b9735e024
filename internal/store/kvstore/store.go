package kvstore

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// Store is one client of a server.
type Store struct {
	backend Backend
	// session names this client's heartbeat.
	session string
	// open ends with Close, which then waits for the background.
	open       context.Context
	close      context.CancelFunc
	background sync.WaitGroup
	leaving    atomic.Bool
	// turn is full while a call is under way. Those that wait for it are served in order.
	turn chan struct{}

	mu      sync.Mutex
	handles map[string]map[*group]bool
	// shortest is the least lease of any handle so far, or zero.
	shortest time.Duration
	dialer   dialer
	// timeout is the session's, and zero until there is a seat.
	timeout  time.Duration
	watching bool

	registrations map[registrationID]registration
	// cleanUp wakes removeAbandoned, and is nil until that has been started.
	cleanUp chan struct{}
}

// Open does no I/O.
func Open(backend Backend) *Store {
	s := &Store{backend: backend, session: newID(), turn: make(chan struct{}, 1), handles: make(map[string]map[*group]bool)}
	s.registrations = make(map[registrationID]registration)
	s.open, s.close = context.WithCancel(context.Background())
	return s
}

func newID() string { return strings.ToLower(rand.Text()[:16]) }

// Name implements store.Store.
func (s *Store) Name() string { return s.backend.Name() }

// group is a handle.
type group struct {
	store   *Store
	name    string
	member  bool
	watcher store.Watcher

	// These are used only by the call whose turn it is.
	last stored
	// unsureSwap and unsurePut are the records that guard writes which may yet land.
	unsureSwap, unsurePut []byte
}

// Group implements store.Store.
func (s *Store) Group(name string, options store.GroupOptions) store.Group {
	g := &group{store: s, name: name, member: options.Lease > 0, watcher: store.Watcher{Notify: options.Notify}}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handles[name] == nil {
		s.handles[name] = make(map[*group]bool)
	}
	s.handles[name][g] = true
	if g.member && (s.shortest == 0 || options.Lease < s.shortest) {
		s.shortest = options.Lease
	}
	return g
}

func (g *group) bucket(name string) string { return g.name + ":" + name }

func (g *group) Close() {
	s := g.store
	s.mu.Lock()
	defer s.mu.Unlock()
	g.abandonAll()
	if delete(s.handles[g.name], g); len(s.handles[g.name]) == 0 {
		delete(s.handles, g.name)
	}
}

// handlesOf returns those of a group or, for no name, of all groups.
func (s *Store) handlesOf(name string) (handles []*group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if name != "" {
		return slices.Collect(maps.Keys(s.handles[name]))
	}
	for _, ofGroup := range s.handles {
		handles = slices.AppendSeq(handles, maps.Keys(ofGroup))
	}
	return handles
}

// spawn needs s.mu, so that nothing starts once Close has begun to wait.
func (s *Store) spawn(task func()) bool {
	if s.open.Err() != nil {
		return false
	}
	s.background.Go(task)
	return true
}

// Groups implements store.Store.
func (s *Store) Groups(ctx context.Context) ([]string, error) {
	names, err := call(ctx, s, func(ctx context.Context, l *link) ([]string, error) { return l.Keys(ctx, Records) })
	slices.Sort(names)
	return names, err
}

// mark returns data that differs from any other.
func mark() []byte {
	return format.Encode(struct {
		Mark string `json:"mark"`
	}{newID()})
}

// Close implements store.Store.
func (s *Store) Close() error {
	s.endSession()
	s.mu.Lock()
	s.close()
	s.mu.Unlock()
	s.background.Wait()
	for _, g := range s.handlesOf("") {
		g.watcher.Tell(format.Reconnected)
	}
	return nil
}
