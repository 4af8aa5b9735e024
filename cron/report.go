package cron

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/support/panics"
)

// maxOwed keeps a job's record small, however slow its OnFailure is.
const maxOwed = 100

// MissedError tells [Job.OnFailure] of times that were not started. [Run.Scheduled] is the first of them.
// Times that are missed while one such call is under way share the next.
type MissedError struct {
	// Outcome is Missed or Unknown.
	Outcome Outcome
	// Count is the number of times, and Until is the last.
	Count int64
	Until time.Time
}

func (e *MissedError) Error() string {
	if e.Outcome == Unknown {
		return fmt.Sprintf("the store may have lost data, so it is not known whether the job ran for %d of its times", e.Count)
	}
	return fmt.Sprintf("the job has missed %d of its times", e.Count)
}

// OutcomeOf returns the outcome that an error given to [Job.OnFailure] stands for.
//
//nolint:errorlint // An error of Do's that wraps one of these is a plain failure.
func OutcomeOf(err error) Outcome {
	if missed, ok := err.(*MissedError); ok {
		return missed.Outcome
	}
	switch err {
	case nil:
		return Succeeded
	case ErrTimeLimit:
		return TimedOut
	case ErrInterrupted:
		return Interrupted
	case ErrStopped:
		return Stopped
	}
	return Failed
}

type laterKey struct{}

// ReportLater has the next term repeat the call of [Job.OnFailure] whose context it is given.
// It is for a call that learns before its context does that the term is ending.
func ReportLater(ctx context.Context) {
	if later, ok := ctx.Value(laterKey{}).(*atomic.Bool); ok {
		later.Store(true)
	}
}

// report is a call of OnFailure that has not returned. It is in the job's record, so it is
// stored in the same write as the outcome.
type report struct {
	logEntry
	// Terms counts those that have ended with the call still owed.
	Terms int `json:"terms,omitzero"`

	// calling is set once this term has made the call.
	calling bool
	// output is what the store has of the run's.
	output []byte
}

func (r *report) failure() error {
	switch r.Outcome {
	case Missed, Unknown:
		return &MissedError{Outcome: r.Outcome, Count: max(r.Count, 1), Until: r.last()}
	case TimedOut:
		return ErrTimeLimit
	case Interrupted:
		return ErrInterrupted
	}
	err := fmt.Errorf("the run failed on %s, whose log has the error", r.Member)
	if r.ExitCode != 0 {
		return &CommandError{Cause: err, ExitCode: r.ExitCode}
	}
	return err
}

// ofTimes reports whether the call is about scheduled times that had no run.
func (r *report) ofTimes() bool { return r.Attempt == 0 && r.Trigger == "" }

func (j *jobState) owe(r *report) {
	if j.OnFailure == nil && !r.calling {
		return
	}
	j.dirty = true
	for _, owed := range j.Owed {
		if r.ofTimes() && owed.ofTimes() && owed.Outcome == r.Outcome && !owed.calling && owed.Terms == 0 {
			owed.absorb(r.logEntry)
			return
		}
	}
	// A call that is under way goes on without being stored.
	if i := slices.IndexFunc(j.Owed, func(owed *report) bool { return owed.calling }); len(j.Owed) >= maxOwed && i >= 0 {
		j.Owed = slices.Delete(j.Owed, i, i+1)
	}
	j.Owed = append(j.Owed, r)
}

func (j *jobState) settle(r *report) {
	j.Owed, j.dirty = slices.DeleteFunc(j.Owed, func(owed *report) bool { return owed == r }), true
}

// resumeReports takes over the calls that earlier terms have not finished.
func (j *jobState) resumeReports() {
	for _, r := range j.Owed {
		r.Terms++
		j.dirty = true
	}
}

// startReports follows the write of a job's record. What a drain leaves owed falls to the next term.
func (s *termRunner) startReports(j *jobState) {
	if s.stop.Err() != nil {
		return
	}
	busy := slices.ContainsFunc(j.Owed, func(r *report) bool { return r.calling && r.ofTimes() })
	for _, r := range j.Owed {
		if r.calling || busy && r.ofTimes() {
			continue
		}
		r.calling, busy = true, busy || r.ofTimes()
		output := &Tail{limit: j.KeepOutput}
		_, _ = output.Write(r.output)
		job := j.parsedJob
		if r.Terms > maxReportTerms {
			s.logOf(job).Error("giving up on reporting a failure, as one term after another has ended during the call",
				"scheduled", r.Scheduled, "outcome", r.Outcome)
		}
		s.running++
		if done := (result{job: j, report: r}); job.OnFailure == nil || r.Terms > maxReportTerms {
			go func() { s.results <- done }()
		} else {
			go s.callOnFailure(job, s.describe(j, r.logEntry, output), r.failure(), done)
		}
	}
}

// maxReportTerms keeps a call that takes its host down from going round the group for ever.
const maxReportTerms = 5

func (s *termRunner) callOnFailure(job *parsedJob, run Run, failure error, done result) {
	later := new(atomic.Bool)
	ctx, cancel := context.WithTimeoutCause(context.WithValue(s.hooks, laterKey{}, later),
		job.FailureTimeout, fmt.Errorf("it was stopped after %v", job.FailureTimeout))
	defer cancel()
	if err := panics.Call(func() error { job.OnFailure(ctx, run, failure); return nil }); err != nil {
		s.member.HookFailed("on-failure", err)
	}
	// The news of a lost term takes a moment to reach s.hooks.
	if later.Load() || s.hooks.Err() != nil || errors.Is(context.Cause(s.stop), baton.ErrTermLost) {
		done.report = nil
	}
	s.results <- done
}
