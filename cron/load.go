package cron

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/cronexpr"
	"github.com/baton-ha/baton/internal/format"
)

// A job that is no longer in the set keeps its history within these bounds.
const (
	retiredFor = 90 * 24 * time.Hour
	maxRetired = 1000
	// The most recently retired jobs keep their whole history for a while, because the
	// member that lacks them may only be out of date.
	wholeFor, maxWhole = 7 * 24 * time.Hour, 20
)

// stored is what the space holds: all its keys, and the records by job.
type stored struct {
	keys    []string
	data    map[string][]byte
	records map[string]*jobRecord
	// unreadable says why a job that has data has no record.
	unreadable map[string]error
}

func readRecords(ctx context.Context, space baton.Space) (*stored, error) {
	keys, err := space.Keys(ctx)
	if err != nil {
		return nil, err
	}
	found := &stored{keys: keys, records: make(map[string]*jobRecord), unreadable: make(map[string]error)}
	found.data, err = space.Get(ctx, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { _, isRecord := owner(key); return !isRecord })...)
	if err != nil {
		return nil, err
	}
	for job, data := range found.data {
		r := new(jobRecord)
		if err := decode(job, data, r); err != nil {
			found.unreadable[job] = err
		} else {
			found.records[job] = r
		}
	}
	return found, nil
}

// load takes up the scheduler's jobs, at the start of the term and after each Replace.
func (s *termRunner) load(ctx context.Context) error {
	s.loaded = s.set.Load()
	s.keep = min(max(groupPages/int64(max(len(s.loaded.jobs), 1)), minPages), maxPages)
	found, err := readRecords(ctx, s.space)
	if err != nil {
		return err
	}
	requests, err := s.readRequests(ctx)
	if err != nil {
		return err
	}
	if s.requests == nil {
		s.requests = recallDisabled(found.records)
		requests = byJob(s.requests)
	}
	now, records := s.now(), found.records
	if err := s.repairRecords(ctx, found, now); err != nil {
		return err
	}
	lacking := make(map[string]*jobState)
	for _, j := range s.states {
		lacking[j.Name] = j
		delete(records, j.Name)
	}
	for _, job := range s.loaded.jobs {
		if j := lacking[job.Name]; j != nil {
			before := j.Zone
			j.configure(job, now, time.Time{})
			s.logZone(j, before)
			s.metrics.noteSuccess(j)
		} else if found.unreadable[job.Name] == nil {
			if err := s.adopt(ctx, job, records[job.Name], requests[job.Name], now); err != nil {
				return err
			}
		}
		delete(lacking, job.Name)
		delete(records, job.Name)
	}
	// These keep their states until their runs have ended.
	for _, j := range lacking {
		if j.Retired.IsZero() {
			j.Retired, j.dirty = format.Stamp(now), true
			s.logOf(j.parsedJob).Info("a job has been removed", "schedule", j.Schedule, "runs_that_go_on", len(j.live))
		}
	}
	if err := s.loadOutputs(ctx); err != nil {
		return err
	}
	if err := s.obey(ctx, requests); err != nil {
		return err
	}
	return s.retire(ctx, records, found.keys, requests, now)
}

// adopt gives the term a job that it has not had. The record is nil if the group has not had it either.
func (s *termRunner) adopt(ctx context.Context, job *parsedJob, record *jobRecord, requests requests, now time.Time) error {
	j := &jobState{parsedJob: job, member: s.member.ID(), token: s.term.Token(), began: now, onClose: s.logClosed}
	if record != nil {
		j.jobRecord = *record
	}
	takeover := s.term.Takeover()
	check := lossCheck{loss: takeover.Loss}
	if !takeover.Recovered.IsZero() {
		// The member whose claim was lost may have had a clock that was ahead.
		check.lostBy = now.Add(clockSlack - time.Since(takeover.Recovered))
	}
	before := j.Zone
	if err := s.resumeTriggers(ctx, j, requests.of(kindTrigger), check); err != nil {
		return err
	}
	j.noteDisabled(requests, now)
	j.resume(check, requests)
	s.logZone(j, before)
	s.metrics.noteSuccess(j)
	s.states = append(s.states, j)
	return nil
}

func (s *termRunner) logZone(j *jobState, before string) {
	if before != "" && before != j.Zone {
		s.logOf(j.parsedJob).Warn("a job's time zone has changed", "from", before, "to", j.Zone)
	}
	if own, _ := j.schedule.Zone(); cronexpr.ZoneName(own) != j.Zone {
		s.logOf(j.parsedJob).Warn("a job runs in the time zone that the group first used, not this host's; name its zone to choose",
			"zone", j.Zone, "host_zone", cronexpr.ZoneName(own))
	}
}

// retire marks the jobs that this member lacks, and drops those that are long gone.
func (s *termRunner) retire(ctx context.Context, records map[string]*jobRecord, keys []string, asked map[string]requests, now time.Time) error {
	var values, requests, triggers []baton.Value
	fresh := make(map[string]bool)
	for job, r := range records {
		if fresh[job] = r.Retired.IsZero(); fresh[job] {
			r.Retired = format.Stamp(now)
			s.log.Warn("a job of earlier terms is not among this member's, so it no longer runs", "job", job, "label", r.Label, "schedule", r.Schedule)
		}
	}
	dropped := make(map[string]bool)
	newestFirst := slices.SortedFunc(maps.Keys(records), func(a, b string) int { return records[b].Retired.Compare(records[a].Retired) })
	for i, job := range newestFirst {
		r, keep := records[job], int64(maxPages)
		if i >= maxWhole || now.Sub(r.Retired) > wholeFor {
			keep = minPages
		}
		dropped[job] = i >= maxRetired || now.Sub(r.Retired) > retiredFor
		if !dropped[job] && (fresh[job] || r.NextPage-r.FirstPage > keep) {
			values = append(values, r.flush(job, keep)...)
		}
		if dropped[job] {
			triggers = append(triggers, baton.Value{Key: job})
			for _, request := range asked[job] {
				requests = append(requests, baton.Value{Key: request.key()})
			}
		}
	}
	if err := s.spare(ctx, requestSpace, s.term.Space(requestSpace).Put(ctx, requests...)); err != nil {
		return err
	}
	if err := s.term.Space(triggerSpace).Put(ctx, triggers...); err != nil {
		return err
	}
	// In this order records go last, so that no page is left without one.
	for _, key := range slices.Backward(slices.Sorted(slices.Values(keys))) {
		if job, _ := owner(key); dropped[job] {
			values = append(values, baton.Value{Key: key})
		}
	}
	return s.space.Put(ctx, values...)
}
