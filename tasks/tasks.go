// Package tasks is a master/worker system on ZooKeeper.
//
// A task runs at least once, and has exactly one result. It runs again if its worker
// dies or is cut off, even just before the result is stored, so a handler must be safe to
// repeat. It is given the task's ID and the attempt's number for that.
//
// A [Queue] submits tasks and collects results. A [Worker] runs them, and while its member
// is the group's active one it is also the master, which assigns them.
package tasks

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/queue"
)

// Errors to test for with [errors.Is].
var (
	// ErrNoTask means that the task was never submitted, or has been cleaned up.
	ErrNoTask = queue.ErrNoTask
	// ErrTooLarge means that a payload is over 64 KiB.
	ErrTooLarge = errors.New("too large")
	// ErrFull means that over 250,000 tasks would wait, or that about a million are stored.
	ErrFull = queue.ErrFull
	// ErrKeyReused means that a task has the same key, but another payload.
	ErrKeyReused = queue.ErrKeyReused
	// ErrWrongState means that a task cannot be cancelled or retried in its present state.
	ErrWrongState = queue.ErrWrongState
	// ErrCancelled is the cause with which a handler's context ends when its task is cancelled.
	ErrCancelled = errors.New("the task was cancelled")
	// ErrTimeLimit is the cause with which it ends at the task's time limit.
	ErrTimeLimit = errors.New("the attempt has reached its time limit")
)

// Spec is a task to submit.
type Spec struct {
	// Payload has up to 64 KiB.
	Payload []byte
	// Key, if set, makes a later submission return the same task, for as long as that is kept.
	Key string
	// Retries is how often a failed attempt is followed by another. A lost worker is no failure.
	Retries int
	// Backoff is the time before the first retry, 1 s by default, and doubles up to an hour.
	// TimeLimit, if set, makes an attempt that takes longer fail.
	Backoff, TimeLimit time.Duration
}

const maxRetries = 1000

// Validate checks s against the limits, as a submission does.
func (s Spec) Validate() error {
	switch {
	case len(s.Payload) > queue.MaxPayload:
		return fmt.Errorf("the payload is %w, at %d bytes; keep it within %d, or store it elsewhere and send its address", ErrTooLarge, len(s.Payload), queue.MaxPayload)
	case s.Retries < 0 || s.Retries > maxRetries:
		return fmt.Errorf("%d retries are out of range; choose from 0 to %d", s.Retries, maxRetries)
	case s.Backoff < 0 || s.Backoff > queue.MaxBackoff:
		return fmt.Errorf("a backoff of %v is out of range; choose up to %v", s.Backoff, queue.MaxBackoff)
	case s.TimeLimit < 0 || s.TimeLimit > 0 && s.TimeLimit < time.Millisecond:
		return fmt.Errorf("a time limit of %v is out of range; choose 1ms or more, or zero for none", s.TimeLimit)
	}
	return nil
}

// newID is the same for the same key, so that the store itself refuses a second task.
func (s Spec) newID() string {
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(cmp.Or(s.Key, rand.Text()))))
}

// State is where a task stands.
type State string

