package cron

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/baton-ha/baton"
)

const (
	// longestSleep bounds how late a step of the clock is noticed.
	longestSleep = time.Second
	// leastStep is the smallest jump of the clock that is not taken for a gap.
	leastStep = 5 * time.Second
	// batchLength lets the first of many jobs start while the rest are being claimed.
	batchLength = 250
)

// termRunner is a scheduler's work in one term. One goroutine owns it.
type termRunner struct {
	*Scheduler
	term   *baton.Term
	space  baton.Space
	states []*jobState
	// keep is how many pages each job has.
	keep int64

	// runs ends when a drain is over. hooks outlasts that, and ends only with the lease.
	runs, hooks context.Context
	// running counts the goroutines that have yet to send on results.
	running int
	results chan result

	// planned and plannedWall are the time of the last plan, by the monotonic clock and the wall clock.
	planned, plannedWall time.Time
}

func newTermRunner(s *Scheduler, term *baton.Term) *termRunner {
	return &termRunner{
		Scheduler: s, term: term, space: term.Space(spaceName), results: make(chan result, batchLength),
		keep: min(max(groupPages/int64(len(s.jobs)), minPages), maxPages), planned: time.Now(), plannedWall: s.now(),
	}
}

func (s *termRunner) work(stop context.Context) error {
	var stopRuns, stopHooks context.CancelCauseFunc
	s.runs, stopRuns = s.term.Drain(stop, s.member.Config().StopTimeout)
	s.hooks, stopHooks = s.term.Drain(stop, math.MaxInt64)
	cancel := func(cause error) { stopRuns(cause); stopHooks(cause) }
	defer cancel(nil)
	// A write is never given up, or a claim could stand with nobody to start it.
	writes := context.WithoutCancel(stop)
	err := s.load(writes)
	if err != nil || stop.Err() != nil {
		return err
	}
	for err == nil && stop.Err() == nil {
		now := s.plan()
		if err = s.commit(writes); err == nil {
			err = s.watchMarks(writes, now)
		}
		if err == nil {
			s.await(stop.Done(), time.After(s.sleep(now)))
		}
	}
	if s.running > 0 && err == nil && s.runs.Err() == nil {
		s.log.Info("waiting for the jobs that are running", "count", s.running, "limit", s.member.Config().StopTimeout)
	}
	for {
		if err == nil {
			err = s.commit(writes)
		}
		if s.running == 0 {
			return err
		}
		if err != nil {
			cancel(err)
		}
		s.await(nil, nil)
	}
}

func (s *termRunner) plan() (now time.Time) {
	mono, now := time.Now(), s.now()
	step := now.Sub(s.plannedWall) - mono.Sub(s.planned)
	s.planned, s.plannedWall = mono, now
	if step.Abs() > leastStep {
		s.log.Warn("the clock has stepped", "by", step.Round(time.Second))
	}
	for _, j := range s.states {
		if step < -leastStep && now.Before(j.began) {
			j.began = now
		}
		j.plan(now, step > leastStep)
	}
	return now
}

// commit stores the records that have changed, and starts what they claim.
func (s *termRunner) commit(writes context.Context) error {
	var claiming, others []*jobState
	for _, j := range s.states {
		if len(j.claimed) > 0 {
			claiming = append(claiming, j)
		} else if j.dirty {
			others = append(others, j)
		}
	}
	for batch := range slices.Chunk(append(claiming, others...), batchLength) {
		var values []baton.Value
		for _, j := range batch {
			values = append(values, j.flush(j.Name, s.keep)...)
		}
		if err := s.space.Put(writes, values...); err != nil {
			return err
		}
		for _, j := range batch {
			s.start(j)
			j.dirty, j.claimed, j.interrupted = false, nil, nil
		}
	}
	return nil
}

// sleep returns the time until a job is next due. One that was due at the last
// plan is waiting for a run, whose end wakes the runner.
func (s *termRunner) sleep(planned time.Time) time.Duration {
	wake := planned.Add(longestSleep)
	for _, j := range s.states {
		if j.Next.After(planned) && j.Next.Before(wake) {
			wake = j.Next
		}
	}
	return min(wake.Sub(s.now()), longestSleep)
}

// await waits for a result, the stop or the timer, and then takes in every result that is ready.
func (s *termRunner) await(stop <-chan struct{}, timeUp <-chan time.Time) {
	select {
	case r := <-s.results:
		s.take(r)
	case <-stop:
	case <-timeUp:
	}
	for len(s.results) > 0 {
		s.take(<-s.results)
	}
}

func (s *termRunner) take(r result) {
	if r.job != nil {
		r.job.finish(r.run, r.ended)
	}
	if !r.hookFollows {
		s.running--
	}
}
