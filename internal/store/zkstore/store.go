// Package zkstore keeps groups in ZooKeeper, below the chroot:
//
//	/baton/GROUP/lease        the record
//	/baton/GROUP/epoch/EPOCH  checked by every swap, because versions restart
//	/baton/GROUP/active       ephemeral: the marker, for any client to watch
//	/baton/GROUP/members/*    ephemeral and sequential: the registrations
//	/baton/GROUP/members      touched by a broadcast, to wake the members
//	/baton/GROUP/FOLDER/NAME  an entry, whose write checks the record's version
//
// A store has one session, because a second could be on a server that lags, and read
// an old checkpoint. All calls but swaps and the members' loads have low priority on it.
// Only reads under store.AllowStale may use the client's read-only session instead.
package zkstore

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/zk"
)

const root = "/baton"

// The children of a group's node, beside its folders.
const (
	recordNode  = "lease"
	epochsNode  = "epoch"
	markerNode  = "active"
	membersNode = "members"
	// TasksNode holds the group's tasks.
	TasksNode = "tasks"
)

const (
	// maxTransaction is far below the packet limit, and short enough for the renewal that queues behind it.
	maxTransaction = 128 << 10
	// parallelCalls hides the round trips of many operations, or of reading many nodes.
	parallelCalls = 32
	// parallelHolders gives most of a new connection to the loads that every renewal then waits for.
	parallelHolders = 512
)

// Path returns that of a group's node.
func Path(group string) string { return root + "/" + group }

func child(group, name string) string { return Path(group) + "/" + name }

// Store is one session's view of an ensemble.
type Store struct {
	config zk.Config
	client *zk.Client
	// watcher serves every group, so no call costs more as groups are added.
	watcher      *zk.Watcher
	watches      store.Watches
	hasConnected atomic.Bool
	// These are the slots of holders' loads, of other members' loads, and of all else but swaps.
	holders, standbys, others chan struct{}
}

func init() {
	store.Register(storeurl.ZooKeeper, func(rest string, options storeurl.Options) (store.Driver, error) {
		config, err := zk.NewConfig(rest, options)
		if err != nil {
			return nil, err
		}
		return Open(config), nil
	})
}

// Open returns a store that connects when it is first used.
func Open(config zk.Config) *Store {
	s := &Store{
		config: config, client: zk.New(config),
		holders: make(chan struct{}, parallelHolders), standbys: make(chan struct{}, parallelCalls), others: make(chan struct{}, parallelCalls),
	}
	s.watcher = &zk.Watcher{Tell: s.nodeChanged}
	s.client.OnConnect(&zk.Watcher{Fire: s.connected})
	return s
}

// connected keeps quiet about the first connection. Nothing was read before it, and
// every member that waits for it would load its record twice.
func (s *Store) connected() {
	if s.hasConnected.Swap(true) {
		s.watches.NotifyAll(store.Notification{Change: format.Reconnected})
	}
}

// Info implements store.Driver.
func (s *Store) Info() store.Info {
	return store.Info{Name: s.config.String(), Servers: s.client.Servers(), ReadOnly: s.config.ReadOnly}
}

// Config returns the settings for another session with the same ensemble, which needs the quorum.
func (s *Store) Config() zk.Config {
	config := s.config
	config.ReadOnly = false
	return config
}

// Close implements store.Driver.
func (s *Store) Close() error {
	s.client.Close()
	return nil
}

// Watch implements store.Driver.
func (s *Store) Watch(group string, notify func(store.Notification)) (stop func()) {
	return s.watches.Add(group, notify)
}

func (s *Store) watcherIf(watch bool) *zk.Watcher {
	if watch {
		return s.watcher
	}
	return nil
}

func (s *Store) nodeChanged(change zk.Change) {
	group, node, _ := strings.Cut(strings.TrimPrefix(change.Path, path.Join(s.config.Chroot, root)+"/"), "/")
	n := store.Notification{Change: format.MembersChanged}
	switch {
	case node == recordNode:
		n.Change = format.RecordChanged
	case node == markerNode:
		n.Process = store.Marker.Process
	case node == membersNode && change.Children:
		n.ListOnly = true
	case node == membersNode:
		n.Change = format.PolicyChanged
	default:
		parsed, _ := parseRegistration(path.Base(node))
		n.Process = parsed.Process
	}
	s.watches.Notify(group, n)
}

// withConn runs all of an operation on one connection, at low priority.
func withConn[T any](ctx context.Context, s *Store, do func(context.Context, *zk.Conn) (T, error)) (T, error) {
	return inTurn(zk.LowPriority(ctx), s.client.Conn, s.others, do)
}

// withReader is withConn for an operation that only reads, and so may be under store.AllowStale.
func withReader[T any](ctx context.Context, s *Store, do func(context.Context, *zk.Conn) (T, error)) (T, error) {
	stale := store.StaleFlag(ctx)
	if stale == nil {
		return withConn(ctx, s, do)
	}
	return inTurn(zk.LowPriority(ctx), s.client.Reader, s.others, func(ctx context.Context, conn *zk.Conn) (T, error) {
		if conn.ReadOnly {
			stale.Store(true)
		}
		return do(ctx, conn)
	})
}

// inTurn runs an operation once it has one of the slots. Without them, 10,000 members that
// start at once would each queue every request behind all the others', and all time out.
func inTurn[T any](
	ctx context.Context, connect func(context.Context) (*zk.Conn, error), slots chan struct{}, do func(context.Context, *zk.Conn) (T, error),
) (value T, err error) {
	conn, err := connect(ctx)
	if err != nil {
		return value, classify(err)
	}
	// Under overload, whoever has waited longest would get each slot, with no time left to use it.
	var tooLate <-chan time.Time
	if deadline, ok := ctx.Deadline(); ok && len(slots) == cap(slots) {
		tooLate = time.After(time.Until(deadline) / 4 * 3)
	}
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-tooLate:
		return value, store.ErrBusy
	case <-ctx.Done():
		return value, fmt.Errorf("%s has not answered earlier calls: %w", conn.Server, ctx.Err())
	}
	value, err = do(ctx, conn)
	return value, classify(err)
}

// classify gives an error the contract's meaning.
func classify(err error) error {
	switch {
	case errors.Is(err, zk.ErrClosed):
		return store.ErrClosed
	case errors.Is(err, zk.ErrDenied), errors.Is(err, zk.ErrQuota):
		return fmt.Errorf("ZooKeeper %w to %w", store.ErrRefused, err)
	}
	return err
}

// children lists a node that may be missing.
func children(ctx context.Context, conn *zk.Conn, path string, w *zk.Watcher) ([]string, error) {
	names, err := conn.Children(ctx, path, w)
	return names, ignoreMissing(err)
}

// readEach calls found, one at a time, for each of the nodes that exists. Unlike a test for
// existence, a read leaves no watch on a missing node.
func readEach(ctx context.Context, conn *zk.Conn, paths []string, w *zk.Watcher, found func(i int, node zk.Node, err error) error) error {
	var mu sync.Mutex
	return zk.Each(parallelCalls, paths, func(i int, path string) error {
		node, err := conn.Get(ctx, path, w)
		if errors.Is(err, zk.ErrNoNode) {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		return found(i, node, err)
	})
}

func ignoreMissing(err error) error {
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	return err
}

// outdated reports whether a transaction failed because the nodes have changed.
func outdated(err error) bool {
	return errors.Is(err, zk.ErrNoNode) || errors.Is(err, zk.ErrNodeExists) ||
		errors.Is(err, zk.ErrBadVersion) || errors.Is(err, zk.ErrNotEmpty)
}
