package dashboard

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/queue"
)

func wellAt(read time.Time) parts {
	p := parts{hasQueue: true}
	p.Status.set(read, baton.Status{Group: "g", Condition: baton.ConditionOK}, nil)
	p.History.Read, p.Jobs.Read, p.Tasks.Read = read, read, read
	return p
}

func TestASummaryIsAsOldAsItsOldestPart(t *testing.T) {
	now := time.Now()
	p := wellAt(now)
	p.Tasks.set(now.Add(-time.Minute), &queue.Summary{Counts: queue.Counts{Failed: 3}}, nil)
	p.Tasks.set(now, nil, errors.New("no answer"))
	p.Jobs.Read = time.Time{}
	s := p.summary()
	if got, want := fmt.Sprint(now.Sub(s.Read), s.Incomplete, s.Level == warn, []string{s.Error, s.Work}), "1m0s true true [no answer 3 tasks failed]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestJobsAndTasksDecideALevel(t *testing.T) {
	now := time.Now()
	failed, succeeded := cron.Entry{Outcome: cron.Failed, ExitCode: 7}, cron.Entry{Outcome: cron.Succeeded}
	failures := []queue.Failure{{Error: "no space\non disk"}}
	for _, test := range []struct {
		job   cron.Summary
		tasks queue.Summary
		level level
		text  string
	}{
		{job: cron.Summary{Last: &succeeded, Recent: []cron.Entry{failed, succeeded}, Next: now}, level: good},
		{job: cron.Summary{Last: &failed, Label: "backup"}, level: bad, text: "job backup: failed, code 7"},
		{job: cron.Summary{Last: &succeeded, Recent: []cron.Entry{failed, failed, succeeded}}, level: warn, text: "in 2 of its last 3 runs"},
		{job: cron.Summary{Last: &failed, Disabled: &cron.Disabling{By: "ops", Reason: "100%s"}}, level: warn, text: "is disabled by ops: 100%s"},
		{job: cron.Summary{Next: now.Add(-time.Hour)}, level: bad, text: "is overdue"},
		{job: cron.Summary{Ahead: true}, level: bad, text: "baton cron reset"},
		{tasks: queue.Summary{Counts: queue.Counts{Done: 99, Failed: 1}, Failures: failures}, level: good},
		{tasks: queue.Summary{Counts: queue.Counts{Done: 99, Failed: 1}, Failures: failures, Failing: true}, level: warn, text: "1 of 100 tasks failed"},
		{tasks: queue.Summary{Counts: queue.Counts{Done: 1, Failed: 29}, Failures: failures}, level: bad, text: "the latest: no space}"},
		{tasks: queue.Summary{Load: queue.Load{Backlog: 1, Workers: []queue.Worker{{Capacity: 1}}}}, level: good},
		{tasks: queue.Summary{Load: queue.Load{Backlog: 1, Workers: []queue.Worker{{}}}}, level: bad, text: "1 task waits, and no worker"},
	} {
		p := wellAt(now)
		p.Jobs.Value, p.Tasks.Value = jobsOf([]cron.Summary{test.job}), &test.tasks
		if s := p.summary(); s.Level != test.level || !strings.Contains(fmt.Sprint(s.Problems), test.text) {
			t.Errorf("%+v gives level %d and %v", test, s.Level, s.Problems)
		}
	}
}
