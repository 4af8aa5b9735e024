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
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/internal/support/spelling"
)

// ErrNoJob means that the group has had no job of the name.
var ErrNoJob = errors.New("no such job")

// Outcome is what became of a scheduled time.
type Outcome string

// The outcomes. Nothing was started for the last three, nor for a trigger that was stopped while it waited.
const (
	Running     Outcome = "running"
	Succeeded   Outcome = "succeeded"
	Failed      Outcome = "failed"
	TimedOut    Outcome = "timed-out"
	Interrupted Outcome = "interrupted"
	Stopped     Outcome = "stopped"
	Missed      Outcome = "missed"
	Skipped     Outcome = "skipped"
	// Unknown is a time that may have run before the store lost data, and so was not started.
	Unknown Outcome = "unknown"
)

// Bad reports whether the outcome calls for attention, as one that [Job.OnFailure] is told of.
func (o Outcome) Bad() bool {
	return slices.Contains([]Outcome{Failed, TimedOut, Interrupted, Missed, Unknown}, o)
}

// Entry is a run, or scheduled times that had none. It holds no text of a job's
// errors, which may have secrets.
type Entry struct {
	Job       string    `json:"job"`
	Label     string    `json:"label,omitzero"`
	Scheduled time.Time `json:"scheduled"`
	// Count is how many times the entry stands for, and Until is the last of them.
	// If more than 60 times are missed at once, they share an entry. So do those of a disabled job.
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

	// Manual is set if the entry comes from a [Trigger], and Trigger is then its ID.
	Manual  bool   `json:"manual,omitzero"`
	Trigger string `json:"trigger,omitzero"`
	// Disabled is set if the times were skipped because the job was disabled.
	Disabled bool `json:"disabled,omitzero"`
}

// Describe returns the outcome and what is known of its cause, as in "failed, code 7, manual".
func (e Entry) Describe() string {
	text := string(e.Outcome)
	if e.Disabled {
		text += ", disabled"
	}
	if e.Count > 1 {
		text += fmt.Sprintf(", %d times until %s", e.Count, e.Until.Format(time.RFC3339))
	}
	if e.ExitCode != 0 {
		text += fmt.Sprint(", code ", e.ExitCode)
	}
	if e.Attempt > 1 {
		text += fmt.Sprint(", attempt ", e.Attempt)
	}
	if e.Manual {
		text += ", manual"
	}
	return text
}

func (r *jobRecord) entry(job string, e logEntry) Entry {
	return Entry{
		Job: job, Label: r.Label, Scheduled: e.Scheduled, Count: max(e.Count, 1), Until: e.Until, Outcome: e.Outcome, Member: e.Member,
		Attempt: e.Attempt, Token: e.Token, Started: e.Started, DurationMillis: e.DurationMillis, ExitCode: e.ExitCode,
		Manual: e.Trigger != "", Trigger: e.Trigger, Disabled: e.Disabled,
	}
}

// orphaned reports whether a run is stored as running though its term is over.
func (e logEntry) orphaned(status baton.Status) bool {
	return e.Outcome == Running && (status.Active == nil || e.Token < status.Active.Token)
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
			if e.orphaned(status) {
				e.Outcome = Interrupted
			}
			entries = append(entries, record.entry(job, e))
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
		return nil, noJob(group, job, found.keys)
	}
	return map[string]*jobRecord{job: found.records[job]}, nil
}

// readRecord returns the record of one job, at the cost of one read.
func readRecord(ctx context.Context, group *baton.Group, job string) (*jobRecord, error) {
	space := group.Space(spaceName)
	if format.ValidateKey("job name", job) == nil {
		found, err := space.Get(ctx, job)
		if err != nil {
			return nil, err
		}
		if data, exists := found[job]; exists {
			r := new(jobRecord)
			return r, decode(job, data, r)
		}
	}
	keys, err := space.Keys(ctx)
	if err != nil {
		return nil, err
	}
	return nil, noJob(group, job, keys)
}

func noJob(group *baton.Group, job string, keys []string) error {
	names := slices.DeleteFunc(slices.Sorted(slices.Values(keys)), func(key string) bool { _, isRecord := owner(key); return !isRecord })
	if len(names) == 0 {
		return fmt.Errorf("%w: %s has not had %.120q, nor any other; check the group's name", ErrNoJob, group.Name(), job)
	}
	if nearest := spelling.Nearest(job, names); spelling.Alike(job, nearest) {
		return fmt.Errorf("%w: %s has not had %.120q; did you mean %q? See baton cron list", ErrNoJob, group.Name(), job, nearest)
	}
	return fmt.Errorf("%w: %s has not had %.120q; give a job's name from baton cron list, and not its program", ErrNoJob, group.Name(), job)
}

// JobStatus describes a job as the group has stored it.
type JobStatus struct {
	Name, Label, Schedule, Zone string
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
			jobs = append(jobs, JobStatus{Name: job, Label: r.Label, Schedule: r.Schedule, Zone: r.Zone, Mark: r.Mark, Ahead: r.lead(time.Now()) > 0})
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
