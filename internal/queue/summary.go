package queue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/zk"
)

const (
	// examples is how many failures, and how many retries, a summary describes.
	examples = 10
	// listsSearched bounds the search for failures that have not been retried.
	listsSearched = 5 * examples
)

// Summary is a queue as an operator wants to see it. Its parts are read one after another,
// so a task that moves meanwhile may be counted twice or not at all.
type Summary struct {
	Load
	// Retrying counts the tasks of the backlog that wait out a backoff.
	Retrying int `json:"retrying"`
	Counts
	// Partial is set if the Counts leave out older tasks.
	Partial bool `json:"partial,omitempty"`
	// Failing is set if one of the last tasks to end has failed, and has not been retried.
	Failing bool `json:"failing,omitempty"`
	// Failures are the latest, newest first. Retries are those that are due next.
	Failures []Failure `json:"failures,omitempty"`
	Retries  []Failure `json:"retries,omitempty"`
}

// Failure describes a task's last attempt.
type Failure struct {
	ID      string `json:"id"`
	Attempt int    `json:"attempt"`
	Worker  string `json:"worker"`
	Error   string `json:"error"`
	Stderr  string `json:"stderr,omitempty"`
	// At is when the task failed for good, or when its next attempt is due.
	At time.Time `json:"at"`
}

func failureOf(task Record, at time.Time) Failure {
	return Failure{ID: task.ID, Attempt: task.Attempt, Worker: task.Worker, Error: task.Error, Stderr: task.Stderr, At: at}
}

// Monitor summarizes a queue again and again. It only reads, and is for one goroutine at a time.
type Monitor struct {
	queue *Queue
	ended tally
}

// NewMonitor does no I/O.
func (q *Queue) NewMonitor() *Monitor { return &Monitor{queue: q} }

// Summarize returns nil if the group has had neither a task nor a worker, which costs one read.
func (m *Monitor) Summarize(ctx context.Context) (summary *Summary, err error) {
	q := m.queue
	err = q.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error {
		root, exists, err := conn.Exists(ctx, q.root, nil)
		if summary = nil; !exists {
			return err
		}
		if root.CreatedZxid != m.ended.root {
			m.ended = tally{root: root.CreatedZxid}
		}
		summary = new(Summary)
		if err := q.summarizePending(ctx, conn, summary); err != nil {
			return err
		}
		failing, err := m.ended.count(ctx, conn, q, summary)
		if err != nil {
			return err
		}
		return q.findFailures(ctx, conn, failing[:min(len(failing), listsSearched)], summary)
	})
	return summary, err
}

func (q *Queue) summarizePending(ctx context.Context, conn *zk.Conn, summary *Summary) error {
	load, batches, err := q.readLoad(ctx, conn)
	if err != nil {
		return err
	}
	summary.Load = load
	now := time.Now().UnixMilli()
	batches = slices.DeleteFunc(batches, func(b *batch) bool { return b.notBefore <= now })
	summary.Retrying = countAssignments(batches)
	slices.SortStableFunc(batches, func(a, b *batch) int { return cmp.Compare(a.notBefore, b.notBefore) })
	batches = batches[:min(len(batches), examples)]
	ids := make([]string, len(batches))
	err = conn.GetEach(ctx, pathsOf(batches), func(i int, node zk.Node, err error) error {
		// A retry has a batch to itself.
		if err == nil && batches[i].decode(conn, node) == nil {
			ids[i] = batches[i].Assignments[0].ID
		}
		return ignoreMissing(err)
	})
	if err != nil {
		return err
	}
	tasks, err := q.readEach(ctx, conn, ids)
	for i, id := range ids {
		if tasks[id].State == Pending {
			summary.Retries = append(summary.Retries, failureOf(tasks[id], time.UnixMilli(batches[i].notBefore).UTC()))
		}
	}
	return err
}

// findFailures reads the tasks of some lists, newest first, until it has enough that are still failed.
func (q *Queue) findFailures(ctx context.Context, conn *zk.Conn, paths []string, summary *Summary) error {
	lists, _, err := readEnded(ctx, conn, paths)
	if err != nil {
		return err
	}
	type candidate struct {
		id   string
		list int
	}
	var candidates []candidate
	for i, list := range lists {
		for _, id := range slices.Sorted(maps.Keys(list.Tasks)) {
			if list.Failed == nil || slices.Contains(list.Failed, id) {
				candidates = append(candidates, candidate{id, i})
			}
		}
	}
	inNewest := false
	for some := range slices.Chunk(candidates[:min(len(candidates), tasksAtOnce)], 2*examples) {
		var ids []string
		for _, c := range some {
			ids = append(ids, c.id)
		}
		tasks, err := q.readEach(ctx, conn, ids)
		if err != nil {
			return err
		}
		for _, c := range some {
			if task := tasks[c.id]; task.State == Failed && task.version == lists[c.list].Tasks[c.id] {
				summary.Failures, inNewest = append(summary.Failures, failureOf(task, task.Finished)), inNewest || c.list == 0
			}
		}
		if len(summary.Failures) >= examples {
			break
		}
	}
	slices.SortStableFunc(summary.Failures, func(a, b Failure) int { return b.At.Compare(a.At) })
	summary.Failures, summary.Failing = summary.Failures[:min(len(summary.Failures), examples)], summary.Failing && inNewest
	return nil
}
