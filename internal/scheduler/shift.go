package scheduler

import (
	"context"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/member"
)

const (
	// longestSleep bounds how late a step of the clock is noticed.
	longestSleep = time.Second
	// leastStep is the smallest jump of the clock that is not taken for a gap.
	leastStep = 5 * time.Second
	// batchLength lets the first of many jobs start while the rest are being claimed.
	batchLength = 250
)

// shift is a scheduler's work in one term. One goroutine owns it.
type shift struct {
	*Scheduler
	term   *member.Term
	values member.Values
	tracks []*track
	// keep is how many pages each job has.
	keep int64

	// runs ends when a drain is over. hooks outlasts that, and ends only with the lease.
	runs, hooks context.Context
	// running counts the goroutines that have yet to send on results.
	running int
	results chan result

	// looked is the last look at the clock, on both scales.
	looked, lookedWall time.Time
}

func newShift(s *Scheduler, term *member.Term) *shift {
	return &shift{
		Scheduler: s, term: term, values: term.Values(format.CronSpace), results: make(chan result, batchLength),
		keep: min(max(groupPages/int64(len(s.jobs)), minPages), maxPages), looked: time.Now(), lookedWall: s.now(),
	}
}

func (s *shift) work(stop context.Context) error {
	var stopRuns, stopHooks context.CancelCauseFunc
	s.runs, stopRuns = s.term.Drain(stop, s.member.Config().StopTimeout)
	s.hooks, stopHooks = s.term.Drain(stop, member.Forever)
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

func (s *shift) plan() (now time.Time) {
	mono, now := time.Now(), s.now()
	step := now.Sub(s.lookedWall) - mono.Sub(s.looked)
	s.looked, s.lookedWall = mono, now
	if step.Abs() > leastStep {
		s.log.Warn("the clock has stepped", "by", step.Round(time.Second))
	}
	for _, t := range s.tracks {
		if step < -leastStep && now.Before(t.began) {
			t.began = now
		}
		t.plan(now, step > leastStep)
	}
	return now
}

// commit stores the heads that have changed, and starts what they claim.
func (s *shift) commit(writes context.Context) error {
	var claiming, others []*track
	for _, t := range s.tracks {
		if len(t.claimed) > 0 {
			claiming = append(claiming, t)
		} else if t.dirty {
			others = append(others, t)
		}
	}
	for batch := range slices.Chunk(append(claiming, others...), batchLength) {
		var values []format.Value
		for _, t := range batch {
			values = append(values, t.turnPages(t.Name, s.keep)...)
		}
		if err := s.values.Put(writes, values...); err != nil {
			return err
		}
		for _, t := range batch {
			s.start(t)
			t.dirty, t.claimed, t.interrupted = false, nil, nil
		}
	}
	return nil
}

// sleep returns the time until a job is next due. One that was due at the last
// plan is waiting for a run, whose end wakes the shift.
func (s *shift) sleep(planned time.Time) time.Duration {
	wake := planned.Add(longestSleep)
	for _, t := range s.tracks {
		if t.Next.After(planned) && t.Next.Before(wake) {
			wake = t.Next
		}
	}
	return min(wake.Sub(s.now()), longestSleep)
}

// await takes in all results that are there, once anything has happened.
func (s *shift) await(stop <-chan struct{}, timeUp <-chan time.Time) {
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

func (s *shift) take(r result) {
	if s.running--; r.track == nil {
		return
	}
	r.track.finish(r.run, r.ended)
	if r.hooked {
		s.running++
	}
}
