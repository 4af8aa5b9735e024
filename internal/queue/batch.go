package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/zk"
)

const (
	// batchLength keeps a batch cheap to write again when a part of it is taken.
	batchLength = 32
	// maxCopied is the largest payload that travels with its assignment.
	maxCopied = 512
)

// Assignment stands for one attempt at a task. It moves from the queue to a worker, and
// is deleted with the result. So the master never needs to read a task.
type Assignment struct {
	ID      string `json:"id"`
	Round   int    `json:"round"`
	Attempt int    `json:"attempt"`
	// Copy saves the worker a read. Only a cancellation changes a task that has an
	// assignment, so Copy is current while the group's count of them equals Cancellations.
	Copy          *Record `json:"copy,omitempty"`
	Cancellations int32   `json:"cancellations,omitzero"`
}

// batch is a node with several assignments, because a server's cost is per node. Its name
// has all that the master needs for counting. A batch is never changed, but replaced by one
// of another name, so deleting it fails for anyone whose view is out of date.
type batch struct {
	parent string
	count  int
	// notBefore is in Unix milliseconds, or zero.
	notBefore int64
	// key stays the same as the batch shrinks. In the queue, it is a sequence number.
	key string

	// Assignments is nil until it is read.
	Assignments []Assignment `json:"tickets"`
}

func newBatch(parent string, assignments []Assignment) *batch {
	return &batch{parent: parent, count: len(assignments), key: rand.Text(), Assignments: assignments}
}

// parseBatches leaves out the nodes that baton did not write.
func parseBatches(parent string, names []string) (batches []*batch) {
	for _, name := range names {
		if parts := strings.Split(name, "."); len(parts) == 3 {
			count, _ := strconv.Atoi(parts[0])
			notBefore, _ := strconv.ParseInt(parts[1], 10, 64)
			if b := (&batch{parent: parent, count: count, notBefore: notBefore, key: parts[2]}); count > 0 && b.name() == name {
				batches = append(batches, b)
			}
		}
	}
	return batches
}

func (b *batch) name() string { return fmt.Sprintf("%d.%d.%s", b.count, b.notBefore, b.key) }
func (b *batch) path() string { return b.parent + "/" + b.name() }

func (b *batch) Validate() error {
	if len(b.Assignments) != b.count || slices.ContainsFunc(b.Assignments, func(a Assignment) bool { return !idForm.MatchString(a.ID) }) {
		return errors.New("it does not hold the assignments that its name counts")
	}
	return nil
}

func (b *batch) decode(conn *zk.Conn, node zk.Node) error {
	return format.Decode("the node "+conn.Abs(b.path()), node.Data, b)
}

// load reads those of the batches that are unread.
func load(ctx context.Context, conn *zk.Conn, batches ...*batch) error {
	unread := slices.DeleteFunc(slices.Clone(batches), func(b *batch) bool { return b.Assignments != nil })
	return conn.GetEach(ctx, pathsOf(unread), func(i int, node zk.Node, err error) error {
		if err != nil {
			return err
		}
		return unread[i].decode(conn, node)
	})
}

func pathsOf(batches []*batch) (paths []string) {
	for _, b := range batches {
		paths = append(paths, b.path())
	}
	return paths
}

func (b *batch) create() zk.Op {
	return zk.Create(b.path(), format.Encode(b), zk.Persistent)
}

// keep shrinks the batch to rest under the given key, and returns the steps that store this.
func (b *batch) keep(rest []Assignment, key string) []zk.Op {
	steps := []zk.Op{zk.Delete(b.path(), zk.AnyVersion)}
	if b.Assignments, b.count, b.key = rest, len(rest), key; b.count > 0 {
		steps = append(steps, b.create())
	}
	return steps
}

func countAssignments(batches []*batch) (count int) {
	for _, b := range batches {
		count += b.count
	}
	return count
}

func isEmpty(b *batch) bool { return b.count == 0 }

// enqueue returns assignments as an item for the queue.
func (q *Queue) enqueue(notBefore int64, assignments ...Assignment) item {
	b := &batch{count: len(assignments), notBefore: notBefore, Assignments: assignments}
	return item{queue: q.waiting, name: b.name(), data: format.Encode(b)}
}

// noteCancellation raises the count that cancellations reads.
func (q *Queue) noteCancellation() zk.Op {
	return zk.Set(q.waiting.path, nil, zk.AnyVersion)
}

func (q *Queue) cancellations(ctx context.Context, conn *zk.Conn) (int32, error) {
	stat, _, err := conn.Exists(ctx, q.waiting.path, nil)
	return stat.Version, err
}
