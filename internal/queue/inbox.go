package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"path"
	"slices"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/zk"
	"github.com/baton-ha/baton/zookeeper"
)

const recheckInterval = 5 * time.Second

// OpenToolkit returns a client of the queue's ensemble, with a session of its own.
func (q *Queue) OpenToolkit(sessionTimeout time.Duration) (*zookeeper.Client, error) {
	config := q.store.Config()
	options := []zookeeper.Option{
		zookeeper.WithLogger(q.log), zookeeper.WithCredentials(config.User, config.Password), zookeeper.WithSessionTimeout(sessionTimeout),
		zookeeper.WithSASL(zookeeper.SASL(config.SASL)), zookeeper.WithACL(zk.Identities(config.ACL)...),
	}
	if config.TLS != nil {
		options = append(options, zookeeper.WithTLS(config.TLS))
	}
	if config.FollowConfig {
		options = append(options, zookeeper.WithFollowConfig())
	}
	return zookeeper.Open(config.String(), options...)
}

// NewPresencePath returns the path of a mutex that nobody else contends for. Its hold shows that a worker is alive.
func (q *Queue) NewPresencePath() string { return q.root + "/present/" + rand.Text() }

// Inbox is a worker's side of its node: it receives assignments, and stores their outcomes.
type Inbox struct {
	*Queue
	node     workerNode
	outcomes chan outcome
	// unpublished counts the attempts whose outcomes may yet come.
	unpublished atomic.Int64
}

// Delivery is an assignment that a worker has received.
type Delivery struct {
	Assignment
	// Only the goroutine of Publish may use the batch's fields.
	batch *batch
}

// NewInbox returns the inbox of a worker whose hold has the given node. It does no I/O.
func (q *Queue) NewInbox(id string, capacity int, hold string) *Inbox {
	node := workerNode{ID: id, Capacity: capacity, Hold: hold, path: q.workersPath() + "/" + path.Base(path.Dir(hold))}
	return &Inbox{Queue: q, node: node, outcomes: make(chan outcome, capacity)}
}

// Receive creates the worker's node, and calls start for each assignment until ctx is
// done. It returns nil if the master has taken the worker for dead, and deleted the node.
func (in *Inbox) Receive(ctx context.Context, start func(Delivery)) error {
	if err := in.repeat(ctx, in.create); err != nil {
		return err
	}
	in.log.Info("taking tasks", "concurrency", in.node.Capacity)
	// seen has the keys of the batches that were delivered. Only a listing without a key removes it,
	// so neither a listing nor an event from before a batch's deletion can deliver it twice.
	seen := make(map[string]bool)
	return in.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error { return in.receive(ctx, conn, seen, start) })
}

func (in *Inbox) receive(ctx context.Context, conn *zk.Conn, seen map[string]bool, start func(Delivery)) error {
	own, changes := conn.Abs(in.node.path), zk.NewChanges()
	arrivals := &zk.Watcher{Tell: func(change zk.Change) {
		if change.Created || change.Path == own {
			changes.Tell(change)
		}
	}}
	defer in.session.Forget(changes.Watcher, arrivals)
	watcher, err := watchBelow(ctx, conn, in.node.path, arrivals, changes.Watcher)
	if err != nil {
		return err
	}
	// A recursive watch says nothing of a batch that an ACL hides.
	recheck := time.NewTicker(recheckInterval)
	defer recheck.Stop()
	for first := true; err == nil; first = false {
		var names []string
		fired := changes.Take()
		relist := first || len(fired) == 0 || len(seen) > 2*in.node.Capacity+batchLength
		for change := range fired {
			names, relist = append(names, path.Base(change.Path)), relist || change.Path == own
		}
		if relist {
			if names, err = conn.Children(ctx, in.node.path, watcher); err != nil {
				return ignoreMissing(err)
			}
		}
		present := make(map[string]bool, len(names))
		fresh := slices.DeleteFunc(parseBatches(in.node.path, names), func(b *batch) bool { present[b.key] = true; return seen[b.key] })
		if err := in.deliver(ctx, conn, fresh, start); err != nil {
			return err
		}
		if relist {
			clear(seen)
		}
		maps.Copy(seen, present)
		err = changes.Await(ctx, conn, recheck.C)
	}
	return err
}

func (in *Inbox) create(ctx context.Context, conn *zk.Conn) error {
	if err := conn.MakePath(ctx, in.workersPath()); err != nil {
		return err
	}
	_, err := conn.Commit(ctx, zk.Create(in.node.path, format.Encode(in.node), zk.Persistent))
	if errors.Is(err, zk.ErrNodeExists) {
		return nil // The reply to an earlier try was lost.
	}
	return err
}

// deliver starts the assignments of all the batches, or of none.
func (in *Inbox) deliver(ctx context.Context, conn *zk.Conn, batches []*batch, start func(Delivery)) error {
	if len(batches) == 0 {
		return nil
	}
	// The count of cancellations comes in the same request.
	var cancellations int32
	err := conn.GetEach(ctx, append(pathsOf(batches), in.waiting.path), func(i int, node zk.Node, err error) error {
		switch {
		case err != nil:
			return ignoreMissing(err)
		case i < len(batches):
			return batches[i].decode(conn, node)
		}
		cancellations = node.Version
		return nil
	})
	if err != nil {
		return err
	}
	for _, b := range batches {
		assignments := slices.Clone(b.Assignments)
		in.unpublished.Add(int64(len(assignments)))
		// What is left of the batch is written again with each result, so it is kept small.
		for i := range b.Assignments {
			b.Assignments[i].Copy = nil
		}
		for _, a := range assignments {
			if a.Cancellations != cancellations {
				a.Copy = nil
			}
			start(Delivery{a, b})
		}
	}
	return nil
}

// StopAssignments sets the worker's capacity to zero. It follows Receive.
func (in *Inbox) StopAssignments(ctx context.Context) error {
	in.node.Capacity = 0
	return in.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error {
		_, err := conn.Commit(ctx, zk.Set(in.node.path, format.Encode(in.node), zk.AnyVersion))
		return err
	})
}

// TaskOf returns an assignment's task.
func (q *Queue) TaskOf(ctx context.Context, a Assignment) (task Record, err error) {
	if a.Copy != nil {
		task = *a.Copy
		task.ID = a.ID
		return task, nil
	}
	err = q.repeat(ctx, func(ctx context.Context, conn *zk.Conn) (err error) {
		task, err = q.read(ctx, conn, a.ID, nil)
		return err
	})
	return task, err
}

// AwaitChange returns nil once a task has been changed or deleted since it was read.
func (q *Queue) AwaitChange(ctx context.Context, task Record) error {
	watcher, woken := zk.NewWatcher()
	return q.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error {
		defer conn.Unwatch(q.taskPath(task.ID), watcher)
		for {
			stat, exists, err := conn.Exists(ctx, q.taskPath(task.ID), watcher)
			if err != nil || !exists || stat.Version != task.version {
				return err
			}
			if err := woken.Await(ctx, conn, nil); err != nil {
				return err
			}
		}
	})
}
