package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/queue"
	"github.com/baton-ha/baton/zookeeper"
)

const (
	defaultKeepFor = 24 * time.Hour
	maxConcurrency = 1000
	// minSession is the shortest session that a stock server grants.
	minSession = 4 * time.Second
)

var errDrained = errors.New("the worker is stopping, and its stop timeout has passed")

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
	// counts as an error. It must return once its context is done, and whatever it
	// returns after that is discarded.
	Handle func(ctx context.Context, attempt Attempt) ([]byte, error)
	// Concurrency is how many attempts run at once, from 1, the default, to 1,000.
	Concurrency int
	// KeepFor is how long this worker, as master, keeps tasks that have ended. It defaults to a day.
	KeepFor time.Duration
}

// Worker runs a group's tasks.
type Worker struct {
	config WorkerConfig
	member *baton.Member
	nodes  *queue.Queue
	// presence has a session that carries only the worker's hold, so that no traffic can delay it.
	presence *zookeeper.Client
	attempts *prometheus.CounterVec
}

// NewWorker returns a worker. The worker runs m itself, as a candidate for master, so do not call m's Run.
func NewWorker(m *baton.Member, config WorkerConfig) (*Worker, error) {
	config.Concurrency, config.KeepFor = cmp.Or(config.Concurrency, 1), cmp.Or(config.KeepFor, defaultKeepFor)
	switch {
	case config.Handle == nil:
		return nil, errors.New("the worker has no function; set Handle")
	case config.Concurrency < 0 || config.Concurrency > maxConcurrency:
		return nil, fmt.Errorf("a concurrency of %d is out of range; choose one from 1 to %d", config.Concurrency, maxConcurrency)
	case config.KeepFor < 0:
		return nil, errors.New("the time to keep results is negative; give a length of time, or zero for a day")
	}
	nodes, err := queue.Open(m.Group().Driver(), m.Group().Name(), m.Logger())
	if err != nil {
		return nil, err
	}
	presence, err := nodes.OpenToolkit(max(m.Config().Lease, minSession))
	if err != nil {
		nodes.Close()
		return nil, err
	}
	return &Worker{config: config, member: m, nodes: nodes, presence: presence, attempts: newAttemptsCounter(m)}, nil
}

// Run takes tasks until ctx is done, through outages. The attempts under way then get the
// member's stop timeout to finish, and the rest go to other workers. Run fails only if the
// store refuses it. Call it once: it closes the worker's connections when it returns.
func (w *Worker) Run(ctx context.Context) error {
	return w.RunWith(ctx, func(ctx context.Context) error {
		for {
			hold, err := w.Register(ctx)
			if err == nil {
				err = w.Serve(ctx, hold)
				leaving, cancel := context.WithTimeout(context.Background(), time.Second)
				_ = hold.Release(leaving) // It goes with the session otherwise.
				cancel()
			}
			if ctx.Err() != nil {
				return nil //nolint:nilerr // Any error comes from the stop.
			} else if err != nil {
				return err
			}
		}
	})
}

// RunWith is Run for a program that must see the worker's holds, for example to kill its
// processes when one is lost. Until its context is done, loop should call [Worker.Register],
// then [Worker.Serve], and then release the hold. That context also ends if the member fails.
func (w *Worker) RunWith(ctx context.Context, loop func(context.Context) error) error {
	defer w.nodes.Close()
	defer w.presence.Close()
	ctx, cancel := context.WithCancel(ctx)
	var candidate sync.WaitGroup
	var failure error
	candidate.Go(func() {
		defer cancel()
		failure = w.member.Run(ctx, w.lead)
	})
	err := loop(ctx)
	cancel()
	candidate.Wait()
	return cmp.Or(failure, err)
}

// lead is the master's work.
func (w *Worker) lead(ctx context.Context, term *baton.Term) error {
	fence := format.Fence{Process: w.member.Process(), Token: term.Token()}
	if err := w.nodes.Lead(ctx, fence, w.config.KeepFor); ctx.Err() == nil {
		w.member.Logger().Error("cannot go on as the master", "error", err)
		return baton.Outcome{Reason: "the master's work failed", Backoff: true}
	}
	return baton.Outcome{Clean: true}
}

// Register returns a hold that shows the master that the worker is alive. See [Worker.RunWith].
func (w *Worker) Register(ctx context.Context) (*zookeeper.Hold, error) {
	return w.presence.Mutex(w.nodes.NewPresencePath()).Lock(ctx)
}

// Serve runs what the master assigns, until the hold is lost, or until stop is done and the
// attempts under way have ended. Releasing the hold gives back the rest. See [Worker.RunWith].
func (w *Worker) Serve(stop context.Context, hold *zookeeper.Hold) error {
	inbox := w.nodes.NewInbox(w.member.ID(), w.config.Concurrency, hold.Path())
	// held ends with the hold, or when an outcome is refused. runs also ends when a drain runs out of time.
	held, fail := context.WithCancelCause(hold.Context())
	defer fail(nil)
	runs, endRuns := context.WithCancelCause(held)
	defer endRuns(nil)

	var publisher, attempts sync.WaitGroup
	publisher.Go(func() { inbox.Publish(held, w.countAttempt, fail) })
	receiving, cancel := context.WithCancel(held)
	defer cancel()
	defer context.AfterFunc(stop, cancel)()
	err := inbox.Receive(receiving, func(d queue.Delivery) {
		attempts.Go(func() {
			if task, finished := w.attempt(runs, hold, d.Assignment); finished {
				inbox.Finish(d, task)
			}
		})
	})
	if receiving.Err() != nil {
		err = nil
	}
	// The drain must end in time even if the store does not answer.
	defer time.AfterFunc(w.member.Config().StopTimeout, func() { endRuns(errDrained) }).Stop()
	_ = inbox.StopAssignments(runs) // Whatever is still assigned is given back with the hold.
	attempts.Wait()
	inbox.Close()
	publisher.Wait()
	// The loss of the hold is no failure.
	if cause := context.Cause(held); !errors.Is(cause, context.Cause(hold.Context())) {
		return errors.Join(err, cause)
	}
	return err
}
