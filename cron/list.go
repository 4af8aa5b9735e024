package cron

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton"
)

// Summary is the state of a job.
type Summary struct {
	Name     string `json:"name"`
	Label    string `json:"label,omitzero"`
	Schedule string `json:"schedule"`
	Zone     string `json:"zone"`
	// Next is zero if the job is disabled or has no more times. It is in the past while the
	// job waits for a run to end, or for an active member.
	Next time.Time `json:"next,omitzero"`
	// Disabled is nil for a job that is enabled.
	Disabled *Disabling `json:"disabled"`
	Running  []Entry    `json:"running"`
	// Triggers is how many manual runs wait to start.
	Triggers int `json:"triggers"`

	// Recent has the last 10 to 20 entries that have ended, oldest first. Last is the latest
	// that was not skipped, unless all were. It is nil if there are none.
	Recent      []Entry   `json:"recent"`
	Last        *Entry    `json:"last"`
	LastSuccess time.Time `json:"last_success,omitzero"`

	KeepsOutput bool `json:"keeps_output"`
	// Ahead is set while the job waits because its mark is in the future. See [Reset].
	Ahead bool `json:"ahead,omitzero"`
	// Removed is set for a job that the active member no longer has. It is listed until its runs have ended.
	Removed bool `json:"removed,omitzero"`
	// Unreadable says why nothing is known of the job but its name.
	Unreadable string `json:"unreadable,omitzero"`
}

// Disabling says when a job was disabled, by whom, and why.
type Disabling struct {
	Since  time.Time `json:"since"`
	By     string    `json:"by,omitzero"`
	Reason string    `json:"reason,omitzero"`
}

// List describes the jobs of the latest active member, by name. It makes a few calls to the
// store however many jobs there are, and one if there are none. It waits for the store until ctx is done.
func List(ctx context.Context, group *baton.Group) ([]Summary, error) {
	space := group.Space(spaceName)
	found, err := readRecords(ctx, space)
	if err != nil {
		return nil, err
	}
	summaries := []Summary{}
	for job, damage := range found.unreadable {
		summaries = append(summaries, Summary{Name: job, Running: []Entry{}, Recent: []Entry{}, Unreadable: damage.Error()})
	}
	records := found.records
	if err := markOrphans(ctx, group, records); err != nil {
		return nil, err
	}
	maps.DeleteFunc(records, func(_ string, r *jobRecord) bool { return !r.Retired.IsZero() && len(r.running()) == 0 })
	if len(records) > 0 {
		var keys []string
		for job, r := range records {
			keys = append(keys, r.newestPages(1).pageKeys(job)...)
		}
		pages, err := space.Get(ctx, keys...)
		if err != nil {
			return nil, err
		}
		all, err := readRequests(ctx, group.Space(requestSpace), nil)
		if err != nil {
			return nil, err
		}
		requests := byJob(all)
		for job, r := range records {
			summaries = append(summaries, r.summary(job, pages, requests[job]))
		}
	}
	slices.SortFunc(summaries, func(a, b Summary) int { return cmp.Compare(a.Name, b.Name) })
	return summaries, nil
}

func (r *jobRecord) running() []logEntry {
	return slices.DeleteFunc(slices.Clone(r.Open), func(run logEntry) bool { return run.Outcome != Running })
}

// markOrphans shows as interrupted the open runs whose terms are over. It reads the status only if there are open runs.
func markOrphans(ctx context.Context, group *baton.Group, records map[string]*jobRecord) error {
	if !slices.ContainsFunc(slices.Collect(maps.Values(records)), func(r *jobRecord) bool { return len(r.running()) > 0 }) {
		return nil
	}
	status, err := freshStatus(ctx, group)
	if err != nil {
		return err
	}
	// over is the latest token whose term is known to have ended.
	var over int64
	var jobs []string
	for job, r := range records {
		if i := slices.IndexFunc(r.Open, func(run logEntry) bool { return run.orphaned(status) }); i >= 0 {
			over, jobs = max(over, r.Open[i].Token), append(jobs, job)
		}
	}
	// Such a run may have finished, and its term have ended, since its record was read.
	found, err := group.Space(spaceName).Get(ctx, jobs...)
	for job, data := range found {
		if latest := new(jobRecord); decode(job, data, latest) == nil {
			records[job] = latest
		}
		for i, run := range records[job].Open {
			if run.Token <= over {
				records[job].Open[i].Outcome = Interrupted
			}
		}
	}
	return err
}

func (r *jobRecord) summary(job string, pages map[string][]byte, requests requests) Summary {
	s := Summary{
		Name: job, Label: r.Label, Schedule: r.Schedule, Zone: r.Zone, Running: []Entry{}, Recent: []Entry{}, Triggers: len(requests.waiting(r.Open)),
		LastSuccess: r.LastSuccess, KeepsOutput: r.KeepsOutput, Ahead: r.lead(time.Now()) > 0, Removed: !r.Retired.IsZero(),
	}
	if latest, disabled := requests.disabled(); disabled {
		s.Disabled = latest.disabling()
	} else if !s.Removed {
		s.Next = r.Next
	}
	for _, e := range r.newestPages(1).entries(job, pages) {
		entry := r.entry(job, e)
		if entry.Outcome == Running {
			s.Running = append(s.Running, entry)
			continue
		}
		s.Recent = append(s.Recent, entry)
		if s.Last == nil || entry.Outcome != Skipped || s.Last.Outcome == Skipped {
			s.Last = &entry
		}
	}
	s.Recent = s.Recent[max(len(s.Recent)-2*pageLength, 0):]
	return s
}

func (r request) disabling() *Disabling { return &Disabling{Since: r.At, By: r.By, Reason: r.Reason} }
