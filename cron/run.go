package cron

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/support/panics"
)

// Run is one start of a job.
type Run struct {
	Job string
	// Scheduled is the time that the run is for, however late it is. With the
	// job's name, it makes a key for doing the work only once.
	Scheduled time.Time
	// Attempt is 1, or more for a rerun.
	Attempt int
	// Term gives the fencing token, and the group's state.
	Term *baton.Term
}

var (
	// ErrInterrupted means that a run's term ended before the run's result was stored.
	ErrInterrupted = errors.New("the run was cut off by the end of its term")
	// ErrTimeLimit means that a run has reached [Job.TimeLimit].
	ErrTimeLimit = errors.New("the run has reached its time limit")
)

// CommandError is the failure of a job that runs a command. The history keeps its exit
// code. If Cause matches [baton.ErrTermLost], the command was stopped because the
// term is ending, and the run is recorded as interrupted.
type CommandError struct {
	Cause    error
	ExitCode int
}

func (e *CommandError) Error() string { return fmt.Sprint(e.Cause) }

// Unwrap returns the cause.
func (e *CommandError) Unwrap() error { return e.Cause }

// result ends a run or, if it has no job, a call of OnFailure.
type result struct {
	job   *jobState
	run   logEntry
	ended time.Time
	// hookFollows says that OnFailure follows, with a result of its own.
	hookFollows bool
}

// start follows the write of a job's record. It starts the claimed runs, and reports the interrupted ones.
func (s *termRunner) start(j *jobState) {
	for _, run := range j.interrupted {
		if j.OnFailure != nil {
			s.running++
			go s.reportFailure(j.parsedJob, s.describe(j, run), ErrInterrupted)
		}
	}
	for _, run := range j.claimed {
		s.running++
		go s.run(j, s.describe(j, run), run)
	}
}

func (s *termRunner) describe(j *jobState, run logEntry) Run {
	zone, _ := j.times.Zone()
	return Run{Job: j.Name, Scheduled: run.Scheduled.In(zone), Attempt: run.Attempt, Term: s.term}
}

// run is on its own goroutine, so of j it may read only the parsedJob.
func (s *termRunner) run(j *jobState, run Run, entry logEntry) {
	ctx := s.runs
	if j.TimeLimit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, j.TimeLimit, ErrTimeLimit)
		defer cancel()
	}
	began := time.Now()
	entry.Started = format.Stamp(s.now())
	// The process may have been frozen since the claim.
	err := s.term.Check()
	if err == nil {
		s.log.Debug("a job has started", "job", run.Job, "scheduled", run.Scheduled, "attempt", run.Attempt)
		err = panics.Call(func() error { return j.Do(ctx, run) })
	}
	command, isCommand := errors.AsType[*CommandError](err)
	switch {
	// A job that was told to stop may return nil with its work half done.
	case errors.Is(context.Cause(ctx), ErrTimeLimit):
		entry.Outcome, err = TimedOut, ErrTimeLimit
	case s.runs.Err() != nil || s.term.Check() != nil || isCommand && errors.Is(command, baton.ErrTermLost):
		entry.Outcome, err = Interrupted, ErrInterrupted
	case err == nil:
		entry.Outcome = Succeeded
	default:
		if entry.Outcome = Failed; isCommand {
			entry.ExitCode = command.ExitCode
		}
	}
	took := format.MillisOf(time.Since(began))
	entry.DurationMillis = new(int64(took))
	log := s.log.With("job", run.Job, "scheduled", run.Scheduled, "outcome", entry.Outcome, "took", took.Duration())
	if err == nil {
		log.Info("a job has ended")
	} else {
		log.Warn("a job has ended", "error", err)
	}
	hookFollows := j.OnFailure != nil && err != nil && entry.Outcome != Interrupted
	s.results <- result{job: j, run: entry, ended: s.now(), hookFollows: hookFollows}
	if hookFollows {
		s.reportFailure(j.parsedJob, run, err)
	}
}

func (s *termRunner) reportFailure(job *parsedJob, run Run, failure error) {
	ctx, cancel := context.WithTimeoutCause(s.hooks, job.FailureTimeout, fmt.Errorf("it was stopped after %v", job.FailureTimeout))
	defer cancel()
	if err := panics.Call(func() error { job.OnFailure(ctx, run, failure); return nil }); err != nil {
		s.member.HookFailed("on-failure", err)
	}
	s.results <- result{}
}

// logClosed logs and counts an entry that is closed.
func (s *termRunner) logClosed(j *jobState, entry logEntry) {
	s.metrics.count(j, entry)
	switch entry.Outcome {
	case Interrupted:
		s.log.Warn("a run was interrupted", "job", j.Name, "scheduled", entry.Scheduled, "member", entry.Member)
	case Missed:
		s.log.Warn("a job has missed its time", "job", j.Name, "scheduled", entry.Scheduled, "times", max(entry.Count, 1))
	case Unknown:
		s.log.Warn("a job may have run for a time that the store has no record of, so it is not started; check, and run it by hand if need be",
			"job", j.Name, "scheduled", entry.Scheduled, "times", max(entry.Count, 1))
	case Skipped:
		s.log.Info("skipping a time, as the job is still running", "job", j.Name, "scheduled", entry.Scheduled)
	}
}
