package scheduler

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/schedule"
	"github.com/baton-ha/baton/internal/store"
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

// readHeads returns the heads by job, and all keys.
func readHeads(ctx context.Context, values reader) (map[string]*head, []string, error) {
	keys, err := values.Keys(ctx)
	if err != nil {
		return nil, nil, err
	}
	found, err := values.Get(ctx, slices.DeleteFunc(slices.Clone(keys), func(key string) bool { _, isHead := owner(key); return !isHead })...)
	if err != nil {
		return nil, nil, err
	}
	heads := make(map[string]*head, len(found))
	for job, data := range found {
		heads[job] = new(head)
		if err := decode(job, data, heads[job]); err != nil {
			return nil, nil, err
		}
	}
	return heads, keys, nil
}

func (s *shift) load(ctx context.Context) error {
	heads, keys, err := readHeads(ctx, s.values)
	if err != nil {
		return err
	}
	now := s.now()
	for i := range s.jobs {
		t := &track{Job: &s.jobs[i], member: s.member.Self().ID, token: s.term.Token(), began: now, tell: s.tell}
		if stored := heads[t.Name]; stored != nil {
			t.head = *stored
		}
		delete(heads, t.Name)
		before := t.Zone
		if t.resume(s.term.Previous().Loss); before != "" && before != t.Zone {
			s.log.Warn("a job's time zone has changed", "job", t.Name, "from", before, "to", t.Zone)
		}
		if own, _ := t.Job.Schedule.Zone(); schedule.ZoneName(own) != t.Zone {
			s.log.Warn("a job runs in the time zone that the group first used, not this host's; name its zone to choose",
				"job", t.Name, "zone", t.Zone, "host_zone", schedule.ZoneName(own))
		}
		s.metrics.noteSuccess(t)
		s.tracks = append(s.tracks, t)
	}
	return s.values.Put(ctx, s.retire(heads, keys, now)...)
}

// retire marks the jobs that this member lacks, and drops those that are long gone.
func (s *shift) retire(heads map[string]*head, keys []string, now time.Time) (values []store.Value) {
	fresh := make(map[string]bool)
	for job, h := range heads {
		if fresh[job] = h.Retired.IsZero(); fresh[job] {
			h.Retired = store.Stamp(now)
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
			values = append(values, store.Value{Key: key})
		}
	}
	return values
}
