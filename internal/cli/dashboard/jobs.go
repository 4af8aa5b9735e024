package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/baton-ha/baton/cron"
)

const (
	// overdueAfter is far more than a claim takes.
	overdueAfter = time.Minute
	recentRuns   = 10
)

type job struct {
	Name     string    `json:"name"`
	Label    string    `json:"label"`
	Schedule string    `json:"schedule"`
	Zone     string    `json:"zone"`
	Next     time.Time `json:"next,omitzero"`
	// Disabled says by whom and why.
	Disabled string  `json:"disabled,omitempty"`
	Running  bool    `json:"running,omitempty"`
	Last     *run    `json:"last,omitempty"`
	Recent   []run   `json:"recent,omitempty"`
	Error    string  `json:"error,omitempty"`
	problem  problem // It is zero for a job that is well.
}

type run struct {
	Scheduled      time.Time `json:"scheduled"`
	Level          level     `json:"level"`
	Why            string    `json:"why"`
	Member         string    `json:"member"`
	DurationMillis *int64    `json:"duration_ms,omitempty"`
}

func runOf(e cron.Entry) run {
	r := run{Scheduled: e.Scheduled, Level: idle, Why: e.Describe(), Member: e.Member, DurationMillis: e.DurationMillis}
	if e.Outcome.Bad() {
		r.Level = bad
	} else if e.Outcome == cron.Succeeded {
		r.Level = good
	}
	return r
}

// jobsOf puts those with problems first.
func jobsOf(summaries []cron.Summary) (jobs []job) {
	for _, s := range summaries {
		jobs = append(jobs, jobOf(s))
	}
	slices.SortStableFunc(jobs, func(a, b job) int { return cmp.Compare(cmp.Or(a.problem.Level, good), cmp.Or(b.problem.Level, good)) })
	return jobs
}

func jobOf(s cron.Summary) job {
	j := job{Name: s.Name, Label: cmp.Or(s.Label, s.Name), Schedule: s.Schedule, Zone: s.Zone, Next: s.Next, Running: len(s.Running) > 0, Error: s.Unreadable}
	if s.Last != nil {
		j.Last = new(runOf(*s.Last))
	}
	failures := 0
	for _, e := range s.Recent[max(len(s.Recent)-recentRuns, 0):] {
		if j.Recent = append(j.Recent, runOf(e)); e.Outcome == cron.Failed || e.Outcome == cron.TimedOut {
			failures++
		}
	}
	report := func(l level, format string, args ...any) {
		j.problem = problem{l, "job " + j.Label + fmt.Sprintf(format, args...)}
	}
	switch {
	case s.Unreadable != "":
		report(bad, ": %s", s.Unreadable)
	case s.Disabled != nil:
		j.Disabled = "disabled" + ifSet(" by ", s.Disabled.By) + ifSet(": ", s.Disabled.Reason)
		report(warn, " is %s", j.Disabled)
	case s.Ahead:
		report(bad, " waits, because a clock was ahead; correct it, and run baton cron reset")
	case j.Last != nil && j.Last.Level == bad:
		report(bad, ": %s", j.Last.Why)
	case !s.Next.IsZero() && !j.Running && time.Since(s.Next) > overdueAfter:
		report(bad, " is overdue")
	case failures > 1:
		report(warn, " has failed in %d of its last %d runs", failures, len(j.Recent))
	}
	return j
}

func ifSet(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}
