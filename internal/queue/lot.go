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
	// lotLength keeps a lot cheap to write again when a part of it is taken.
	lotLength = 32
	// maxCopied is the largest payload that travels with its ticket.
	maxCopied = 512
)

// ticket stands for one attempt at a task. It moves from the queue to a worker, and
// is deleted with the result. So the master need never read a task.
type ticket struct {
	ID      string `json:"id"`
	Round   int    `json:"round"`
	Attempt int    `json:"attempt"`
	// Copy spares the worker a read. Only a cancellation changes a task that has a
	// ticket, so it holds while the group's count of those is still Cancellations.
	Copy          *Task `json:"copy,omitempty"`
	Cancellations int32 `json:"cancellations,omitzero"`
}

// lot is a node with tickets, since a server's work is by the node. Its name has all that
// the master counts with. It is never changed, but replaced by one of another name, so
// deleting it fails for whoever has an old view.
type lot struct {
	parent string
	count  int
	// notBefore is in Unix milliseconds, or zero.
	notBefore int64
	// key stays the same as the lot shrinks. In the queue, it is a sequence number.
	key string

	// Tickets is nil until it is read.
	Tickets []ticket `json:"tickets"`
}

func newLot(parent string, tickets []ticket) *lot {
	return &lot{parent: parent, count: len(tickets), key: rand.Text(), Tickets: tickets}
}

// parseLots leaves out the nodes of strangers.
func parseLots(parent string, names []string) (lots []*lot) {
	for _, name := range names {
		if parts := strings.Split(name, "."); len(parts) == 3 {
			count, _ := strconv.Atoi(parts[0])
			notBefore, _ := strconv.ParseInt(parts[1], 10, 64)
			if l := (&lot{parent: parent, count: count, notBefore: notBefore, key: parts[2]}); count > 0 && l.name() == name {
				lots = append(lots, l)
			}
		}
	}
	return lots
}

func (l *lot) name() string { return fmt.Sprintf("%d.%d.%s", l.count, l.notBefore, l.key) }
func (l *lot) path() string { return l.parent + "/" + l.name() }

func (l *lot) Validate() error {
	if len(l.Tickets) != l.count || slices.ContainsFunc(l.Tickets, func(t ticket) bool { return !idForm.MatchString(t.ID) }) {
		return errors.New("it does not hold the tickets that its name counts")
	}
	return nil
}

func (l *lot) load(ctx context.Context, link *zk.Conn) error {
	if l.Tickets != nil {
		return nil
	}
	node, err := link.Get(ctx, l.path(), nil)
	if err != nil {
		return err
	}
	return format.Decode("the node "+link.Abs(l.path()), node.Data, l)
}

func (l *lot) create() zk.Op {
	return zk.Create(l.path(), format.Encode(l), zk.Persistent)
}

// keep shrinks the lot to rest under the given key, and returns the steps that store this.
func (l *lot) keep(rest []ticket, key string) []zk.Op {
	steps := []zk.Op{zk.Delete(l.path(), zk.AnyVersion)}
	if l.Tickets, l.count, l.key = rest, len(rest), key; l.count > 0 {
		steps = append(steps, l.create())
	}
	return steps
}

func countTickets(lots []*lot) (count int) {
	for _, l := range lots {
		count += l.count
	}
	return count
}

func isSpent(l *lot) bool { return l.count == 0 }

// enqueue returns tickets as an item for the queue.
func (q *Queue) enqueue(notBefore int64, tickets ...ticket) item {
	l := &lot{count: len(tickets), notBefore: notBefore, Tickets: tickets}
	return item{shelf: q.waiting, name: l.name(), data: format.Encode(l)}
}

// noteCancellation raises the count that cancellations reads.
func (q *Queue) noteCancellation() zk.Op {
	return zk.Set(q.waiting.path, nil, zk.AnyVersion)
}

func (q *Queue) cancellations(ctx context.Context, link *zk.Conn) (int32, error) {
	stat, _, err := link.Exists(ctx, q.waiting.path, nil)
	return stat.Version, err
}
