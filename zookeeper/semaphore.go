package zookeeper

import (
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/baton-ha/baton/internal/zk"
)

// The children of a semaphore's path.
const locksName, leasesName = "locks", "leases"

// Semaphore gives out a limited number of leases, in order of arrival. Curator's InterProcessSemaphoreV2 can share it.
type Semaphore struct {
	path   string
	leases waitQueue
}

// Semaphore returns the semaphore at a path. Keep nothing else below it. The maximum
// is not stored, so every user, in Java too, must give the same one.
func (c *Client) Semaphore(path string, maxLeases int) *Semaphore {
	return &Semaphore{path, waitQueue{client: c, path: below(path, leasesName), kind: leaseKind, payload: hostName(), leases: maxLeases}}
}

// below is path.Join without its cleaning, which would hide a bad path.
func below(parent, name string) string {
	if parent == "/" {
		return parent + name
	}
	return parent + "/" + name
}

// WithID returns the same semaphore, for a user whose nodes show id rather than the host's name.
func (s *Semaphore) WithID(id string) *Semaphore {
	named := *s
	named.leases.payload = []byte(id)
	return &named
}

func (s *Semaphore) check() error {
	if s.leases.leases < 1 {
		return fmt.Errorf("the semaphore %s has a maximum of %d leases; give it at least one", s.path, s.leases.leases)
	}
	return checkPath(s.path)
}

// Acquire waits for one lease, through lost connections and sessions. ctx bounds only the
// wait. After an error, it has left the queue.
func (s *Semaphore) Acquire(ctx context.Context) (*Hold, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	// Curator counts the nodes of waiters as leases, so two of them could block each other for good.
	// Hence only the holder of this mutex waits with a node there. The maximum does not rest on it.
	mutex := s.leases.client.Mutex(below(s.path, locksName)).WithID(string(s.leases.payload))
	for {
		turn, err := mutex.Lock(ctx)
		if err != nil {
			return nil, err
		}
		waiting, cancel := context.WithCancel(ctx)
		stop := context.AfterFunc(turn.ctx, cancel)
		lease, err := s.leases.acquireOnce(waiting, true)
		lost := !stop() && ctx.Err() == nil
		cancel()
		leaveBriefly(turn.Release)
		if err == nil || !lost && !errors.Is(err, errNodeLost) {
			return lease, err
		}
	}
}

// TryAcquire takes a lease if one is free, and otherwise fails with [ErrLocked].
func (s *Semaphore) TryAcquire(ctx context.Context) (*Hold, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	// It never waits, so it needs no turn at the mutex, which may be busy while leases are free.
	return s.leases.acquire(ctx, false)
}

// awaitLease waits until fewer than the maximum are ahead. Of any holders, the one whose node is
// the youngest has then counted all the others. That also holds for Curator, which counts every node.
func (c *contender) awaitLease(ctx context.Context, conn *zk.Conn, wait bool) error {
	parent := path.Dir(c.path)
	names, err := conn.Children(ctx, parent, nil)
	if ignore(err, ErrNoNode) != nil {
		return err
	}
	for _, name := range names {
		if kind, _ := parseContender(name); kind != "" {
			return errMixed(parent, name, kind, leaseKind)
		}
	}
	watcher := &zk.Watcher{Fire: c.woken.Send}
	defer conn.Unwatch(c.path, watcher)
	for {
		if ahead, err := c.listAhead(ctx, conn, watcher); err != nil || len(ahead) < c.leases {
			return err
		} else if !wait {
			return ErrLocked
		}
		if err := c.woken.Await(ctx, conn, nil); err != nil {
			return err
		}
	}
}
