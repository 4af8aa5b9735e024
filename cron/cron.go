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
	"fmt"
	"log/slog"
	"time"

	"github.com/baton-ha/baton"
)

const (
	maxJobs = 5000
	// grace is how long a run or an OnFailure has to return once its context is done.
	grace = 5 * time.Second
	// metadataKey is where a member shows the number of its jobs, and their digest.
	metadataKey = "baton.cron"
)

// Scheduler is a member's set of jobs.
type Scheduler struct {
	member  *baton.Member
	log     *slog.Logger
	jobs    []*parsedJob
	digest  string
	metrics *metrics
	// wall reads the time of day. Tests replace it before the member runs.
	wall func() time.Time
}

// New checks up to 5,000 jobs, and gives them to a member that is not yet running.
// Give every member of the group the same jobs; those that differ say so in their logs.
func New(m *baton.Member, jobs ...Job) (*Scheduler, error) {
	if len(jobs) == 0 || len(jobs) > maxJobs {
		return nil, fmt.Errorf("there are %d jobs; give a group from 1 to %d", len(jobs), maxJobs)
	}
	parsed, named := make([]*parsedJob, len(jobs)), make(map[string]bool)
	for i, job := range jobs {
		var err error
		if parsed[i], err = job.parse(); err != nil {
			return nil, fmt.Errorf("the job %.120q: %w", job.Name, err)
		}
		if named[job.Name] {
			return nil, fmt.Errorf("two jobs are named %s; rename one", job.Name)
		}
		named[job.Name] = true
	}
	return newScheduler(m, parsed)
}

func newScheduler(m *baton.Member, jobs []*parsedJob) (*Scheduler, error) {
	s := &Scheduler{member: m, log: m.Logger(), jobs: jobs, digest: digest(jobs), metrics: newMetrics(m, jobs), wall: time.Now}
	// The lease must outlast the last run of a drain, and the OnFailure that may follow it.
	var hookTime time.Duration
	for _, job := range jobs {
		if job.OnFailure != nil {
			hookTime = max(hookTime, job.FailureTimeout+grace)
		}
		if job.schedule.Next(time.Now()).IsZero() {
			s.log.Warn("a job has no more times", "job", job.Name, "schedule", job.schedule.String())
		}
	}
	err := m.Extend(baton.Extension{Metadata: map[string]string{metadataKey: s.digest}, Overtime: grace + hookTime, Run: s.comparePeers})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Work is the work to give to [baton.Member.Run], or to call from it once a term.
// When ctx is done it starts nothing more, and returns once the runs under way have.
// They get the member's stop timeout to finish. Their contexts then end, and they have
// 5 s to return.
//
// Work fails only if the store refuses it, or holds a job that it cannot read.
func (s *Scheduler) Work(ctx context.Context, term *baton.Term) error {
	// A standby must not go on reporting what it saw while active.
	defer func() {
		for _, job := range s.jobs {
			s.metrics.lead.WithLabelValues(job.Name).Set(0)
		}
	}()
	if err := newTermRunner(s, term).work(ctx); !errors.Is(err, baton.ErrTermLost) {
		return err
	}
	// The loss has ended the term's context, so the member does not take this for finished work.
	return nil
}

// now has no monotonic reading, which would hide the steps of the clock.
func (s *Scheduler) now() time.Time { return s.wall().Round(0) }

// comparePeers logs and counts the members whose jobs differ, until ctx is done.
func (s *Scheduler) comparePeers(ctx context.Context) {
	type peer struct{ id, digest string }
	var logged map[peer]bool
	for candidates := range s.member.Group().Candidates(ctx) {
		differing, count := make(map[peer]bool), 0.0
		for _, candidate := range candidates {
			p := peer{candidate.ID, candidate.Metadata[metadataKey]}
			if p.digest == s.digest {
				continue
			}
			differing[p], count = true, count+1
			if !logged[p] {
				s.log.Warn("a member has other jobs, settings or time zones, so what runs depends on who is active; give all members the same",
					"member", p.id, "its_jobs", p.digest, "own_jobs", s.digest)
			}
		}
		logged = differing
		s.metrics.differing.Set(count)
	}
}
