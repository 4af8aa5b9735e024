package scheduler

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/cronexpr"
	"github.com/baton-ha/baton/internal/format"
)

// A job that is no longer in the set keeps its history within these bounds.
const (
	retiredFor = 90 * 24 * time.Hour
	maxRetired = 1000
	// The latest few keep all of it for a while, as a member may only be out of date.
	wholeFor, maxWhole = 7 * 24 * time.Hour, 20
)

// reader is a term's or an observer's way to the group's cron space.
type reader interface {
	Keys(ctx context.Context) ([]string, error)
	Get(ctx context.Context, keys ...string) (map[string][]byte, error)
}

// stored is the cron space: all its keys, and the heads by job.
type stored struct {
	keys  []string
	data  map[string][]byte
	heads map[string]*head
	// unreadable says why a job that has data has no head.
	unreadable map[string]error
}

func readHeads(ctx context.Context, values reader) (*stored, error) {
	keys, err := values.Keys(ctx)
	if err != nil {
		return nil, err
	}
	found := &stored{keys: keys, heads: make(map[string]*head), unreadable: make(map[string]error)}
	found.data, err = values.Get(ctx, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { _, isHead := owner(key); return !isHead })...)
	if err != nil {
		return nil, err
	}
	for job, data := range found.data {
		h := new(head)
		if err := decode(job, data, h); err != nil {
			found.unreadable[job] = err
		} else {
			found.heads[job] = h
		}
	}
	return found, nil
}

func (s *shift) load(ctx context.Context) error {
	found, err := readHeads(ctx, s.values)
	if err != nil {
		return err
	}
	now, heads, previous := s.now(), found.heads, s.term.Previous()
	later, err := s.mendHeads(ctx, found, now)
	if err != nil {
		return err
	}
	var lostBy time.Time
	if !previous.Recovered.IsZero() {
		// The member whose claim was lost may have had a clock that was ahead.
		lostBy = now.Add(clockSlack - time.Since(previous.Recovered))
	}
	for i := range s.jobs {
		if later[s.jobs[i].Name] {
			continue
		}
		t := &track{Job: &s.jobs[i], member: s.member.Self().ID, token: s.term.Token(), began: now, tell: s.tell}
		if h := heads[t.Name]; h != nil {
			t.head = *h
		}
		delete(heads, t.Name)
		before := t.Zone
		if t.resume(previous.Loss, lostBy); before != "" && before != t.Zone {
			s.log.Warn("a job's time zone has changed", "job", t.Name, "from", before, "to", t.Zone)
		}
		if own, _ := t.Job.Schedule.Zone(); cronexpr.ZoneName(own) != t.Zone {
			s.log.Warn("a job runs in the time zone that the group first used, not this host's; name its zone to choose",
				"job", t.Name, "zone", t.Zone, "host_zone", cronexpr.ZoneName(own))
		}
		s.metrics.noteSuccess(t)
		s.tracks = append(s.tracks, t)
	}
	return s.values.Put(ctx, s.retire(heads, found.keys, now)...)
}

// retire marks the jobs that this member lacks, and drops those that are long gone.
func (s *shift) retire(heads map[string]*head, keys []string, now time.Time) (values []format.Value) {
	fresh := make(map[string]bool)
	for job, h := range heads {
		if fresh[job] = h.Retired.IsZero(); fresh[job] {
			h.Retired = format.Stamp(now)
			s.log.Warn("a job of earlier terms is not among this member's, so it no longer runs", "job", job, "schedule", h.Schedule)
		}
	}
	dropped := make(map[string]bool)
	newestFirst := slices.SortedFunc(maps.Keys(heads), func(a, b string) int { return heads[b].Retired.Compare(heads[a].Retired) })
	for i, job := range newestFirst {
		h, keep := heads[job], int64(maxPages)
		if i >= maxWhole || now.Sub(h.Retired) > wholeFor {
			keep = minPages
		}
		dropped[job] = i >= maxRetired || now.Sub(h.Retired) > retiredFor
		if !dropped[job] && (fresh[job] || h.NextPage-h.FirstPage > keep) {
			values = append(values, h.turnPages(job, keep)...)
		}
	}
	// In this order heads go last, so that no page is left without one.
	for _, key := range slices.Backward(slices.Sorted(slices.Values(keys))) {
		if job, _ := owner(key); dropped[job] {
			values = append(values, format.Value{Key: key})
		}
	}
	return values
}
