package cron

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/support/retry"
)

// ErrNoJob means that the group has had no job of the name.
var ErrNoJob = errors.New("no such job")

// Outcome is what became of a scheduled time.
type Outcome string

// The outcomes. Nothing was started for the last three.
const (
	Running     Outcome = "running"
	Succeeded   Outcome = "succeeded"
	Failed      Outcome = "failed"
	TimedOut    Outcome = "timed-out"
	Interrupted Outcome = "interrupted"
	Missed      Outcome = "missed"
	Skipped     Outcome = "skipped"
	// Unknown is a time that may have run before the store lost data, and so was not started.
	Unknown Outcome = "unknown"
)

// Entry is a run, or scheduled times that had none. It holds no text of a job's
// errors, which may have secrets.
type Entry struct {
	Job       string    `json:"job"`
	Scheduled time.Time `json:"scheduled"`
	// Count is how many times the entry stands for, and Until is the last of them.
	// If more than 60 times are missed at once, they share an entry.
	Count int64     `json:"count"`
	Until time.Time `json:"until,omitzero"`

	Outcome Outcome `json:"outcome"`
	// Member is the ID that ran the job, or recorded that nobody had.
	Member string `json:"member"`
	// Attempt, Token and Started are zero if nothing was started.
	Attempt int       `json:"attempt,omitzero"`
	Token   int64     `json:"token,omitzero"`
	Started time.Time `json:"started,omitzero"`
	// DurationMillis is nil unless the run's end is known.
	DurationMillis *int64 `json:"duration_ms"`
	// ExitCode is set if the run failed with a [CommandError].
	ExitCode int `json:"exit_code,omitzero"`
}

// History returns the entries of one job or, if job is empty, of all, in order of
// scheduled time. A job keeps its last 1,000 entries. In a group of more than 20 jobs
// it keeps fewer, but at least 20. History waits for the store until ctx is done.
func History(ctx context.Context, group *baton.Group, job string) ([]Entry, error) {
	// The status comes first, or a run that finished in between would look interrupted.
	status, err := freshStatus(ctx, group)
	if err != nil {
		return nil, err
	}
	records, err := selectRecords(ctx, group, job)
	if err == nil && status.Active == nil {
		// A term may have begun, and claimed a run, since the status was read.
		status, err = freshStatus(ctx, group)
	}
	if err != nil {
		return nil, err
	}
	var keys []string
	for job, record := range records {
		keys = append(keys, record.pageKeys(job)...)
	}
	pages, err := group.Space(spaceName).Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	entries := []Entry{}
	for job, record := range records {
		for _, e := range record.entries(job, pages) {
			if e.Outcome == Running && (status.Active == nil || e.Token < status.Active.Token) {
				e.Outcome = Interrupted
			}
			entries = append(entries, Entry{
				Job: job, Scheduled: e.Scheduled, Count: max(e.Count, 1), Until: e.Until, Outcome: e.Outcome, Member: e.Member,
				Attempt: e.Attempt, Token: e.Token, Started: e.Started, DurationMillis: e.DurationMillis, ExitCode: e.ExitCode,
			})
		}
	}
	slices.SortStableFunc(entries, func(a, b Entry) int {
		return cmp.Or(a.Scheduled.Compare(b.Scheduled), cmp.Compare(a.Job, b.Job), cmp.Compare(a.Attempt, b.Attempt))
	})
	return entries, nil
}

// selectRecords returns the record of one job or, if job is empty, of all.
func selectRecords(ctx context.Context, group *baton.Group, job string) (map[string]*jobRecord, error) {
	found, err := readRecords(ctx, group.Space(spaceName))
	switch {
	case err != nil:
		return nil, err
	case found.unreadable[job] != nil:
		return nil, found.unreadable[job]
	case job == "" && len(found.unreadable) > 0:
		return nil, found.unreadable[slices.Min(slices.Collect(maps.Keys(found.unreadable)))]
	case job == "":
		return found.records, nil
	case found.records[job] == nil:
		return nil, fmt.Errorf("%w: %s has not had %.120q; check the name in the history", ErrNoJob, group.Name(), job)
	}
	return map[string]*jobRecord{job: found.records[job]}, nil
}

// JobStatus describes a job as the group has stored it.
type JobStatus struct {
	Name, Schedule, Zone string
	// Mark is the latest time that has been claimed.
	Mark time.Time
	// Ahead is set if the mark is over 10 s in the future. The job waits until then, or until a [Reset].
	Ahead bool
}

// Jobs lists the jobs of the latest active member, by name. It leaves out those that it cannot read.
func Jobs(ctx context.Context, group *baton.Group) (jobs []JobStatus, err error) {
	found, err := readRecords(ctx, group.Space(spaceName))
	if err != nil {
		return nil, err
	}
	for _, job := range slices.Sorted(maps.Keys(found.records)) {
		if r := found.records[job]; r.Retired.IsZero() {
			jobs = append(jobs, JobStatus{Name: job, Schedule: r.Schedule, Zone: r.Zone, Mark: r.Mark, Ahead: r.lead(time.Now()) > 0})
		}
	}
	return jobs, nil
}

// freshStatus waits for the quorum. A stale status names no active member, so every run would look interrupted.
func freshStatus(ctx context.Context, group *baton.Group) (baton.Status, error) {
	for {
		status, err := group.Status(ctx)
		if err != nil || !status.Stale {
			return status, err
		}
		if !retry.Sleep(ctx, 100*time.Millisecond) {
			return baton.Status{}, fmt.Errorf("%s has no quorum: %w", group.Store(), ctx.Err())
		}
	}
}
