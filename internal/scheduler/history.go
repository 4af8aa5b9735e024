package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/outside"
)

// ErrNoJob means that no member of the group has run a job of some name.
var ErrNoJob = errors.New("no such job")

// observer reads the cron space from outside the group.
type observer struct {
	group  *outside.Group
	handle *group.Handle
}

func observe(g *outside.Group) (observer, error) {
	handle, err := g.Open(nil)
	return observer{g, handle}, err
}

func (o observer) Keys(ctx context.Context) ([]string, error) {
	return group.Retry(ctx, o.group.Store(), func() ([]string, error) { return o.handle.Keys(ctx, format.CronSpace) })
}

func (o observer) Get(ctx context.Context, keys ...string) (map[string][]byte, error) {
	return group.Retry(ctx, o.group.Store(), func() (map[string][]byte, error) { return o.handle.Get(ctx, format.CronSpace, keys) })
}

func (o observer) put(ctx context.Context, values []format.Value) error {
	if len(values) == 0 {
		return nil
	}
	_, err := group.Retry(ctx, o.group.Store(), func() (any, error) { return nil, o.handle.Put(ctx, format.CronSpace, format.Fence{}, values) })
	return err
}

// heads returns the head of one job or, if that is empty, of all.
func (o observer) heads(ctx context.Context, job string) (map[string]*head, error) {
	found, err := readHeads(ctx, o)
	switch {
	case err != nil:
		return nil, err
	case found.unreadable[job] != nil:
		return nil, found.unreadable[job]
	case job == "" && len(found.unreadable) > 0:
		return nil, found.unreadable[slices.Min(slices.Collect(maps.Keys(found.unreadable)))]
	case job == "":
		return found.heads, nil
	case found.heads[job] == nil:
		return nil, fmt.Errorf("%w: %s has not had %.120q; check the name in the history", ErrNoJob, o.group.Name(), job)
	}
	return map[string]*head{job: found.heads[job]}, nil
}

// JobState describes a job as the last member to have it left it.
type JobState struct {
	Name, Schedule, Zone string
	Mark                 time.Time
	// Ahead is set if the mark is further in the future than clocks differ by.
	Ahead bool
}

// Jobs describes the jobs that are neither retired nor unreadable, in order of name.
func Jobs(ctx context.Context, g *outside.Group) (jobs []JobState, err error) {
	values, err := observe(g)
	if err != nil {
		return nil, err
	}
	defer values.handle.Close()
	found, err := readHeads(ctx, values)
	if err != nil {
		return nil, err
	}
	for _, job := range slices.Sorted(maps.Keys(found.heads)) {
		if h := found.heads[job]; h.Retired.IsZero() {
			jobs = append(jobs, JobState{Name: job, Schedule: h.Schedule, Zone: h.Zone, Mark: h.Mark, Ahead: h.lead(time.Now()) > 0})
		}
	}
	return jobs, nil
}

// JobEntry is an entry with its job.
type JobEntry struct {
	Job string
	Entry
}

// History reads what is kept of one job or, if that is empty, of all, in order of scheduled time.
func History(ctx context.Context, g *outside.Group, job string) (entries []JobEntry, err error) {
	values, err := observe(g)
	if err != nil {
		return nil, err
	}
	defer values.handle.Close()
	// The record comes first, or a run that finished in between would look cut off.
	seen, err := group.Retry(ctx, g.Store(), func() (format.Inspection, error) { return values.handle.Inspect(ctx) })
	if err != nil {
		return nil, err
	}
	heads, err := values.heads(ctx, job)
	if err != nil {
		return nil, err
	}
	var keys []string
	for job, h := range heads {
		keys = append(keys, h.pageKeys(job)...)
	}
	pages, err := values.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	for job, h := range heads {
		for _, entry := range h.entries(job, pages) {
			if entry.Outcome == Running && termOver(seen, entry.Token) {
				entry.Outcome = Interrupted
			}
			entries = append(entries, JobEntry{job, entry})
		}
	}
	slices.SortStableFunc(entries, func(a, b JobEntry) int {
		return cmp.Or(a.Scheduled.Compare(b.Scheduled), cmp.Compare(a.Job, b.Job), cmp.Compare(a.Attempt, b.Attempt))
	})
	return entries, nil
}

func termOver(seen format.Inspection, token int64) bool {
	return seen.Record == nil || token < seen.Record.Token || token == seen.Record.Token && election.TimeLeft(seen) == 0
}
