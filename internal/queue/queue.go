// Package queue is the master/worker system. Below a group's node:
//
//	tasks/all/XX/ID          a task, and in the end its result; XX is the start of its ID
//	tasks/queue/N/LOT        attempts that wait
//	tasks/workers/W/LOT      attempts that are assigned; W has the worker's capacity
//	tasks/present/W/*        ephemeral: the hold without which W is written off
//	tasks/ended/N/*          the tasks that ended together, for the clean-up
package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/outside"
	"github.com/baton-ha/baton/internal/store/zkstore"
	"github.com/baton-ha/baton/internal/zk"
)

// A transaction stays within these, far below the packet limit, and short for whoever queues behind it.
const (
	batchLength = 250
	batchBytes  = 256 << 10
)

// patience outlasts an election among the servers.
const patience = 3 * time.Second

// Queue is a group's tasks. It has a session of its own, so that no renewal waits behind its traffic.
type Queue struct {
	store   *zkstore.Store
	session *zk.Client
	group   string
	root    string
	log     *slog.Logger

	waiting, ended *shelf
	adding         *semaphore.Weighted
	estimate       estimate
	warned         atomic.Bool
}

// Open does no I/O.
func Open(group *outside.Group) (*Queue, error) {
	s, ok := group.Store().Driver().(*zkstore.Store)
	if !ok {
		return nil, fmt.Errorf("%s cannot hold tasks: %w", group.Store().Name(), zk.ErrNotZooKeeper)
	}
	if err := format.ValidateGroup(group.Name()); err != nil {
		return nil, err
	}
	return (&Queue{store: s, session: zk.New(s.Config()), log: group.Logger()}).Sibling(group.Name()), nil
}

// Sibling returns the queue of a group with a valid name, on this one's session.
func (q *Queue) Sibling(group string) *Queue {
	root := zkstore.Path(group) + "/" + zkstore.TasksNode
	return &Queue{
		store: q.store, session: q.session, log: q.log, group: group, root: root,
		waiting: &shelf{path: root + "/queue"}, ended: &shelf{path: root + "/ended"}, adding: semaphore.NewWeighted(boxLength / 2),
	}
}

// Close ends the session.
func (q *Queue) Close() { q.session.Close() }

func (q *Queue) taskPath(id string) string { return q.root + "/all/" + id[:2] + "/" + id }
func (q *Queue) workersPath() string       { return q.root + "/workers" }

// repeat makes a try, on one connection after another, until the server has answered it.
// Every write here is refused if it is repeated.
func (q *Queue) repeat(ctx context.Context, try func(context.Context, *zk.Conn) error) error {
	// The session would take a deadline as reason to drop a connection that is only busy.
	calls, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	for {
		link, err := q.link(calls)
		if err == nil {
			err = try(calls, link)
		}
		switch {
		case err != nil && ctx.Err() != nil && (link == nil || errors.Is(err, context.Canceled) || zk.Passing(err)):
			return fmt.Errorf("%s has not answered: %w", q.store.Name(), ctx.Err())
		case !zk.Passing(err):
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// link waits for a connection, and says so once in an outage that lasts.
func (q *Queue) link(ctx context.Context) (*zk.Conn, error) {
	defer time.AfterFunc(patience, func() {
		if !q.warned.Swap(true) {
			q.log.Warn("the store is out of reach, so tasks wait for it", "store", q.store.Name())
		}
	}).Stop()
	link, err := q.session.Conn(ctx)
	if err == nil {
		q.warned.Store(false)
	}
	return link, err
}

// each makes many requests at once.
func each[T any](items []T, request func(i int, item T) error) error {
	var requests errgroup.Group
	requests.SetLimit(128)
	for i, item := range items {
		requests.Go(func() error { return request(i, item) })
	}
	return requests.Wait()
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

// list takes a missing node for an empty one, and watches for it to come.
func list(ctx context.Context, link *zk.Conn, path string, w *zk.Watcher) ([]string, error) {
	for {
		names, err := link.Children(ctx, path, w)
		if !errors.Is(err, zk.ErrNoNode) || w == nil {
			return names, ignoreMissing(err)
		}
		if _, exists, err := link.Exists(ctx, path, w); !exists {
			return nil, err
		}
	}
}

func (q *Queue) read(ctx context.Context, link *zk.Conn, id string, w *zk.Watcher) (Task, error) {
	if !idForm.MatchString(id) {
		return Task{}, fmt.Errorf("%w: %.40q is not an ID; give the 24 digits that the submission returned", ErrNoTask, id)
	}
	node, err := link.Get(ctx, q.taskPath(id), w)
	if errors.Is(err, zk.ErrNoNode) {
		return Task{}, fmt.Errorf("%w: %s is not in %s; check the group, or keep results for longer", ErrNoTask, id, q.group)
	} else if err != nil {
		return Task{}, err
	}
	task := Task{ID: id, version: node.Version}
	err = format.Decode("the node "+link.Abs(q.taskPath(id)), node.Data, &task)
	return task, err
}

// signal wakes one goroutine, and never blocks the sender.
type signal chan struct{}

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func newWatcher() (*zk.Watcher, signal) {
	woken := make(signal, 1)
	return &zk.Watcher{Fire: woken.send}, woken
}

// await returns nil once it is woken, or the time, which may be nil, is up.
func (s signal) await(ctx context.Context, link *zk.Conn, timeUp <-chan time.Time) error {
	select {
	case <-s:
	case <-timeUp:
	case <-link.Dead():
		return zk.ErrLinkLost
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}
