package tasks

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/queue"
)

// Attempt is one run of a task.
type Attempt struct {
	// ID is the task's.
	ID string
	// Number counts from 1, and may skip some.
	Number  int
	Payload []byte
}

// WorkerConfig describes a worker. Only Handle is required.
type WorkerConfig struct {
	// Handle returns a result of up to 64 KiB, or an error whose text is stored. A panic
	// counts as an error. It must return once its context is done, and what it returns then
	// is not taken for a result.
	Handle func(ctx context.Context, attempt Attempt) ([]byte, error)
	// Concurrency is how many attempts run at once, from 1, the default, to 1,000.
	Concurrency int
	// KeepFor is how long this worker, as master, keeps tasks that have ended. It defaults to a day.
	KeepFor time.Duration
}

// Worker runs a group's tasks.
type Worker struct{ inner *queue.Worker }

// NewWorker returns a worker whose member it runs itself, as a candidate for master.
func NewWorker(m *baton.Member, config WorkerConfig) (*Worker, error) {
	inner := queue.Config{Concurrency: config.Concurrency, KeepFor: config.KeepFor}
	if config.Handle != nil {
		inner.Handle = func(ctx context.Context, attempt queue.Attempt) ([]byte, error) {
			return config.Handle(ctx, Attempt(attempt))
		}
	}
	worker, err := queue.NewWorker((*member.Member)(m), inner)
	if err != nil {
		return nil, err
	}
	return &Worker{worker}, nil
}

// Run takes tasks until ctx is done, through outages. The attempts under way then get the
// member's stop timeout to finish, and the rest go to other workers. It fails only if the
// store refuses it. Call it once: it closes the worker's connections when it returns.
func (w *Worker) Run(ctx context.Context) error {
	defer w.inner.Close()
	return w.inner.Run(ctx)
}

// Collector returns the worker's metrics. On the master, collecting them reads the backlog from the store.
func (w *Worker) Collector() prometheus.Collector { return w.inner.Collector() }
