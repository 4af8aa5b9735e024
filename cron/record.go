package cron

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
)

// The group's spaces.
const (
	// spaceName holds the jobs.
	spaceName = "cron"
	// requestSpace holds what operators ask of the active member.
	requestSpace = "cron-requests"
	// triggerSpace holds, for each job, the triggers that have been claimed.
	triggerSpace = "cron-triggers"
	outputSpace  = "cron-output"
)

// A job is stored as a record, which each claim and each result rewrites, and a run
// log: pages of older entries, which never change. That keeps a claim small.
const (
	pageLength = 10
	// groupPages are shared among the jobs, within the bounds that follow.
	groupPages         = 2000
	minPages, maxPages = 2, 100
)

// logEntry is an [Entry] as it is stored.
type logEntry struct {
	Scheduled time.Time `json:"scheduled"`
	// Until and Count are set if the entry stands for several times.
	Until time.Time `json:"until,omitzero"`
	Count int64     `json:"count,omitzero"`

	Outcome Outcome `json:"outcome"`
	Member  string  `json:"member"`
	// Attempt is zero if nothing was started.
	Attempt        int       `json:"attempt,omitzero"`
	Token          int64     `json:"token,omitzero"`
	Started        time.Time `json:"started,omitzero"`
	DurationMillis *int64    `json:"duration_ms,omitempty"`
	ExitCode       int       `json:"exit_code,omitzero"`

	// Trigger is set for a manual run, and Disabled for times that were skipped for that reason.
	Trigger  string `json:"trigger,omitzero"`
	Disabled bool   `json:"disabled,omitzero"`
}

// id tells a run from the job's others. A rerun has the same.
func (e logEntry) id() string {
	if e.Trigger != "" {
		return e.Trigger
	}
	return e.Scheduled.UTC().Format(time.RFC3339Nano)
}

// absorb makes the entry stand for the times of a later one too.
func (e *logEntry) absorb(later logEntry) {
	e.Count, e.Until = max(e.Count, 1)+max(later.Count, 1), later.last()
}

// last returns the last time that the entry stands for.
func (e logEntry) last() time.Time {
	if e.Until.IsZero() {
		return e.Scheduled
	}
	return e.Until
}

// jobRecord is stored under the job's name.
type jobRecord struct {
	Schedule string `json:"schedule"`
	Digest   string `json:"digest"`
	Zone     string `json:"zone"`
	// HostZone is set if the job names no zone, so that Zone came from the first host to run it.
	HostZone bool `json:"host_zone,omitzero"`

	// Every time up to Mark has been started or closed. Moving it claims a time.
	Mark time.Time `json:"mark"`
	// Next is the first time after the mark, or zero if there is none.
	Next time.Time `json:"next,omitzero"`
	// Loss is the last term's [baton.Takeover.Loss]. If the next term's differs, claims may have been lost.
	Loss int64 `json:"loss,omitzero"`
	// Spent are the Unix times past the mark that were started before a reset.
	Spent []int64 `json:"spent,omitempty"`
	// Open are the runs under way, and interrupted ones that no later term has closed.
	Open   []logEntry `json:"open,omitempty"`
	Recent []logEntry `json:"recent,omitempty"`

	FirstPage   int64     `json:"first_page"`
	NextPage    int64     `json:"next_page"`
	LastSuccess time.Time `json:"last_success,omitzero"`
	// Retired is when an active member first lacked the job.
	Retired time.Time `json:"retired,omitzero"`

	// A member of the first release erases the rest, and the last two fields of an entry.
	// So nothing that keeps a run from starting may rest on them.
	Label       string `json:"label,omitzero"`
	KeepsOutput bool   `json:"keeps_output,omitzero"`
	// Disabled has the IDs of the requests to disable the job that the active member has seen.
	Disabled []string `json:"disabled,omitempty"`
	// Owed are the calls of OnFailure that have not returned.
	Owed []*report `json:"owed,omitempty"`
}

// unknownLoss differs from every term's Loss, so a record that has it is never taken to be complete.
const unknownLoss = -1

func (r jobRecord) Validate() error {
	if r.Mark.IsZero() || r.FirstPage < 0 || r.NextPage < r.FirstPage || r.NextPage-r.FirstPage > maxPages {
		return errors.New("it has no mark, or its pages are out of range")
	}
	if slices.Contains(r.Owed, nil) {
		return errors.New("one of its failures is null")
	}
	return nil
}

type page struct {
	Entries []logEntry `json:"entries"`
}

func (page) Validate() error { return nil }

func pageKey(job string, number int64) string { return job + "~" + strconv.FormatInt(number, 10) }

func resetKey(job string) string { return job + "~reset" }

func damagedKey(job string) string { return job + "~damaged" }

// owner returns the job that a key belongs to, and whether the key is that of its record.
func owner(key string) (job string, isRecord bool) {
	job, _, suffixed := strings.Cut(key, "~")
	return job, !suffixed
}

func decode(key string, data []byte, value interface{ Validate() error }) error {
	return format.Decode("the group's value "+spaceName+"/"+key, data, value)
}

func (r *jobRecord) pageKeys(job string) (keys []string) {
	for number := r.FirstPage; number < r.NextPage; number++ {
		keys = append(keys, pageKey(job, number))
	}
	return keys
}

// newestPages returns the record as if it had no more than a number of pages.
func (r jobRecord) newestPages(count int64) *jobRecord {
	r.FirstPage = max(r.FirstPage, r.NextPage-count)
	return &r
}

// flush moves full pages out of the record, and returns what to write. The record
// comes last, so a write that is cut short loses no entry and shows none twice.
func (r *jobRecord) flush(job string, keep int64) (values []baton.Value) {
	full := int64(len(r.Recent) / pageLength)
	first := max(r.FirstPage, r.NextPage+full-keep)
	for number := r.FirstPage; number < min(first, r.NextPage); number++ {
		values = append(values, baton.Value{Key: pageKey(job, number)})
	}
	for r.FirstPage = first; len(r.Recent) >= pageLength; r.NextPage++ {
		if r.NextPage >= first {
			values = append(values, baton.Value{Key: pageKey(job, r.NextPage), Data: format.Encode(page{r.Recent[:pageLength]})})
		}
		r.Recent = r.Recent[pageLength:]
	}
	return append(values, baton.Value{Key: job, Data: format.Encode(r)})
}

// entries returns all that a record and its pages hold.
func (r *jobRecord) entries(job string, pages map[string][]byte) []logEntry {
	return append(r.closed(job, pages), r.Open...)
}

// closed returns the entries that will not change, in the order in which they were closed.
// A page that is damaged, or was dropped since the record was read, is left out.
func (r *jobRecord) closed(job string, pages map[string][]byte) (all []logEntry) {
	for _, key := range r.pageKeys(job) {
		var p page
		if decode(key, pages[key], &p) == nil {
			all = append(all, p.Entries...)
		}
	}
	return append(all, r.Recent...)
}