// The states. A task has ended in the last three.
const (
	Pending   State = "pending"
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Task is a task's state at one moment.
type Task struct {
	ID      string `json:"id"`
	State   State  `json:"state"`
	Payload []byte `json:"-"`
	// Result is set once the task is done.
	Result []byte `json:"-"`
	// Attempt and Worker describe the attempt under way, or else the last one to end.
	Attempt   int       `json:"attempt"`
	Worker    string    `json:"worker,omitempty"`
	Submitted time.Time `json:"submitted"`
	Finished  time.Time `json:"finished,omitzero"`
	// Error says why the last attempt failed. ExitCode and Stderr are set after a [CommandError].
	Error    string `json:"error,omitempty"`
	ExitCode int    `json:"exit_code,omitzero"`
	Stderr   string `json:"stderr,omitempty"`
}

func taskOf(t queue.Record) Task {
	return Task{
		ID: t.ID, State: State(t.State), Payload: t.Payload, Result: t.Result, Attempt: t.Attempt, Worker: t.Worker,
		Submitted: t.Submitted, Finished: t.Finished, Error: t.Error, ExitCode: t.ExitCode, Stderr: t.Stderr,
	}
}

// Queue is a group's tasks. It is safe for concurrent use, and its calls wait for the store
// until their context is done.
type Queue struct{ nodes *queue.Queue }

// Open returns a group's queue, which has a connection of its own. It fails unless the store is ZooKeeper.
func Open(group *baton.Group) (*Queue, error) {
	nodes, err := queue.Open(group.Driver(), group.Name(), nil)
	if err != nil {
		return nil, err
	}
	return &Queue{nodes}, nil
}

// Sibling returns the queue of another group in the same store. The two share a
// connection, so closing either closes both.
func (q *Queue) Sibling(group string) (*Queue, error) {
	nodes, err := q.nodes.Sibling(group)
	if err != nil {
		return nil, err
	}
	return &Queue{nodes}, nil
}

// Close disconnects.
func (q *Queue) Close() error {
	q.nodes.Close()
	return nil
}

// Submit stores a task, which is durable once its ID is returned. If ctx is done first, the
// task may have been stored; give it a key to make another try safe.
func (q *Queue) Submit(ctx context.Context, spec Spec) (string, error) {
	ids, err := q.SubmitAll(ctx, []Spec{spec})
	if err != nil {
		return "", err
	}
	return ids[0], nil
}

// SubmitAll is Submit for many tasks, and much faster. It returns their IDs in order. With
// an error, it returns the IDs of the tasks that are known to be stored. If any spec is not
// valid, no task is stored.
func (q *Queue) SubmitAll(ctx context.Context, specs []Spec) ([]string, error) {
	now, records := format.Stamp(time.Now()), make([]queue.Record, len(specs))
	for i, spec := range specs {
		if err := spec.Validate(); err != nil {
			return nil, err
		}
		records[i] = queue.Record{
			ID: spec.newID(), State: queue.Pending, Payload: spec.Payload, Retries: spec.Retries, Submitted: now, Place: i,
			Round: mathrand.IntN(1 << 30), Backoff: format.MillisOf(spec.Backoff), TimeLimit: format.MillisOf(spec.TimeLimit),
		}
	}
	return q.nodes.Submit(ctx, records, slices.ContainsFunc(specs, func(spec Spec) bool { return spec.Key != "" }))
}

// Get returns a task's present state.
func (q *Queue) Get(ctx context.Context, id string) (Task, error) {
	task, err := q.nodes.Get(ctx, id)
	return taskOf(task), err
}

// Wait returns a task once it has ended. A failed task is not an error.
func (q *Queue) Wait(ctx context.Context, id string) (Task, error) {
	task, err := q.nodes.Wait(ctx, id)
	return taskOf(task), err
}

// List reads every task, and returns them in order of submission, without payloads and results.
func (q *Queue) List(ctx context.Context) ([]Task, error) {
	stored, err := q.nodes.List(ctx)
	if err != nil {
		return nil, err
	}
	tasks := make([]Task, len(stored))
	for i, task := range stored {
		tasks[i] = taskOf(task)
	}
	return tasks, nil
}

// Cancel ends a task that is pending or running. An attempt under way is told to stop, and its result is refused.
func (q *Queue) Cancel(ctx context.Context, id string) error { return q.nodes.Cancel(ctx, id) }

// Retry queues a failed or cancelled task again, with all its retries.
func (q *Queue) Retry(ctx context.Context, id string) error { return q.nodes.Retry(ctx, id) }

// Overview is a queue's load.
type Overview struct {
	// Backlog counts the attempts that wait for a worker, or for their backoff to pass.
	Backlog int            `json:"backlog"`
	Workers []WorkerStatus `json:"workers"`
}

// WorkerStatus describes a worker. One that is draining has no capacity.
type WorkerStatus struct {
	ID       string `json:"id"`
	Capacity int    `json:"capacity"`
	Running  int    `json:"running"`
}

// Overview counts the backlog, and lists the workers by ID.
func (q *Queue) Overview(ctx context.Context) (Overview, error) {
	load, err := q.nodes.Load(ctx)
	overview := Overview{Backlog: load.Backlog, Workers: make([]WorkerStatus, len(load.Workers))}
	for i, w := range load.Workers {
		overview.Workers[i] = WorkerStatus(w)
	}
	return overview, err
}
