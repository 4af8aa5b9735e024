package queue

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sort"

	"github.com/baton-ha/baton/internal/zk"
)

// searchLength is how many batches a search reads at once. One submission's transaction makes no more.
const searchLength = transactionLength/batchLength + 1

// withdraw returns the steps that take a pending task's assignment out of the backlog.
// There are none if a living worker has it, which then throws it away.
func (q *Queue) withdraw(ctx context.Context, conn *zk.Conn, task Record) ([]zk.Op, error) {
	// The workers come first, because a search of the queue in vain reads a whole segment.
	workers, err := q.workers(ctx, conn)
	if err != nil {
		return nil, err
	}
	found, steps := make([]bool, len(workers)), make([][]zk.Op, len(workers))
	err = zk.Each(pipelined, workers, func(i int, w workerNode) error {
		b, rest, err := search(ctx, conn, w.batches, task)
		if found[i] = b != nil; found[i] && !w.alive {
			// The key changes for the reason that it does in takeFromDead.
			steps[i] = b.keep(rest, rand.Text())
		}
		return err
	})
	if err != nil || slices.Contains(found, true) {
		return slices.Concat(steps...), err
	}
	batches, err := q.batchesSince(ctx, conn, task.written)
	if err != nil {
		return nil, err
	}
	b, rest, err := search(ctx, conn, batches, task)
	if b == nil {
		return nil, err
	}
	return b.keep(rest, b.key), nil
}

// batchesSince returns the batches of one segment, from the first that a transaction may have queued.
// An assignment is queued by the last write of its task, so a search need not read the whole queue.
func (q *Queue) batchesSince(ctx context.Context, conn *zk.Conn, zxid int64) ([]*batch, error) {
	older := func(path string) (bool, error) {
		stat, exists, err := conn.Exists(ctx, path, nil)
		return exists && stat.CreatedZxid < zxid, err
	}
	segments, err := q.waiting.segments(ctx, conn, nil)
	if err != nil {
		return nil, err
	}
	err = zk.Each(pipelined, segments, func(i int, segment string) error {
		existed, err := older(segment)
		if !existed {
			segments[i] = ""
		}
		return err
	})
	if err != nil || len(segments) == 0 || slices.Max(segments) == "" {
		return nil, err
	}
	segment := slices.Max(segments)
	names, err := contents(ctx, conn, segment, nil)
	batches := parseBatches(segment, names)
	// A batch that has shrunk looks younger than it is, which can only make the search start too early.
	first := sort.Search(len(batches), func(i int) bool {
		before, failure := older(batches[i].path())
		err = errors.Join(err, failure)
		return !before
	})
	return batches[first:], err
}

// search returns the one of some siblings that has a task's assignment, and its other assignments.
func search(ctx context.Context, conn *zk.Conn, batches []*batch, task Record) (*batch, []Assignment, error) {
	wanted := func(a Assignment) bool { return a.ID == task.ID && a.Round == task.Round }
	for len(batches) > 0 {
		some := batches[:min(len(batches), searchLength)]
		gone := make([]string, len(some))
		err := conn.GetEach(ctx, pathsOf(some), func(i int, node zk.Node, err error) error {
			if err != nil {
				gone[i] = some[i].key
			} else if some[i].decode(conn, node) != nil {
				// Damage elsewhere in the queue must not prevent a cancellation.
				some[i].Assignments = nil
			}
			return ignoreMissing(err)
		})
		if err != nil {
			return nil, nil, err
		}
		for _, b := range some {
			if slices.ContainsFunc(b.Assignments, wanted) {
				return b, slices.DeleteFunc(b.Assignments, wanted), nil
			}
		}
		if batches = batches[len(some):]; slices.Max(gone) != "" {
			// They may only have shrunk. A new listing spares a miss for each of the rest, too.
			keys := make(map[string]bool)
			for _, key := range gone {
				keys[key] = true
			}
			for _, b := range batches {
				keys[b.key] = true
			}
			names, err := contents(ctx, conn, some[0].parent, nil)
			if err != nil {
				return nil, nil, err
			}
			batches = slices.DeleteFunc(parseBatches(some[0].parent, names), func(b *batch) bool { return !keys[b.key] })
		}
	}
	return nil, nil, nil
}
