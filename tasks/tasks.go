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
	"context"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/outside"
	"github.com/baton-ha/baton/internal/queue"
)

// Errors to test for with [errors.Is].
var (
	// ErrNoTask means that the task was never submitted, or has been cleaned up.
	ErrNoTask = queue.ErrNoTask
	// ErrTooLarge means that a payload is over 64 KiB.
	ErrTooLarge = queue.ErrTooLarge
	// ErrFull means that over 250,000 tasks would wait, or that about a million are stored.
	ErrFull = queue.ErrFull
	// ErrKeyReused means that a task has the same key, but another payload.
	ErrKeyReused = queue.ErrKeyReused
	// ErrWrongState means that a task cannot be cancelled or retried as it stands.
	ErrWrongState = queue.ErrWrongState
	// ErrCancelled is the cause with which a handler's context ends when its task is cancelled.
	ErrCancelled = queue.ErrCancelled
	// ErrTimeLimit is the cause with which it ends at the task's time limit.
	ErrTimeLimit = queue.ErrTimeLimit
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

// Task is a task as it stands.
type Task struct {
	ID      string `json:"id"`
	State   State  `json:"state"`
	Payload []byte `json:"-"`
	// Result is set once the task is done.
	Result []byte `json:"-"`
	// Attempt and Worker are those of the attempt under way, or else of the last to end.
	Attempt   int       `json:"attempt"`
	Worker    string    `json:"worker,omitempty"`
	Submitted time.Time `json:"submitted"`
	Finished  time.Time `json:"finished,omitzero"`
	// Error says why the last attempt failed. For a command, so do ExitCode and the last 4 KiB of Stderr.
	Error    string `json:"error,omitempty"`
	ExitCode int    `json:"exit_code,omitzero"`
	Stderr   string `json:"stderr,omitempty"`
}

func taskOf(t queue.Task) Task {
	return Task{
		ID: t.ID, State: State(t.State), Payload: t.Payload, Result: t.Result, Attempt: t.Attempt, Worker: t.Worker,
		Submitted: t.Submitted, Finished: t.Finished, Error: t.Error, ExitCode: t.ExitCode, Stderr: t.Stderr,
	}
}

// Queue is a group's tasks. It is safe for concurrent use, and its calls wait for the store
// until their context is done.
type Queue struct{ inner *queue.Queue }

// Open returns a group's queue, which has a connection of its own. It fails unless the store is ZooKeeper.
func Open(group *baton.Group) (*Queue, error) {
	inner, err := queue.Open((*outside.Group)(group))
	if err != nil {
		return nil, err
	}
	return &Queue{inner}, nil
}

// Close disconnects.
func (q *Queue) Close() error {
	q.inner.Close()
	return nil
}

// Submit stores a task, which is durable once its ID is returned. If ctx is done first, it
// may have been stored; give it a key to make another try safe.
func (q *Queue) Submit(ctx context.Context, spec Spec) (string, error) {
	ids, err := q.SubmitAll(ctx, []Spec{spec})
	if err != nil {
		return "", err
	}
	return ids[0], nil
}

// SubmitAll is Submit for many tasks, and much faster. It returns their IDs in order and,
// with an error, those of the first ones that are stored. A bad spec stores none.
func (q *Queue) SubmitAll(ctx context.Context, specs []Spec) ([]string, error) {
	inner := make([]queue.Spec, len(specs))
	for i, spec := range specs {
		inner[i] = queue.Spec(spec)
	}
	return q.inner.Submit(ctx, inner)
}

// Get returns a task as it stands.
func (q *Queue) Get(ctx context.Context, id string) (Task, error) {
	task, err := q.inner.Get(ctx, id)
	return taskOf(task), err
}

// Wait returns a task once it has ended. One that has failed is no error.
func (q *Queue) Wait(ctx context.Context, id string) (Task, error) {
	task, err := q.inner.Wait(ctx, id)
	return taskOf(task), err
}

// List reads every task, and returns them in order of submission, without payloads and results.
func (q *Queue) List(ctx context.Context) ([]Task, error) {
	stored, err := q.inner.List(ctx)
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
func (q *Queue) Cancel(ctx context.Context, id string) error { return q.inner.Cancel(ctx, id) }

// Retry queues a failed or cancelled task again, with all its retries.
func (q *Queue) Retry(ctx context.Context, id string) error { return q.inner.Retry(ctx, id) }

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
	inner, err := q.inner.Overview(ctx)
	overview := Overview{Backlog: inner.Backlog, Workers: make([]WorkerStatus, len(inner.Workers))}
	for i, worker := range inner.Workers {
		overview.Workers[i] = WorkerStatus(worker)
	}
	return overview, err
}
