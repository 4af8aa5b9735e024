package zookeeper

import "context"

// RWMutex is a fair lock for one writer or many readers, which Curator's InterProcessReadWriteLock
// can share. It is not reentrant, and a reader waits for every writer that came before it. So a
// holder that locks again, even to read, may wait for itself.
type RWMutex struct{ queue waitQueue }

// RWMutex returns the read-write lock at a path. Keep nothing else below it.
func (c *Client) RWMutex(path string) *RWMutex {
	return &RWMutex{waitQueue{client: c, path: path, payload: hostName()}}
}

// WithID returns the same lock, for a user whose nodes show id rather than the host's name.
func (m *RWMutex) WithID(id string) *RWMutex {
	named := *m
	named.queue.payload = []byte(id)
	return &named
}

func (m *RWMutex) as(kind string) waitQueue {
	q := m.queue
	q.kind = kind
	return q
}

// Lock waits to be the only holder, as [Mutex.Lock] does.
func (m *RWMutex) Lock(ctx context.Context) (*Hold, error) { return m.as(writeKind).acquire(ctx, true) }

// TryLock is Lock, but fails with [ErrLocked] rather than wait.
func (m *RWMutex) TryLock(ctx context.Context) (*Hold, error) {
	return m.as(writeKind).acquire(ctx, false)
}

// RLock is Lock for a reader, who waits only for writers.
func (m *RWMutex) RLock(ctx context.Context) (*Hold, error) { return m.as(readKind).acquire(ctx, true) }

// TryRLock is RLock, but fails with [ErrLocked] rather than wait.
func (m *RWMutex) TryRLock(ctx context.Context) (*Hold, error) {
	return m.as(readKind).acquire(ctx, false)
}
