package store

import (
	"context"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// Store is a connection to one store. It is safe for concurrent use.
type Store interface {
	// Name identifies the store to people. It holds no secret.
	Name() string
	// Group returns a handle on a group, without any I/O.
	Group(name string, options GroupOptions) Group
	// Groups lists the groups, sorted by name.
	Groups(ctx context.Context) ([]string, error)
	// Examine checks the store's fitness for a lease, and stores nothing.
	Examine(ctx context.Context, lease time.Duration) Diagnosis
	// Close ends the session, which removes its seats.
	Close() error
}

// GroupOptions say how a handle will be used. The zero value suits an observer.
type GroupOptions struct {
	// Lease is the member's lease. A store scales its timeouts to it.
	Lease time.Duration
	// Notify is told of changes that calls asked to watch, once per call, and
	// of every new connection, and of Close. It must not block or call the store.
	Notify func(format.Change)
}

// Group is a handle on one group. A write that fails with anything but
// ErrConflict may have been applied, or may yet be.
type Group interface {
	Values

	// Read returns the record. With watch set, the next change to a record
	// that exists is notified. Read writes nothing.
	Read(ctx context.Context, watch bool) (format.Snapshot, error)
	// Swap replaces the record if it still has the revision that was read, and
	// returns once the store has committed the change. A takeover adds the term
	// that it retires to the history.
	Swap(ctx context.Context, swap format.Swap) (format.Revision, error)

	// Register seats a member at the back of the line until its session ends,
	// and removes any other seat of its process.
	Register(ctx context.Context, member format.Member) (format.Registered, error)
	// Unregister removes a seat or, if it has no key, all seats of its process.
	Unregister(ctx context.Context, seat format.Registration) error
	// Line lists the seats in order of arrival. With watch set, the next
	// arrival or removal is notified.
	Candidates(ctx context.Context, watch bool) ([]format.Registration, error)
	// Watch reports whether all of the targets exist, and notifies when one is
	// removed or a swap steers. It spares the members of a large group from
	// watching the line and the record.
	Watch(ctx context.Context, targets format.Targets) (format.Presence, error)

	// Describe returns the members of those seats that still exist, by key.
	Describe(ctx context.Context, seats []format.Registration) (map[string]format.Member, error)

	// History returns the retired terms in any order, without damaged ones.
	History(ctx context.Context) ([]format.HistoryEntry, error)
	// Inspect returns what an operator wants to see. It may be slow.
	Inspect(ctx context.Context) (format.Inspection, error)
	// Close ends the notices. The seats taken through the handle go too, as soon
	// as the store can be reached.
	Close()
}

// Clocked is a store that brings its own clock, so that tests can use virtual time.
type Clocked interface {
	Now() time.Duration
}

// OneHost is a store whose members all share a host, and so its name.
type OneHost interface {
	OneHost()
}

// Moving is a store that may have moved to other servers than it was opened with.
type Moving interface {
	Servers() []string
}
