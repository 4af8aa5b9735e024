// Package queue keeps a group's tasks in ZooKeeper's nodes. Package tasks builds the
// master and the workers on it. Below a group's node:
//
//	tasks/all/XX/ID          a task, and in the end its result; XX is the start of its ID
//	tasks/queue/N/BATCH      assignments that wait for a worker; N numbers a segment
//	tasks/workers/W/BATCH    the assignments of a worker; W has its ID and capacity
//	tasks/present/W/*        ephemeral: W's hold, without which its assignments go to others
//	tasks/ended/N/*          the tasks that ended together, for the clean-up; the names count them
package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store/zkstore"
	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/internal/zk"
)

// A transaction stays within these limits, so that it is far below the packet limit and does not delay others.
const (
	transactionLength = 250
	transactionBytes  = 256 << 10
)

// pipelined is how many reads one call has in flight.
const pipelined = 128

// outageWarning is longer than an election among the servers.
const outageWarning = 3 * time.Second

// Queue is a group's tasks. It has a session of its own, so that no renewal waits behind its traffic.
type Queue struct {
	store   *zkstore.Store
	session *zk.Client
	group   string
	root    string
	log     *slog.Logger

	waiting, ended *segmentedQueue
	adding         *semaphore.Weighted
	estimate       estimate
	warned         atomic.Bool
}

// Open returns a group's queue in the store of a driver. It does no I/O. A nil log is the client's.
func Open(driver any, group string, log *slog.Logger) (*Queue, error) {
	s, ok := driver.(*zkstore.Store)
	if !ok {
		return nil, fmt.Errorf("this store cannot hold tasks: %w", zk.ErrNotZooKeeper)
	}
	return (&Queue{store: s, session: zk.New(s.Config()), log: cmp.Or(log, s.Config().Logger)}).Sibling(group)
}

// Sibling returns another group's queue, on this one's session.
func (q *Queue) Sibling(group string) (*Queue, error) {
	if err := format.ValidateGroup(group); err != nil {
		return nil, err
	}
	root := zkstore.Path(group) + "/" + zkstore.TasksNode
	return &Queue{
		store: q.store, session: q.session, log: q.log, group: group, root: root,
		waiting: &segmentedQueue{path: root + "/queue"}, ended: &segmentedQueue{path: root + "/ended"}, adding: semaphore.NewWeighted(segmentLength / 2),
	}, nil
}

// Close ends the session.
func (q *Queue) Close() { q.session.Close() }

func (q *Queue) taskPath(id string) string { return q.root + "/all/" + id[:min(len(id), 2)] + "/" + id }
func (q *Queue) workersPath() string       { return q.root + "/workers" }

// repeat makes a try, on one connection after another, until the server has answered it.
// Every write here is refused if it is repeated.
func (q *Queue) repeat(ctx context.Context, try func(context.Context, *zk.Conn) error) error {
	// The session would take a deadline as reason to drop a connection that is only busy.
	calls, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	var conn *zk.Conn
	answered := func(err error) bool { return !zk.Passing(err) }
	err := retry.Do(calls, retry.Backoff{First: 5 * time.Millisecond, Max: 20 * time.Millisecond}, answered, func() (err error) {
		if conn, err = q.connect(calls); err != nil {
			return err
		}
		return try(calls, conn)
	})
	if err != nil && ctx.Err() != nil && (conn == nil || errors.Is(err, context.Canceled) || zk.Passing(err)) {
		return fmt.Errorf("%s has not answered: %w", q.store.Info().Name, ctx.Err())
	}
	return err
}

// connect waits for a connection, and warns once in a long outage.
func (q *Queue) connect(ctx context.Context) (*zk.Conn, error) {
	defer time.AfterFunc(outageWarning, func() {
		if !q.warned.Swap(true) {
			q.log.Warn("the store is out of reach, so tasks wait for it", "store", q.store.Info().Name)
		}
	}).Stop()
	conn, err := q.session.Conn(ctx)
	if err == nil {
		q.warned.Store(false)
	}
	return conn, err
}

func ignoreMissing(err error) error {
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	return err
}

// isConflict reports whether a node was changed or deleted since it was read.
func isConflict(err error) bool {
	return errors.Is(err, zk.ErrBadVersion) || errors.Is(err, zk.ErrNoNode)
}

// list treats a missing node as an empty one, and watches for its creation.
func list(ctx context.Context, conn *zk.Conn, path string, w *zk.Watcher) ([]string, error) {
	for {
		names, err := conn.Children(ctx, path, w)
		if !errors.Is(err, zk.ErrNoNode) || w == nil {
			return names, ignoreMissing(err)
		}
		if _, exists, err := conn.Exists(ctx, path, w); !exists {
			return nil, err
		}
	}
}

// watchBelow sets a recursive watch, which need not be set again after each change. If the server
// has none, it returns fallback, for the caller to give to each listing.
func watchBelow(ctx context.Context, conn *zk.Conn, path string, recursive, fallback *zk.Watcher) (*zk.Watcher, error) {
	err := conn.AddWatch(ctx, path, true, recursive)
	if errors.Is(err, zk.ErrUnsupported) {
		return fallback, nil
	}
	return nil, err
}

// readNode decodes a node's data into value.
func readNode(ctx context.Context, conn *zk.Conn, path string, w *zk.Watcher, value interface{ Validate() error }) (zk.Stat, error) {
	node, err := conn.Get(ctx, path, w)
	if err != nil {
		return zk.Stat{}, err
	}
	return node.Stat, format.Decode("the node "+conn.Abs(path), node.Data, value)
}

func (q *Queue) read(ctx context.Context, conn *zk.Conn, id string, w *zk.Watcher) (task Record, err error) {
	if !idForm.MatchString(id) {
		return task, fmt.Errorf("%w: %.40q is not an ID; give the 24 digits that the submission returned", ErrNoTask, id)
	}
	stat, err := readNode(ctx, conn, q.taskPath(id), w, &task)
	if errors.Is(err, zk.ErrNoNode) {
		return task, fmt.Errorf("%w: %s is not in %s; check the group, or keep results for longer", ErrNoTask, id, q.group)
	}
	task.ID, task.version, task.written = id, stat.Version, stat.ModifiedZxid
	return task, err
}
