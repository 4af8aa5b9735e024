package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/outside"
	"github.com/baton-ha/baton/zookeeper"
)

// Defaults and limits of a worker.
const (
	DefaultKeepFor = 24 * time.Hour
	maxConcurrency = 1000
	// minSession is the least that a stock server grants.
	minSession = 4 * time.Second
)

// Attempt is one run of a task.
type Attempt struct {
	ID      string
	Number  int
	Payload []byte
}

// Config describes a worker.
type Config struct {
	Concurrency int
	KeepFor     time.Duration
	Handle      func(context.Context, Attempt) ([]byte, error)
}

// Worker runs tasks, and is the master while its member is active.
type Worker struct {
	*Queue
	Config
	member *member.Member
	// presence has a session that carries nothing else, and that ends with the worker.
	presence *zookeeper.Client
	metrics  *metrics
}

// NewWorker checks config, and begins to connect. The caller closes the worker.
func NewWorker(m *member.Member, config Config) (*Worker, error) {
	config.Concurrency, config.KeepFor = cmp.Or(config.Concurrency, 1), cmp.Or(config.KeepFor, DefaultKeepFor)
	switch {
	case config.Handle == nil:
		return nil, errors.New("the worker has no function; set Handle")
	case config.Concurrency < 0 || config.Concurrency > maxConcurrency:
		return nil, fmt.Errorf("a concurrency of %d is out of range; choose one from 1 to %d", config.Concurrency, maxConcurrency)
	case config.KeepFor < 0:
		return nil, errors.New("the time to keep results is negative; give a length of time, or zero for a day")
	}
	queue, err := Open(outside.NewGroup(m.Store(), m.Logger(), m.Config().Group))
	if err != nil {
		return nil, err
	}
	w := &Worker{Queue: queue, Config: config, member: m}
	ensemble := queue.store.Config()
	options := []zookeeper.Option{
		zookeeper.WithLogger(m.Logger()), zookeeper.WithCredentials(ensemble.User, ensemble.Password), zookeeper.WithSessionTimeout(w.SessionTimeout()),
	}
	if ensemble.TLS != nil {
		options = append(options, zookeeper.WithTLS(ensemble.TLS))
	}
	if ensemble.FollowConfig {
		options = append(options, zookeeper.WithFollowConfig())
	}
	w.metrics = newMetrics(w)
	w.presence, err = zookeeper.Open(ensemble.String(), options...)
	return w, err
}

// SessionTimeout is how long after its host's death the worker is written off.
func (w *Worker) SessionTimeout() time.Duration { return max(w.member.Config().Lease, minSession) }

// Close ends the worker's sessions.
func (w *Worker) Close() {
	_ = w.presence.Close() // It cannot fail.
	w.Queue.Close()
}

// Enlist returns the hold under which Serve may run tasks. Nobody else contends for it.
func (w *Worker) Enlist(ctx context.Context) (*zookeeper.Hold, error) {
	return w.presence.Mutex(w.root + "/present/" + rand.Text()).Lock(ctx)
}

// Run serves under one hold after another, until ctx is done.
func (w *Worker) Run(ctx context.Context) error {
	return w.Beside(ctx, func(ctx context.Context) error {
		for {
			hold, err := w.Enlist(ctx)
			if err == nil {
				err = w.Serve(ctx, hold)
				leaving, cancel := context.WithTimeout(context.Background(), time.Second)
				_ = hold.Release(leaving) // It goes with the session otherwise.
				cancel()
			}
			select {
			case <-ctx.Done():
				return nil
			default:
			}
			if err != nil {
				return err
			}
		}
	})
}

// Beside stands for master while serve runs. If the member fails, serve is told to stop.
func (w *Worker) Beside(ctx context.Context, serve func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var standing sync.WaitGroup
	var failure error
	standing.Go(func() {
		defer cancel()
		failure = w.member.Run(ctx, w.lead)
	})
	err := serve(ctx)
	cancel()
	standing.Wait()
	return cmp.Or(failure, err)
}
