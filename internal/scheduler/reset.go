package scheduler

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/outside"
)

// resetRequest asks the active member, which alone writes heads, to bring a mark
// back. It names the mark, so that it cannot apply to a later accident.
type resetRequest struct {
	Mark time.Time `json:"mark"`
}

func (resetRequest) Validate() error { return nil }

// watchMarks reports the marks that are in the future, and resets them on request.
func (s *shift) watchMarks(ctx context.Context, now time.Time) error {
	ahead := make(map[string]*track)
	for _, t := range s.tracks {
		lead := t.lead(now)
		if lead > 0 {
			ahead[resetKey(t.Name)] = t
			if !t.ahead {
				s.log.Error("a job waits, because its mark is in the future; correct the clocks, then use baton cron reset", "job", t.Name, "mark", t.Mark)
			}
		}
		if lead > 0 || t.ahead {
			s.metrics.lead.WithLabelValues(t.Name).Set(lead.Seconds())
		}
		t.ahead = lead > 0
	}
	if len(ahead) == 0 {
		return nil
	}
	requests, err := s.values.Get(ctx, slices.Collect(maps.Keys(ahead))...)
	if err != nil {
		return err
	}
	for key, data := range requests {
		var request resetRequest
		t := ahead[key]
		if decode(key, data, &request) != nil || !request.Mark.Equal(t.Mark) {
			continue
		}
		pages, err := s.values.Get(ctx, t.pageKeys(t.Name)...)
		if err != nil {
			return err
		}
		s.log.Info("resetting a job's mark", "job", t.Name, "was", t.Mark)
		t.reset(now, t.entries(t.Name, pages))
		if err := s.values.Put(ctx, append(t.turnPages(t.Name, s.keep), format.Value{Key: key})...); err != nil {
			return err
		}
	}
	return nil
}

// Reset brings back the marks that are in the future, of one job or of all, and
// returns their jobs once the active member has done so.
func Reset(ctx context.Context, group *outside.Group, job string) ([]string, error) {
	values, err := observe(group)
	if err != nil {
		return nil, err
	}
	defer values.handle.Close()
	heads, err := values.heads(ctx, job)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(heads, func(_ string, h *head) bool { return h.lead(time.Now()) == 0 || !h.Retired.IsZero() })
	jobs := slices.Sorted(maps.Keys(heads))
	var requests []format.Value
	for _, job := range jobs {
		requests = append(requests, format.Value{Key: resetKey(job), Data: format.Encode(resetRequest{heads[job].Mark})})
	}
	if err := values.put(ctx, requests); err != nil {
		return nil, err
	}
	for len(heads) > 0 {
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
		}
		latest, err := values.heads(ctx, job)
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return nil, fmt.Errorf("the reset is asked for, but no member has made it; check that one is active, has the job, and has the right time (%w)", ctx.Err())
		} else if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		maps.DeleteFunc(heads, func(job string, h *head) bool { return latest[job] == nil || latest[job].Mark.Before(h.Mark) })
	}
	return jobs, nil
}
