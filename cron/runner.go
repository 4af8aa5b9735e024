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
	// loaded is the set of jobs that states has.
	loaded *jobSet
	// keep is how many pages each job has.
	keep int64

	// stop ends when a drain begins, and runs when it is over. hooks ends only with the lease.
	stop, runs, hooks context.Context
	// running counts the goroutines that have yet to send on results.
	running int
	results chan result

	// planned and plannedWall are the time of the last plan, by the monotonic clock and the wall clock.
	planned, plannedWall time.Time

	// requests are those of the last poll, by key.
	requests map[string]request
	// polled and savedOutput are when requests were last read, and the output of live runs was last stored.
	polled, savedOutput time.Time
	// refused has when each space's refusal was last logged.
	refused map[string]time.Time
}

func newTermRunner(s *Scheduler, term *baton.Term) *termRunner {
	return &termRunner{
		Scheduler: s, term: term, space: term.Space(spaceName), results: make(chan result, batchLength),
		planned: time.Now(), plannedWall: s.now(), savedOutput: time.Now(), refused: make(map[string]time.Time),
	}
}

func (s *termRunner) work(stop context.Context) error {
	var stopRuns, stopHooks context.CancelCauseFunc
	s.stop = stop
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
		switch {
		case err != nil:
		case s.set.Load() != s.loaded:
			err = s.load(writes)
		case s.untilPoll() <= 0:
			err = s.poll(stop)
		default:
			s.await(stop.Done(), time.After(min(s.sleep(now), s.untilPoll())))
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
		switch {
		case err != nil:
			cancel(err)
			s.await(nil, nil)
		case s.runs.Err() != nil:
			s.await(nil, nil)
		case s.untilPoll() <= 0:
			// An operator may want to stop the run that holds a handover up.
			err = s.poll(s.runs)
		default:
			s.await(nil, time.After(s.untilPoll()))
		}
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
		} else if j.dirty || len(j.served) > 0 {
			others = append(others, j)
		}
	}
	for batch := range slices.Chunk(append(claiming, others...), batchLength) {
		if err := s.commitBatch(writes, batch); err != nil {
			return err
		}
	}
	s.states = slices.DeleteFunc(s.states, func(j *jobState) bool { return !j.Retired.IsZero() && len(j.Open) == 0 && len(j.Owed) == 0 })
	return nil
}

// commitBatch writes in an order that a successor can make sense of, wherever it is cut short.
func (s *termRunner) commitBatch(writes context.Context, batch []*jobState) error {
	// Whoever sees that a run has ended finds its output.
	if err := s.storeOutputs(writes, batch); err != nil {
		return err
	}
	var records, taken, served []baton.Value
	for _, j := range batch {
		records = append(records, j.flush(j.Name, s.keep)...)
		taken = append(taken, j.taken.flush(j.Name)...)
		for _, key := range j.served {
			served = append(served, baton.Value{Key: key})
		}
	}
	if err := s.space.Put(writes, records...); err != nil {
		return err
	}
	// A trigger is claimed by this write. Until then a successor knows that it has not started.
	if err := s.term.Space(triggerSpace).Put(writes, taken...); err != nil {
		return err
	}
	for _, j := range batch {
		s.startReports(j)
		s.startRuns(j)
		j.dirty, j.claimed, j.served = false, nil, nil
	}
	return s.spare(writes, requestSpace, s.term.Space(requestSpace).Put(writes, served...))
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

// await waits for a result, the stop, other jobs or the timer, and then takes in every result that is ready.
func (s *termRunner) await(stop <-chan struct{}, timeUp <-chan time.Time) {
	select {
	case r := <-s.results:
		s.take(r)
	case <-stop:
	case <-s.replaced:
	case <-timeUp:
	}
	for len(s.results) > 0 {
		s.take(<-s.results)
	}
}

func (s *termRunner) take(r result) {
	j := r.job
	switch {
	case r.run != nil:
		j.live = slices.DeleteFunc(j.live, func(run *liveRun) bool { return run == r.run })
		j.keepOutput(r.entry, r.run.output, r.ended)
		j.finish(r.entry, r.ended)
		if r.report != nil {
			// The run's goroutine goes on, and sends another result.
			j.owe(r.report)
			return
		}
	case r.report != nil:
		j.settle(r.report)
	}
	s.running--
}
