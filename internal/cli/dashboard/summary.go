package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/queue"
)

// level says how much attention something needs. The lowest needs most.
type level int

const (
	bad level = iota + 1
	warn
	unread
	good
	idle
	moved
)

func (l level) MarshalText() ([]byte, error) {
	return []byte([]string{"", "bad", "warn", "unread", "good", "idle", "moved"}[l]), nil
}

var levelOf = map[baton.Condition]level{
	baton.ConditionDown: bad, baton.ConditionUnknown: warn, baton.ConditionDegraded: warn,
	baton.ConditionOK: good, baton.ConditionFree: idle, baton.ConditionMoved: moved,
}

type problem struct {
	Level level  `json:"level"`
	Text  string `json:"text"`
}

// summary is a group's row in the overview, and the top of its page. It is as old as the oldest of its parts.
type summary struct {
	freshness
	// Incomplete is set until every part has been read.
	Incomplete bool   `json:"incomplete,omitempty"`
	Group      string `json:"group"`
	// Level is the worst of Role, which is the status's alone, and those of the problems.
	Level    level     `json:"level"`
	Role     level     `json:"role"`
	Active   *holder   `json:"active,omitempty"`
	Members  []string  `json:"members,omitempty"`
	Problems []problem `json:"problems,omitempty"`
	Change   *change   `json:"change,omitempty"`
	// Work counts the jobs and the tasks.
	Work string `json:"work,omitempty"`
}

type holder struct {
	ID       string `json:"id"`
	Starting bool   `json:"starting,omitempty"`
}

// change is the last end of a term. To is empty if no other has followed.
type change struct {
	At     time.Time `json:"at"`
	From   string    `json:"from"`
	To     string    `json:"to,omitempty"`
	Reason string    `json:"reason"`
}

func problemsFirst(a, b summary) int {
	return cmp.Or(cmp.Compare(a.Level, b.Level), cmp.Compare(a.Role, b.Role), cmp.Compare(a.Group, b.Group))
}

func (p parts) summary() summary {
	status := p.Status.Value
	s := summary{freshness: p.Status.freshness, Group: status.Group, Role: cmp.Or(levelOf[status.Condition], unread)}
	if s.Level = s.Role; s.Role == moved {
		s.report(moved, status.Problem)
		return s
	}
	s.addPart(p.Status.freshness)
	s.addPart(p.History.freshness)
	if s.addPart(p.Jobs.freshness); p.hasQueue {
		s.addPart(p.Tasks.freshness)
	}
	if active := status.Active; active != nil {
		s.Active = &holder{active.ID, active.Starting}
	} else if last := status.LastActive; last != nil {
		s.Active = &holder{ID: last.ID}
	}
	s.Change = lastChange(p.History.Value)
	for _, m := range status.Members {
		s.Members = append(s.Members, m.ID)
	}
	s.report(s.Role, status.Problem)
	s.report(warn, p.jobDifference)
	s.addJobs(p.Jobs.Value)
	s.addTasks(p.Tasks.Value)
	slices.SortStableFunc(s.Problems, func(a, b problem) int { return cmp.Compare(a.Level, b.Level) })
	return s
}

func (s *summary) addPart(part freshness) {
	if part.Read.IsZero() {
		s.Incomplete, s.Level = true, min(s.Level, unread)
	} else if s.Read.IsZero() || part.Read.Before(s.Read) {
		s.Read = part.Read
	}
	if part.Error != "" {
		s.Error, s.Level = cmp.Or(s.Error, part.Error), min(s.Level, warn)
	}
}

// report ignores an empty text.
func (s *summary) report(l level, text string) {
	if text != "" {
		s.Level, s.Problems = min(s.Level, l), append(s.Problems, problem{l, text})
	}
}

func (s *summary) addWork(count int, singular, plural string) {
	if count > 0 {
		s.Work = strings.TrimPrefix(s.Work+", "+counted(count, singular, plural), ", ")
	}
}

func counted(count int, singular, plural string) string {
	if count == 1 {
		return "1 " + singular
	}
	return fmt.Sprint(count, " ", plural)
}

func (s *summary) addJobs(jobs []job) {
	s.addWork(len(jobs), "job", "jobs")
	for _, j := range jobs {
		s.report(j.problem.Level, j.problem.Text)
	}
}

func (s *summary) addTasks(tasks *queue.Summary) {
	if tasks == nil {
		return
	}
	s.addWork(tasks.Backlog, "task waits", "tasks wait")
	s.addWork(tasks.Failed, "task failed", "tasks failed")
	if tasks.Backlog > 0 && !slices.ContainsFunc(tasks.Workers, func(w queue.Worker) bool { return w.Capacity > 0 }) {
		s.report(bad, counted(tasks.Backlog, "task waits", "tasks wait")+", and no worker takes any; start baton task worker")
	}
	// A failure is kept for a day, so a few old ones among many successes are no problem.
	if ended := tasks.Done + tasks.Failed; len(tasks.Failures) > 0 && (tasks.Failing || tasks.Failed*10 >= ended) {
		severity := warn
		if tasks.Failed*2 >= ended {
			severity = bad
		}
		s.report(severity, fmt.Sprintf("%d of %s failed; the latest: %s", tasks.Failed, counted(ended, "task", "tasks"), firstLine(tasks.Failures[0].Error)))
	}
	if len(tasks.Retries) > 0 {
		s.report(warn, counted(tasks.Retrying, "task waits", "tasks wait")+" for a retry, after: "+firstLine(tasks.Retries[0].Error))
	}
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return fmt.Sprintf("%.160s", line)
}

// lastChange goes by tokens, because entries of repeated failures overlap.
func lastChange(history []baton.HistoryEntry) *change {
	var ended, present baton.HistoryEntry
	for _, term := range history {
		if term.Ended == nil {
			present = term
		} else if term.Token > ended.Token {
			ended = term
		}
	}
	if ended.Ended == nil {
		return nil
	}
	return &change{At: cmp.Or(present.Started, *ended.Ended), From: ended.ID, To: present.ID, Reason: ended.Reason}
}
