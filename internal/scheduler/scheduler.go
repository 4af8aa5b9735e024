// Package scheduler runs jobs at their times on a group's active member. Each time
// is claimed with a fenced write before it starts, so none starts twice.
package scheduler

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/member"
)

// Scheduler is one member's set of jobs.
type Scheduler struct {
	// Wall reads the time of day. Tests replace it before the member runs.
	Wall func() time.Time

	member  *member.Member
	log     *slog.Logger
	jobs    []Job
	digest  string
	metrics *metrics
}

// New checks the jobs and attaches them to a member that is not yet running.
func New(m *member.Member, jobs []Job) (*Scheduler, error) {
	jobs, err := complete(jobs, m.Logger())
	if err != nil {
		return nil, err
	}
	s := &Scheduler{Wall: time.Now, member: m, log: m.Logger(), jobs: jobs, digest: digest(jobs), metrics: newMetrics(m, jobs)}
	var overtime time.Duration
	for _, job := range jobs {
		if job.OnFailure != nil {
			overtime = max(overtime, job.FailureTimeout+member.Grace)
		}
	}
	return s, m.Attach(member.Attachment{Overtime: overtime, Metadata: map[string]string{MetadataKey: s.digest}, Beside: s.comparePeers})
}

// Work runs the jobs until ctx is done, and returns when the last run has.
func (s *Scheduler) Work(ctx context.Context, term *member.Term) error {
	// A standby must not go on reporting what it saw while active.
	defer func() {
		for _, job := range s.jobs {
			s.metrics.lead.WithLabelValues(job.Name).Set(0)
		}
	}()
	err := newShift(s, term).work(ctx)
	if errors.Is(err, election.ErrTermLost) {
		// The store may know before the member does, which must not take it for a resignation.
		term.Resign(err)
		<-term.Context().Done()
		return nil
	}
	return err
}

// now has no monotonic reading, which would hide the steps of the clock.
func (s *Scheduler) now() time.Time { return s.Wall().Round(0) }
