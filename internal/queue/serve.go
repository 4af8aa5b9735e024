package queue

import (
	"context"
	"errors"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/zk"
	"github.com/baton-ha/baton/zookeeper"
)

// spell is a worker's service under one hold.
type spell struct {
	*Worker
	hold *zookeeper.Hold
	desk desk
	// held ends with the hold, and runs with a drain too.
	held, runs context.Context

	attempts sync.WaitGroup
	// begun has the keys of the lots in the last listing. One leaves only by a listing, so an old one cannot start it again.
	begun    map[string]bool
	outcomes chan outcome
	// unpublished counts the attempts whose outcomes may yet come.
	unpublished atomic.Int64
}

var errDrained = errors.New("the worker is stopping, and its stop timeout has passed")

// Serve runs what the master assigns, until the hold is lost, or stop is done and the
// attempts under way have ended. Releasing the hold gives back the rest.
func (w *Worker) Serve(stop context.Context, hold *zookeeper.Hold) error {
	s := &spell{Worker: w, hold: hold, outcomes: make(chan outcome, w.Concurrency)}
	s.desk = desk{ID: w.member.Self().ID, Capacity: w.Concurrency, Hold: hold.Path(), path: w.workersPath() + "/" + path.Base(path.Dir(hold.Path()))}
	var fail, endRuns context.CancelCauseFunc
	s.held, fail = context.WithCancelCause(hold.Context())
	s.runs, endRuns = context.WithCancelCause(s.held)
	defer fail(nil)
	defer endRuns(nil)

	var publisher sync.WaitGroup
	var failure error
	publisher.Go(func() {
		for first := range s.outcomes {
			if err := s.publish(first); err != nil && s.held.Err() == nil {
				failure = err
				fail(err)
			}
		}
	})
	taking, cancel := context.WithCancel(s.held)
	defer cancel()
	defer context.AfterFunc(stop, cancel)()
	err := w.repeat(taking, s.take)
	if taking.Err() != nil {
		err = nil
	}
	// The drain must end in time even if the store does not answer.
	limit := w.member.Config().StopTimeout
	defer time.AfterFunc(limit, func() { endRuns(errDrained) }).Stop()
	s.desk.Capacity = 0
	_ = w.repeat(s.runs, s.announce) // What is assigned all the same is given back with the hold.
	s.attempts.Wait()
	close(s.outcomes)
	publisher.Wait()
	return errors.Join(err, failure)
}

func (s *spell) announce(ctx context.Context, link *zk.Conn) error {
	_, err := link.Commit(ctx, zk.Set(s.desk.path, format.Encode(s.desk), zk.AnyVersion))
	return err
}

// take starts an attempt for each ticket that comes. It returns nil if the worker has been written off.
func (s *spell) take(ctx context.Context, link *zk.Conn) error {
	if s.begun == nil {
		err := link.MakePath(ctx, s.workersPath())
		if err == nil {
			_, err = link.Commit(ctx, zk.Create(s.desk.path, format.Encode(s.desk), zk.Persistent))
		}
		if err != nil && !errors.Is(err, zk.ErrNodeExists) {
			return err
		}
		s.log.Info("taking tasks", "concurrency", s.Concurrency)
		s.begun = make(map[string]bool)
	}
	watcher, woken := newWatcher()
	defer s.session.Forget(watcher)
	for {
		names, err := link.Children(ctx, s.desk.path, watcher)
		if err != nil {
			return ignoreMissing(err)
		}
		listed := make(map[string]bool, len(names))
		fresh := slices.DeleteFunc(parseLots(s.desk.path, names), func(l *lot) bool { listed[l.key] = true; return s.begun[l.key] })
		if err := s.begin(ctx, link, fresh); err != nil {
			return err
		}
		s.begun = listed
		if err := woken.await(ctx, link, nil); err != nil {
			return err
		}
	}
}

// begin starts the attempts of all the lots, or of none.
func (s *spell) begin(ctx context.Context, link *zk.Conn, lots []*lot) error {
	if len(lots) == 0 {
		return nil
	}
	var reads errgroup.Group
	var cancellations int32
	reads.Go(func() (err error) {
		cancellations, err = s.cancellations(ctx, link)
		return err
	})
	err := each(lots, func(_ int, l *lot) error { return ignoreMissing(l.load(ctx, link)) })
	if err = errors.Join(err, reads.Wait()); err != nil {
		return err
	}
	for _, l := range lots {
		tickets := slices.Clone(l.Tickets)
		s.unpublished.Add(int64(len(tickets)))
		// What is left of the lot is written again with each result, so it is kept small.
		for i := range l.Tickets {
			l.Tickets[i].Copy = nil
		}
		for _, t := range tickets {
			if t.Cancellations != cancellations {
				t.Copy = nil
			}
			s.attempts.Go(func() { s.attempt(assignment{t, l}) })
		}
	}
	return nil
}
