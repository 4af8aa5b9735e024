package cron

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-ha/baton"
)

// pollInterval is how often the active member looks for requests. A space cannot be watched.
const pollInterval = time.Second

func (s *termRunner) untilPoll() time.Duration { return pollInterval - time.Since(s.polled) }

// poll acts on operators' requests, and stores the output of live runs. It gives up, with no error, when ctx is done.
func (s *termRunner) poll(ctx context.Context) error {
	requests, err := s.readRequests(ctx)
	if err == nil {
		err = s.obey(ctx, requests)
	}
	if err == nil {
		err = s.saveLiveOutput(ctx)
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // The work is stopping, which is no failure.
	}
	return err
}

// readRequests returns the last known requests if the store refuses to give the present ones.
func (s *termRunner) readRequests(ctx context.Context) (map[string]requests, error) {
	all, err := readRequests(ctx, s.term.Space(requestSpace), s.requests)
	if s.polled = time.Now(); err == nil {
		s.requests = all
	}
	return byJob(s.requests), s.spare(ctx, requestSpace, err)
}

// recallDisabled stands in for requests that this term has not been able to read.
func recallDisabled(records map[string]*jobRecord) map[string]request {
	all := make(map[string]request)
	for job, record := range records {
		for _, id := range record.Disabled {
			r := request{job: job, kind: kindDisable, id: id}
			all[r.key()] = r
		}
	}
	return all
}

// spare keeps the jobs running when the store refuses a space that they can do without, as
// it does if an operator with other credentials was the first to write there.
func (s *termRunner) spare(ctx context.Context, space string, err error) error {
	if err == nil || ctx.Err() != nil || errors.Is(err, baton.ErrTermLost) {
		return err
	}
	if time.Since(s.refused[space]) > time.Minute {
		s.refused[space] = time.Now()
		s.log.Error("the store refuses a space, so the commands of baton cron that need it do not work; check its permissions", "space", space, "error", err)
	}
	return nil
}

// obey changes only the jobs' states. The next plan and commit do the rest.
func (s *termRunner) obey(ctx context.Context, all map[string]requests) error {
	now := s.now()
	for _, j := range s.states {
		requests := all[j.Name]
		if len(requests.of(kindTrigger)) > 0 {
			if err := s.loadTaken(ctx, j); err != nil {
				return err
			}
		}
		j.noteDisabled(requests, now)
		// An enable is deleted by the next commit, which in a drain follows no plan.
		j.skipDisabled(now)
		s.showDisabled(j)
		j.noteTriggers(requests, now)
		for _, stop := range requests.of(kindStop) {
			j.stopRuns(stop)
		}
	}
	return nil
}

// serve has a request deleted by the next commit.
func (j *jobState) serve(r request) {
	if !slices.Contains(j.served, r.key()) {
		j.served = append(j.served, r.key())
	}
}

// stopRuns keeps the request until the runs are closed, so that a successor does not rerun them.
func (j *jobState) stopRuns(stop request) {
	for _, run := range j.live {
		if slices.Contains(stop.Ends, run.claim.id()) {
			run.stop(ErrStopped)
		}
	}
	if !slices.ContainsFunc(stop.Ends, func(id string) bool { return hasRun(j.Open, id) }) {
		j.serve(stop)
	}
}
