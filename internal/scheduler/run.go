package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/support/panics"
)

// result ends a run or, with no track, a call of OnFailure.
type result struct {
	track *track
	run   Entry
	ended time.Time
	// hooked says that OnFailure follows, with a result of its own.
	hooked bool
}

// start begins what a track's head, just stored, has claimed or settled.
func (s *shift) start(t *track) {
	for _, run := range t.interrupted {
		if t.OnFailure != nil {
			s.running++
			go s.reportFailure(t.Job, s.describe(t, run), Interrupted, ErrInterrupted)
		}
	}
	for _, run := range t.claimed {
		s.running++
		go s.run(t, s.describe(t, run), run)
	}
}

func (s *shift) describe(t *track, run Entry) Run {
	zone, _ := t.times.Zone()
	return Run{Job: t.Name, Scheduled: run.Scheduled.In(zone), Attempt: run.Attempt, Term: s.term}
}

// run may read no more of the track than its job.
func (s *shift) run(t *track, run Run, entry Entry) {
	ctx := s.runs
	if t.TimeLimit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, t.TimeLimit, ErrTimeLimit)
		defer cancel()
	}
	began := time.Now()
	entry.Started = format.Stamp(s.now())
	// The process may have been frozen since the claim.
	err := s.term.Check()
	if err == nil {
		s.log.Debug("a job has started", "job", run.Job, "scheduled", run.Scheduled, "attempt", run.Attempt)
		err = panics.Call(func() error { return t.Do(ctx, run) })
	}
	switch {
	// A job that was told to stop may return nil with its work half done.
	case errors.Is(context.Cause(ctx), ErrTimeLimit):
		entry.Outcome, err = TimedOut, ErrTimeLimit
	case s.runs.Err() != nil || s.term.Check() != nil || errors.Is(err, member.ErrCutOff):
		entry.Outcome, err = Interrupted, ErrInterrupted
	case err == nil:
		entry.Outcome = Succeeded
	default:
		entry.Outcome = Failed
	}
	entry.Duration = new(format.MillisOf(time.Since(began)))
	if code, ok := errors.AsType[ExitCode](err); ok {
		entry.ExitCode = int(code)
	}
	log := s.log.With("job", run.Job, "scheduled", run.Scheduled, "outcome", entry.Outcome, "took", entry.Duration.Duration())
	if err == nil {
		log.Info("a job has ended")
	} else {
		log.Warn("a job has ended", "error", err)
	}
	hooked := t.OnFailure != nil && err != nil && entry.Outcome != Interrupted
	s.results <- result{track: t, run: entry, ended: s.now(), hooked: hooked}
	if hooked {
		s.reportFailure(t.Job, run, entry.Outcome, err)
	}
}

func (s *shift) reportFailure(job *Job, run Run, outcome Outcome, failure error) {
	ctx, cancel := context.WithTimeoutCause(s.hooks, job.FailureTimeout, fmt.Errorf("it was stopped after %v", job.FailureTimeout))
	defer cancel()
	if err := panics.Call(func() error { return job.OnFailure(ctx, run, outcome, failure) }); err != nil {
		s.member.HookFailed("on-failure", cmp.Or(context.Cause(ctx), err))
	}
	s.results <- result{}
}

// tell logs and counts an entry that is closed.
func (s *shift) tell(t *track, entry Entry) {
	s.metrics.count(t, entry)
	switch entry.Outcome {
	case Interrupted:
		s.log.Warn("a run was interrupted", "job", t.Name, "scheduled", entry.Scheduled, "member", entry.Member)
	case Missed:
		s.log.Warn("a job has missed its time", "job", t.Name, "scheduled", entry.Scheduled, "times", max(entry.Count, 1))
	case Unknown:
		s.log.Warn("a job may have run for a time that the store has no record of, so it is not started; check, and run it by hand if need be",
			"job", t.Name, "scheduled", entry.Scheduled, "times", max(entry.Count, 1))
	case Skipped:
		s.log.Info("skipping a time, as the job is still running", "job", t.Name, "scheduled", entry.Scheduled)
	}
}
