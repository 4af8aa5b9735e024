// Package zkstore keeps groups in ZooKeeper, below the chroot:
//
//	/baton/GROUP/lease        the record
//	/baton/GROUP/epoch/EPOCH  checked by every swap, because versions restart
//	/baton/GROUP/active       ephemeral: who is active, for any client to watch
//	/baton/GROUP/members/*    ephemeral and sequential: the seats
//	/baton/GROUP/members      touched by a change of policy, to wake the members
//	/baton/GROUP/history/NN   a ring of past terms
//	/baton/GROUP/SPACE/KEY    a value, whose write checks the record's version
package zkstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/zk"
)

const root = "/baton"

// Store is one session's view of an ensemble.
type Store struct {
	config zk.Config
	client *zk.Client

	// open is done once the store is closed. mu keeps a removal from starting after that.
	open     context.Context
	shut     context.CancelFunc
	mu       sync.Mutex
	removing sync.WaitGroup
}

func init() {
	store.Register(storeurl.ZooKeeper, func(rest string, options storeurl.Options) (store.Store, error) {
		config, err := zk.NewConfig(rest, options)
		if err != nil {
			return nil, err
		}
		return Open(config), nil
	})
}

// Open returns a store that connects when it is first used.
func Open(config zk.Config) *Store {
	s := &Store{config: config, client: zk.New(config)}
	s.open, s.shut = context.WithCancel(context.Background())
	return s
}

// Name implements store.Store.
func (s *Store) Name() string { return s.config.String() }

// Config returns the settings for another session with the same ensemble.
func (s *Store) Config() zk.Config { return s.config }

// TasksNode is the child of a group's node that holds its tasks.
const TasksNode = "tasks"

// Path returns that of a group's node.
func Path(group string) string { return root + "/" + group }

// Group implements store.Store.
func (s *Store) Group(name string, options store.GroupOptions) store.Group {
	watcher := func(change format.Change) *zk.Watcher {
		return &zk.Watcher{Fire: func() {
			if options.Notify != nil {
				options.Notify(change)
			}
		}}
	}
	path := Path(name)
	g := &group{
		store: s, client: s.client, path: path,
		lease: path + "/lease", epochs: path + "/epoch", active: path + "/active", members: path + "/members",
		history: path + "/history", onPolicy: watcher(format.PolicyChanged),
		onRecord: watcher(format.RecordChanged), onSeats: watcher(format.MembersChanged), onLink: watcher(format.Reconnected),
	}
	if options.Lease > 0 {
		s.client.Serve(options.Lease)
	}
	s.client.OnConnect(g.onLink)
	return g
}

// Groups implements store.Store.
func (s *Store) Groups(ctx context.Context) ([]string, error) {
	return withLink(ctx, s.client, func(link *zk.Conn) ([]string, error) {
		names, err := children(ctx, link, root, nil)
		names = slices.DeleteFunc(names, func(name string) bool { return format.ValidateGroup(name) != nil })
		slices.Sort(names)
		return names, err
	})
}

// Servers implements store.Moving.
func (s *Store) Servers() []string { return s.client.Servers() }

// Close implements store.Store.
func (s *Store) Close() error {
	s.mu.Lock()
	s.shut()
	s.mu.Unlock()
	s.client.Close()
	s.removing.Wait()
	return nil
}

// group is a handle on one group's nodes.
type group struct {
	store                                         *Store
	client                                        *zk.Client
	path, lease, epochs, active, members, history string
	onRecord, onSeats, onPolicy, onLink           *zk.Watcher
	own                                           ownSeats
}

func (g *group) Close() {
	g.client.Forget(g.onRecord, g.onSeats, g.onPolicy, g.onLink)
	g.store.removeAbandoned(g)
}

// withLink runs all of an operation on one connection, and gives its error the
// contract's meaning.
func withLink[T any](ctx context.Context, client *zk.Client, do func(*zk.Conn) (T, error)) (T, error) {
	var value T
	link, err := client.Conn(ctx)
	if err == nil {
		value, err = do(link)
	}
	switch {
	case errors.Is(err, zk.ErrClosed):
		err = store.ErrClosed
	case errors.Is(err, zk.ErrDenied), errors.Is(err, zk.ErrQuota):
		err = fmt.Errorf("ZooKeeper %w to %w", store.ErrRefused, err)
	}
	return value, err
}

// children lists a node that may be missing.
func children(ctx context.Context, link *zk.Conn, path string, w *zk.Watcher) ([]string, error) {
	names, err := link.Children(ctx, path, w)
	return names, ignoreMissing(err)
}

func ignoreMissing(err error) error {
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	return err
}

func watcherIf(watch bool, w *zk.Watcher) *zk.Watcher {
	if watch {
		return w
	}
	return nil
}
