package kvstore

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// driver is one client of a server.
type driver struct {
	name  string
	hosts []Host
	// session names this client's heartbeat.
	session string
	// open ends with Close, which then waits for the background.
	open       context.Context
	close      context.CancelFunc
	background sync.WaitGroup
	leaving    atomic.Bool

	first, second *slot
	watches       store.Watches
	heartbeats    store.Heartbeats

	// Holders have a queue of their own, so that they do not wait behind thousands that are joining.
	load, loadHeld, loadObserved joinedCall[loadRequest, store.Record]
	listBucket                   joinedCall[string, []Entry]
	listMembers                  joinedCall[membersRequest, store.Members]
	changeMember                 joinedCall[memberChange, struct{}]

	mu sync.Mutex
	// shortestLease is the least that a Load has named, or zero while there are only observers.
	shortestLease time.Duration
	// sessionTimeout is zero until there is a registration.
	sessionTimeout time.Duration
	// pendingSwaps and pendingPuts have, by group, the record under which a failed write may yet land.
	pendingSwaps, pendingPuts map[string]string
	// polled has, for each watched group and by kind, the data that the last poll found.
	polled map[string]map[string]string
	// recordWatches has the groups whose record a Load has asked to watch, until it changes.
	recordWatches map[string]bool
	// following is set once any call has asked to watch.
	following bool
}

// Open does no I/O. The name holds no secret.
func Open(name string, hosts ...Host) store.Driver {
	d := &driver{
		name: name, hosts: hosts, session: newID(),
		pendingSwaps: make(map[string]string), pendingPuts: make(map[string]string),
		polled: make(map[string]map[string]string), recordWatches: make(map[string]bool),
	}
	d.open, d.close = context.WithCancel(context.Background())
	d.first, d.second = newSlot(d), newSlot(d)
	d.load, d.loadHeld = join(d.first, d.loadAll), join(d.first, d.loadAll)
	d.loadObserved = join(d.second, d.loadAll)
	d.listBucket = join(d.second, listBuckets)
	d.listMembers = join(d.second, d.listAllMembers)
	d.changeMember = join(d.second, d.changeAllMembers)
	return d
}

func (d *driver) Info() store.Info { return store.Info{Name: d.name} }

func (d *driver) Close() error {
	d.endSession()
	d.mu.Lock()
	d.close()
	d.mu.Unlock()
	d.background.Wait()
	return nil
}

// spawn needs d.mu, so that nothing starts once Close has begun to wait.
func (d *driver) spawn(task func()) bool {
	if d.open.Err() != nil {
		return false
	}
	d.background.Go(task)
	return true
}

func (d *driver) lease() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.shortestLease
}

func bucketOf(group, folder string) string { return group + ":" + folder }

func newID() string { return strings.ToLower(rand.Text()[:16]) }

// mark returns data that differs from any other.
func mark() []byte {
	return format.Encode(struct {
		Mark string `json:"mark"`
	}{newID()})
}
