// Package cron runs jobs at set times on a group's active member.
//
// Each scheduled time is claimed in the store before it starts, and the store
// refuses the claim of a former active member. So neither a failover nor a
// difference between clocks starts a time twice. Times that fall in a gap between
// terms run late, or are recorded as missed. docs/guides/cron.md has the rules.
package cron

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/scheduler"
)

// Job is a function and its times. Name, Schedule and Do are required.
type Job struct {
	// Name is what the store knows the job by: up to 100 letters, digits, '_', '-' and '.'.
	Name string
	// Schedule is a cron expression, such as "30 2 * * *", "0/30 * * * * ?" or "@every 90s".
	Schedule string
	// Dialect is needed only for a schedule that Spring and Quartz read differently.
	Dialect Dialect
	// Zone is a name such as America/New_York. It defaults to the zone of the
	// first host to run the job.
	Zone string

	// Do runs on a goroutine of its own, and must return once its context is done.
	// That is at the time limit, when the term is lost, or when a handover has
	// waited for the member's stop timeout. The run has then timed out or is interrupted,
	// whatever Do returns. A panic counts as a failure.
	Do func(ctx context.Context, run Run) error

	// CatchUp is how late a time may start, one minute by default. The latest time
	// may always start, until the next is due. See also [CatchUpLatest] and [CatchUpOff].
	CatchUp time.Duration
	// Rerun makes the next term start an interrupted run again, twice at most.
	// The interrupted run may have done any part of its work, or all of it.
	Rerun bool
	// Overlap defaults to [OverlapWait].
	Overlap Overlap
	// TimeLimit, if set, ends a run's context with [ErrTimeLimit].
	TimeLimit time.Duration
	// OnFailure, if set, is called with Do's error, [ErrTimeLimit] or, in the next
	// term, [ErrInterrupted]. Its context lasts 30 s.
	OnFailure func(ctx context.Context, run Run, err error)
}

// Values for [Job.CatchUp].
const (
	// CatchUpLatest runs only the latest of the times that fell in a gap.
	CatchUpLatest = scheduler.CatchUpLatest
	// CatchUpOff runs none of them.
	CatchUpOff = scheduler.CatchUpOff
)

// Overlap says what becomes of a time that comes while its job is running.
type Overlap string

// The overlap policies.
const (
	// OverlapWait starts it afterwards, if the job's catch-up allows.
	OverlapWait Overlap = "wait"
	// OverlapSkip records it as skipped.
	OverlapSkip Overlap = "skip"
	// OverlapAllow starts it, beside up to 99 other runs.
	OverlapAllow Overlap = "allow"
)

var (
	// ErrInterrupted means that a run's term ended before the run was known to have.
	ErrInterrupted = scheduler.ErrInterrupted
	// ErrTimeLimit means that a run has reached [Job.TimeLimit].
	ErrTimeLimit = scheduler.ErrTimeLimit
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

func runOf(run scheduler.Run) Run {
	return Run{Job: run.Job, Scheduled: run.Scheduled, Attempt: run.Attempt, Term: (*baton.Term)(run.Term)}
}

// Scheduler is a member's set of jobs.
type Scheduler struct{ inner *scheduler.Scheduler }

// New checks up to 5,000 jobs, and gives them to a member that is not yet running.
// Give every member of the group the same jobs; those that differ say so in their logs.
func New(m *baton.Member, jobs ...Job) (*Scheduler, error) {
	checked := make([]scheduler.Job, len(jobs))
	for i, job := range jobs {
		var err error
		if checked[i], err = job.check(); err != nil {
			return nil, fmt.Errorf("the job %.120q: %w", job.Name, err)
		}
	}
	inner, err := scheduler.New((*member.Member)(m), checked)
	if err != nil {
		return nil, err
	}
	return &Scheduler{inner}, nil
}

func (j Job) check() (scheduler.Job, error) {
	times, err := j.times()
	if j.Do == nil {
		err = cmp.Or(err, errors.New("it has no function; set Do"))
	}
	job := scheduler.Job{
		Name: j.Name, Schedule: times, FailureTimeout: member.DefaultHookTimeout,
		Policy: scheduler.Policy{CatchUp: j.CatchUp, Rerun: j.Rerun, Overlap: scheduler.Overlap(j.Overlap), TimeLimit: j.TimeLimit},
		Do:     func(ctx context.Context, run scheduler.Run) error { return j.Do(ctx, runOf(run)) },
	}
	if j.OnFailure != nil {
		job.OnFailure = func(ctx context.Context, run scheduler.Run, _ scheduler.Outcome, err error) error {
			j.OnFailure(ctx, runOf(run), err)
			return nil
		}
	}
	return job, err
}

// Work is the work to give to [baton.Member.Run], or to call from it once a term.
// When ctx is done it starts nothing more, and returns once the runs under way have.
// They get the member's stop timeout to finish, and then 5 s to heed their contexts.
//
// It fails only if the store refuses it, or holds a job that it cannot read.
func (s *Scheduler) Work(ctx context.Context, term *baton.Term) error {
	return s.inner.Work(ctx, (*member.Term)(term))
}

// Collector returns the jobs' metrics, for a registry or for batonhttp's options.
func (s *Scheduler) Collector() prometheus.Collector { return s.inner.Collector() }
