package cron

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/support/retry"
)

// resetRequest asks the active member, which alone writes records, to bring a mark
// back. It names the mark, so that it cannot apply to a later accident.
type resetRequest struct {
	Mark time.Time `json:"mark"`
}

func (resetRequest) Validate() error { return nil }

// watchMarks reports the marks that are in the future, and resets them on request.
func (s *termRunner) watchMarks(ctx context.Context, now time.Time) error {
	ahead := make(map[string]*jobState)
	for _, j := range s.states {
		lead := j.lead(now)
		if lead > 0 {
			ahead[resetKey(j.Name)] = j
			if !j.ahead {
				s.logOf(j.parsedJob).Error("a job waits, because its mark is in the future; correct the clocks, then use baton cron reset", "mark", j.Mark)
			}
		}
		if lead > 0 || j.ahead {
			s.metrics.set(s.metrics.lead, j.Name, lead.Seconds())
		}
		j.ahead = lead > 0
	}
	if len(ahead) == 0 {
		return nil
	}
	requests, err := s.space.Get(ctx, slices.Collect(maps.Keys(ahead))...)
	if err != nil {
		return err
	}
	for key, data := range requests {
		var request resetRequest
		j := ahead[key]
		if decode(key, data, &request) != nil || !request.Mark.Equal(j.Mark) {
			continue
		}
		pages, err := s.space.Get(ctx, j.pageKeys(j.Name)...)
		if err != nil {
			return err
		}
		s.logOf(j.parsedJob).Info("resetting a job's mark", "was", j.Mark)
		j.reset(now, j.entries(j.Name, pages))
		if err := s.space.Put(ctx, append(j.flush(j.Name, s.keep), baton.Value{Key: key})...); err != nil {
			return err
		}
	}
	return nil
}

// Reset lets jobs run again that are waiting because a clock was once ahead. It applies
// to one job or, if job is empty, to all. Times that the history shows as started are not
// started again. It returns the jobs that were waiting, once the active member has reset them.
func Reset(ctx context.Context, group *baton.Group, job string) ([]string, error) {
	records, err := selectRecords(ctx, group, job)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(records, func(_ string, r *jobRecord) bool { return r.lead(time.Now()) == 0 || !r.Retired.IsZero() })
	jobs := slices.Sorted(maps.Keys(records))
	var requests []baton.Value
	for _, job := range jobs {
		requests = append(requests, baton.Value{Key: resetKey(job), Data: format.Encode(resetRequest{records[job].Mark})})
	}
	if err := group.Space(spaceName).Put(ctx, requests...); err != nil {
		return nil, err
	}
	for len(records) > 0 {
		retry.Sleep(ctx, 100*time.Millisecond)
		latest, err := selectRecords(ctx, group, job)
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return nil, fmt.Errorf("the reset is asked for, but no member has made it; check that one is active, has the job, and has the right time (%w)", ctx.Err())
		} else if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		maps.DeleteFunc(records, func(job string, r *jobRecord) bool { return latest[job] == nil || latest[job].Mark.Before(r.Mark) })
	}
	return jobs, nil
}
