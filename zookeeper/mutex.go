package zookeeper

import (
	"context"
	"os"
	"sync"
)

// Mutex is a fair lock that excludes Curator's InterProcessMutex too. It is not
// reentrant: each call waits its turn, as another process would.
type Mutex struct{ queue waitQueue }

// hostName only tells people who holds, so it may be empty.
var hostName = sync.OnceValue(func() []byte {
	host, _ := os.Hostname()
	return []byte(host)
})

// Mutex returns the mutex at a path. Keep nothing else below it.
func (c *Client) Mutex(path string) *Mutex {
	return &Mutex{waitQueue{client: c, path: path, kind: lockKind, payload: hostName(), eager: true}}
}

// WithID returns the same mutex, for a user whose nodes show id rather than the host's name.
func (m *Mutex) WithID(id string) *Mutex {
	named := *m
	named.queue.payload = []byte(id)
	return &named
}

// Lock waits for the mutex, through lost connections and sessions. ctx bounds only the
// wait. After an error, it has left the queue.
func (m *Mutex) Lock(ctx context.Context) (*Hold, error) { return m.queue.acquire(ctx, true) }

// TryLock is Lock, but fails with [ErrLocked] rather than wait for another holder.
func (m *Mutex) TryLock(ctx context.Context) (*Hold, error) { return m.queue.acquire(ctx, false) }
