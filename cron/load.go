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

func (s *termRunner) load(ctx context.Context) error {
	found, err := readRecords(ctx, s.space)
	if err != nil {
		return err
	}
	now, records, takeover := s.now(), found.records, s.term.Takeover()
	if err := s.repairRecords(ctx, found, now); err != nil {
		return err
	}
	var lostBy time.Time
	if !takeover.Recovered.IsZero() {
		// The member whose claim was lost may have had a clock that was ahead.
		lostBy = now.Add(clockSlack - time.Since(takeover.Recovered))
	}
	for _, job := range s.jobs {
		if found.unreadable[job.Name] != nil {
			continue
		}
		j := &jobState{parsedJob: job, member: s.member.ID(), token: s.term.Token(), began: now, onClose: s.logClosed}
		if r := records[j.Name]; r != nil {
			j.jobRecord = *r
		}
		delete(records, j.Name)
		before := j.Zone
		if j.resume(takeover.Loss, lostBy); before != "" && before != j.Zone {
			s.log.Warn("a job's time zone has changed", "job", j.Name, "from", before, "to", j.Zone)
		}
		if own, _ := j.schedule.Zone(); cronexpr.ZoneName(own) != j.Zone {
			s.log.Warn("a job runs in the time zone that the group first used, not this host's; name its zone to choose",
				"job", j.Name, "zone", j.Zone, "host_zone", cronexpr.ZoneName(own))
		}
		s.metrics.noteSuccess(j)
		s.states = append(s.states, j)
	}
	return s.space.Put(ctx, s.retire(records, found.keys, now)...)
}

// retire marks the jobs that this member lacks, and drops those that are long gone.
func (s *termRunner) retire(records map[string]*jobRecord, keys []string, now time.Time) (values []baton.Value) {
	fresh := make(map[string]bool)
	for job, r := range records {
		if fresh[job] = r.Retired.IsZero(); fresh[job] {
			r.Retired = format.Stamp(now)
			s.log.Warn("a job of earlier terms is not among this member's, so it no longer runs", "job", job, "schedule", r.Schedule)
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
	}
	// In this order records go last, so that no page is left without one.
	for _, key := range slices.Backward(slices.Sorted(slices.Values(keys))) {
		if job, _ := owner(key); dropped[job] {
			values = append(values, baton.Value{Key: key})
		}
	}
	return values
}
