package scheduler

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// A job is stored as a head, which each claim and each result rewrites, and as
// pages of older entries, which never change. That keeps a claim small.
const (
	pageLength = 10
	// groupPages are shared among the jobs, within the bounds that follow.
	groupPages         = 2000
	minPages, maxPages = 2, 100
)

// Outcome is what became of a scheduled time.
type Outcome string

// The outcomes.
const (
	Running     Outcome = "running"
	Succeeded   Outcome = "succeeded"
	Failed      Outcome = "failed"
	TimedOut    Outcome = "timed-out"
	Interrupted Outcome = "interrupted"
	Missed      Outcome = "missed"
	Skipped     Outcome = "skipped"
	// Unknown is a time whose claim, if it had one, was lost with the store's data.
	Unknown Outcome = "unknown"
)

// Entry is a run, or one or more scheduled times that had none.
type Entry struct {
	Scheduled time.Time `json:"scheduled"`
	// Until and Count are set if the entry stands for several times.
	Until time.Time `json:"until,omitzero"`
	Count int64     `json:"count,omitzero"`

	Outcome Outcome `json:"outcome"`
	Member  string  `json:"member"`
	// Attempt is zero if nothing was started.
	Attempt  int            `json:"attempt,omitzero"`
	Token    int64          `json:"token,omitzero"`
	Started  time.Time      `json:"started,omitzero"`
	Duration *format.Millis `json:"duration_ms,omitempty"`
	ExitCode int            `json:"exit_code,omitzero"`
}

type head struct {
	Schedule string `json:"schedule"`
	Digest   string `json:"digest"`
	Zone     string `json:"zone"`
	// HostZone is set if Zone is only that of the first member to run the job.
	HostZone bool `json:"host_zone,omitzero"`

	// Mark is the time up to which all is accounted for. Moving it is the claim.
	Mark time.Time `json:"mark"`
	// Next is the first time after the mark, or zero if there is none.
	Next time.Time `json:"next,omitzero"`
	// Loss is the latest loss of the store's data that the mark allows for.
	Loss int64 `json:"loss,omitzero"`
	// Spent are the Unix times past the mark that were started before a reset.
	Spent []int64 `json:"spent,omitempty"`
	// Open are the runs under way, and those cut off that no successor has seen to.
	Open   []Entry `json:"open,omitempty"`
	Recent []Entry `json:"recent,omitempty"`

	FirstPage   int64     `json:"first_page"`
	NextPage    int64     `json:"next_page"`
	LastSuccess time.Time `json:"last_success,omitzero"`
	// Retired is when an active member first lacked the job.
	Retired time.Time `json:"retired,omitzero"`
}

// unknownLoss is no record's Loss, so a head that has it is never taken to be complete.
const unknownLoss = -1

func (h head) Validate() error {
	if h.Mark.IsZero() || h.FirstPage < 0 || h.NextPage < h.FirstPage || h.NextPage-h.FirstPage > maxPages {
		return errors.New("it has no mark, or its pages are out of range")
	}
	return nil
}

type page struct {
	Entries []Entry `json:"entries"`
}

func (page) Validate() error { return nil }

func pageKey(job string, number int64) string { return job + "~" + strconv.FormatInt(number, 10) }

func resetKey(job string) string { return job + "~reset" }

func damagedKey(job string) string { return job + "~damaged" }

// owner returns the job that a key belongs to, and whether the key is its head's.
func owner(key string) (job string, isHead bool) {
	job, _, suffixed := strings.Cut(key, "~")
	return job, !suffixed
}

func decode(key string, data []byte, value interface{ Validate() error }) error {
	return format.Decode("the group's value "+string(format.CronSpace)+"/"+key, data, value)
}

func (h *head) pageKeys(job string) (keys []string) {
	for number := h.FirstPage; number < h.NextPage; number++ {
		keys = append(keys, pageKey(job, number))
	}
	return keys
}

// turnPages moves full pages out of the head, and returns what to write. The head
// comes last, so a write that is cut short loses no entry and shows none twice.
func (h *head) turnPages(job string, keep int64) (values []format.Value) {
	full := int64(len(h.Recent) / pageLength)
	first := max(h.FirstPage, h.NextPage+full-keep)
	for number := h.FirstPage; number < min(first, h.NextPage); number++ {
		values = append(values, format.Value{Key: pageKey(job, number)})
	}
	for h.FirstPage = first; len(h.Recent) >= pageLength; h.NextPage++ {
		if h.NextPage >= first {
			values = append(values, format.Value{Key: pageKey(job, h.NextPage), Data: format.Encode(page{h.Recent[:pageLength]})})
		}
		h.Recent = h.Recent[pageLength:]
	}
	return append(values, format.Value{Key: job, Data: format.Encode(h)})
}

// entries returns all that a head and its pages hold. A page that is damaged, or
// was dropped since the head was read, is left out.
func (h *head) entries(job string, pages map[string][]byte) (all []Entry) {
	for _, key := range h.pageKeys(job) {
		var p page
		if decode(key, pages[key], &p) == nil {
			all = append(all, p.Entries...)
		}
	}
	return append(append(all, h.Recent...), h.Open...)
}
