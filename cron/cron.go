// Package cron runs jobs at set times on a group's active member.
//
// Each scheduled time is claimed in the store before it starts, and the store
// refuses the claim of a former active member. So neither a failover nor a
// difference between clocks starts a time twice. Times that fall in a gap between
// terms run late, or are recorded as missed. docs/guides/cron.md has the rules.
//
// The latest time that has been claimed for a job is the job's mark.
package cron

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
)

const (
	maxJobs = 5000
	// grace is how long a run or an OnFailure has to return once its context is done.
	grace = 5 * time.Second
)

// Scheduler is a member's set of jobs.
type Scheduler struct {
	member  *baton.Member
	log     *slog.Logger
	metrics *metrics
	// wall reads the time of day. Tests replace it before the member runs.
	wall func() time.Time

	// replacing makes calls of Replace take turns. replaced wakes the term's runner after one.
	replacing sync.Mutex
	set       atomic.Pointer[jobSet]
	replaced  chan struct{}
	peers     peers
}

// New checks up to 5,000 jobs, and gives them to a member that is not yet running.
// Give every member of the group the same jobs; those that differ say so in their logs.
func New(m *baton.Member, jobs ...Job) (*Scheduler, error) {
	set, err := parseJobs(jobs)
	if err != nil {
		return nil, err
	}
	return newScheduler(m, set)
}

func newScheduler(m *baton.Member, set *jobSet) (*Scheduler, error) {
	s := &Scheduler{member: m, log: m.Logger(), metrics: newMetrics(m), wall: time.Now, replaced: make(chan struct{}, 1)}
	// The lease must outlast the last run of a drain, and the OnFailure that may follow it.
	var hookTime time.Duration
	for _, job := range set.jobs {
		if job.OnFailure != nil {
			hookTime = max(hookTime, job.FailureTimeout+grace)
		}
	}
	err := m.Extend(baton.Extension{Metadata: map[string]string{format.JobsKey: set.digest}, Overtime: grace + hookTime, Run: s.watchPeers})
	if err != nil {
		return nil, err
	}
	s.install(set)
	s.peers.own = set.digest
	return s, nil
}

// Replace gives the scheduler other jobs, at any time. The term goes on, and so do the runs
// under way, with their old settings, even if their jobs are gone. After an error the old jobs stay.
//
// A drain allows for the longest [Job.FailureTimeout] that [New] was given. A longer call of
// [Job.OnFailure] may be cut off, and is then made again in the next term.
func (s *Scheduler) Replace(jobs ...Job) error {
	set, err := parseJobs(jobs)
	if err != nil {
		return err
	}
	s.replacing.Lock()
	defer s.replacing.Unlock()
	if err := s.show(set.digest); err != nil {
		return err
	}
	s.install(set)
	select {
	case s.replaced <- struct{}{}:
	default:
	}
	return nil
}

// Forget says that the member does not know what its jobs should be, until the next [Scheduler.Replace].
// Meanwhile they are not compared with those of other members. They still run.
func (s *Scheduler) Forget() error {
	s.replacing.Lock()
	defer s.replacing.Unlock()
	return s.show(format.JobsUnknown)
}

func (s *Scheduler) install(set *jobSet) {
	for _, job := range set.jobs {
		if job.schedule.Next(time.Now()).IsZero() {
			s.logOf(job).Warn("a job has no more times", "schedule", job.schedule.String())
		}
	}
	s.metrics.setJobs(set.jobs)
	s.set.Store(set)
}

// logOf returns a logger that names a job.
func (s *Scheduler) logOf(job *parsedJob) *slog.Logger {
	if job.Label == "" {
		return s.log.With("job", job.Name)
	}
	return s.log.With("job", job.Name, "label", job.Label)
}

// Work is the work to give to [baton.Member.Run], or to call from it once a term.
// When ctx is done it starts nothing more, and returns once the runs under way have.
// They get the member's stop timeout to finish. Their contexts then end, and they have
// 5 s to return.
//
// Work fails only if the store refuses it, or holds a job that it cannot read.
func (s *Scheduler) Work(ctx context.Context, term *baton.Term) error {
	// A standby must not go on reporting what it saw while active.
	defer s.metrics.endTerm()
	if err := newTermRunner(s, term).work(ctx); !errors.Is(err, baton.ErrTermLost) {
		return err
	}
	// The loss has ended the term's context, so the member does not take this for finished work.
	return nil
}

// now has no monotonic reading, which would hide the steps of the clock.
func (s *Scheduler) now() time.Time { return s.wall().Round(0) }
