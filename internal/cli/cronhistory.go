//go:build linux || darwin

package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/format"
)

func cronHistoryCommand() *cli.Command {
	return groupCommand(&cli.Command{
		Name:  "history",
		Usage: "list what became of each scheduled time",
		Description: `A job keeps its last 1,000 entries, or fewer among more than 20 jobs. Warnings of
members whose jobs differ, and of marks in the future, go to stderr.

Example:
   baton cron history --store zk://zk1/prod --group nightly --job invoices`,
		Flags: []cli.Flag{stringFlag("job", "", "show only the job of this `NAME`"), boolFlag("json", "print JSON")},
	}, cronHistory)
}

func cronHistory(ctx context.Context, c *cli.Command, group *baton.Group) error {
	if err := requireGroup(ctx, group); err != nil {
		return err
	}
	status, err := ask(ctx, group.Status)
	if err != nil {
		return err
	}
	// The store has answered, and a large history may take it a while.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	jobs, err := cron.Jobs(ctx, group)
	if err != nil {
		return err
	}
	entries, err := cron.History(ctx, group, text(c, "job"))
	if err != nil {
		return err
	}
	if difference := jobSetDifference(status); difference != "" {
		warn("%s", difference)
	}
	for _, job := range jobs {
		if job.Ahead {
			warn("the job %s waits for its mark, %s, which is in the future; correct the clocks, then use baton cron reset",
				jobTitle(job.Name, job.Label), timestamp(job.Mark))
		}
	}
	return show(c, entries, func(out *table) {
		for _, job := range jobs {
			if wanted := text(c, "job"); wanted == "" || wanted == job.Name {
				out.line("Job %s: %s, %s", jobTitle(job.Name, job.Label), job.Schedule, job.Zone)
			}
		}
		switch {
		case len(jobs) == 0 && len(entries) == 0:
			out.line("%s has had no jobs.", group.Name())
		case len(entries) == 0:
			out.line("No scheduled time has come yet.")
		default:
			out.row("SCHEDULED", "JOB", "MEMBER", "OUTCOME", "TOOK")
		}
		for _, entry := range entries {
			out.row(entry.Scheduled.Format(time.RFC3339), jobTitle(entry.Job, entry.Label), entry.Member, entry.Describe(), milliseconds(entry.DurationMillis))
		}
	})
}

// jobSetDifference is empty unless the members have different jobs.
func jobSetDifference(status baton.Status) string {
	sets := make(map[string][]string)
	for _, m := range status.Members {
		if digest := m.Metadata[format.JobsKey]; digest != format.JobsUnknown {
			sets[digest] = append(sets[digest], m.ID)
		}
	}
	if len(sets) < 2 {
		return ""
	}
	var camps []string
	for _, digest := range slices.Sorted(maps.Keys(sets)) {
		camps = append(camps, strings.Join(sets[digest], ", "))
	}
	return "the members differ in their jobs, job settings or time zones (" + strings.Join(camps, " against ") + "); give them all the same"
}

func cronResetCommand() *cli.Command {
	return operatorCommand(&cli.Command{
		Name:  "reset",
		Usage: "let jobs run again that wait because a clock was ahead",
		Description: `A job's mark is the latest time claimed for it. A clock that was ahead leaves it in the
future, and the job waits. Correct the clocks first. Times that the history shows as
started are not started again.

Example:
   baton cron reset --store zk://zk1/prod --group nightly`,
		Flags: []cli.Flag{stringFlag("job", "", "reset only the job of this `NAME`")},
	}, func(ctx context.Context, c *cli.Command, group *baton.Group) (string, error) {
		jobs, err := cron.Reset(ctx, group, text(c, "job"))
		if len(jobs) == 0 {
			return "No mark is in the future, so nothing was reset.", err
		}
		return "Reset: " + strings.Join(jobs, ", "), err
	})
}
