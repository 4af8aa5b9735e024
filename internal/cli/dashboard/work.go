package dashboard

import (
	"context"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/queue"
)

// WorkProblems reads once what the dashboard would say is failing among a group's jobs and tasks.
func WorkProblems(ctx context.Context, group *baton.Group) (problems []string, err error) {
	jobs, err := cron.List(ctx, group)
	if err != nil {
		return nil, err
	}
	var s summary
	s.addJobs(jobsOf(jobs))
	// Other stores have no tasks.
	if q, _ := queue.Open(group.Driver(), group.Name(), nil); q != nil {
		defer q.Close()
		tasks, err := q.NewMonitor().Summarize(ctx)
		if err != nil {
			return nil, err
		}
		s.addTasks(tasks)
	}
	for _, p := range s.Problems {
		if p.Level == bad {
			problems = append(problems, p.Text)
		}
	}
	return problems, nil
}
