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
	Job, Label string
	// Scheduled is the time that the run is for, however late it is. With the
	// job's name, it makes a key for doing the work only once. For a manual run, it is when that was claimed.
	Scheduled time.Time
	// Trigger is set for a manual run, to the ID that [Trigger] returned.
	Trigger string
	// Attempt is 1, or more for a rerun. It is 0 for times that were missed.
	Attempt int
	// Output is for Do to write to. OnFailure can read its end, and so can [Logs] if the job keeps output.
	Output *Tail
	// Term gives the fencing token, and the group's state.
	Term *baton.Term
}

var (
	// ErrInterrupted means that a run's term ended before the run's result was stored.
	ErrInterrupted = errors.New("the run was cut off by the end of its term")
	// ErrTimeLimit means that a run has reached [Job.TimeLimit].
	ErrTimeLimit = errors.New("the run has reached its time limit")
	// ErrStopped means that [Stop] has ended a run.
	ErrStopped = errors.New("an operator has stopped the run")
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

// liveRun is a run whose goroutine has not yet sent its result.
type liveRun struct {
	claim  logEntry
	output *Tail
	stop   context.CancelCauseFunc
	// saved is how much output there had been when it was last stored.
	saved int64
}

// result ends a run or, if it has none, a call of OnFailure.
type result struct {
	job   *jobState
	run   *liveRun
	entry logEntry
	ended time.Time
	// report is the call that follows the run, or that has ended. It is nil after one that was cut off.
	report *report
}

// startRuns follows the write of a job's record.
func (s *termRunner) startRuns(j *jobState) {
	for _, claim := range j.claimed {
		ctx, stop := context.WithCancelCause(s.runs)
		live := &liveRun{claim: claim, output: &Tail{limit: j.KeepOutput}, stop: stop}
		j.live = append(j.live, live)
		s.running++
		go s.run(ctx, j.parsedJob, s.describe(j, claim, live.output), result{job: j, run: live, entry: claim})
	}
}

func (s *termRunner) describe(j *jobState, run logEntry, output *Tail) Run {
	return Run{Job: j.Name, Label: j.Label, Scheduled: j.inZone(run.Scheduled), Trigger: run.Trigger, Attempt: run.Attempt, Output: output, Term: s.term}
}

// run completes a result. It is on its own goroutine, so it may not read the job's state.
func (s *termRunner) run(ctx context.Context, j *parsedJob, run Run, r result) {
	defer r.run.stop(nil)
	entry, log := &r.entry, s.logOf(j).With("scheduled", run.Scheduled)
	if run.Trigger != "" {
		log = log.With("trigger", run.Trigger)
	}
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
		log.Debug("a job has started", "attempt", run.Attempt)
		err = panics.Call(func() error { return j.Do(ctx, run) })
	}
	command, isCommand := errors.AsType[*CommandError](err)
	switch {
	// A job that was told to stop may return nil with its work half done.
	case errors.Is(context.Cause(ctx), ErrTimeLimit):
		entry.Outcome, err = TimedOut, ErrTimeLimit
	case errors.Is(context.Cause(ctx), ErrStopped):
		entry.Outcome, err = Stopped, ErrStopped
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
	log = log.With("outcome", entry.Outcome, "took", took.Duration())
	if err == nil {
		log.Info("a job has ended")
	} else {
		log.Warn("a job has ended", "error", err)
	}
	if j.OnFailure != nil && (entry.Outcome == Failed || entry.Outcome == TimedOut) {
		r.report = &report{logEntry: *entry, calling: true}
	}
	r.ended = s.now()
	if s.results <- r; r.report != nil {
		s.callOnFailure(j, run, err, result{job: r.job, report: r.report})
	}
}

// logClosed logs and counts an entry that is closed.
func (s *termRunner) logClosed(j *jobState, entry logEntry) {
	s.metrics.count(j.Name, entry)
	s.metrics.noteSuccess(j)
	if entry.Attempt > 0 && entry.Outcome != Interrupted {
		return
	}
	log, times := s.logOf(j.parsedJob).With("scheduled", entry.Scheduled), max(entry.Count, 1)
	if entry.Trigger != "" {
		log = log.With("trigger", entry.Trigger)
	}
	switch {
	case entry.Outcome == Interrupted:
		log.Warn("a run was interrupted", "member", entry.Member)
	case entry.Outcome == Missed:
		log.Warn("a job has missed its time", "times", times)
	case entry.Outcome == Unknown:
		log.Warn("a job may have run for a time that the store has no record of, so it is not started; check, and trigger it if need be", "times", times)
	case entry.Outcome == Stopped:
		log.Info("an operator has withdrawn a trigger")
	case entry.Disabled:
		log.Debug("skipping a time, as the job is disabled", "times", times)
	default:
		log.Info("skipping a time, as the job is still running")
	}
}
