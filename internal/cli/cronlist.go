//go:build linux || darwin

package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
)

func cronListCommand() *cli.Command {
	return groupCommand(&cli.Command{
		Name:  "list",
		Usage: "show each job's schedule, last outcome, next time and state",
		Description: `The jobs are those of the latest active member. Times are in each job's zone.

Example:
   baton cron list --store zk://zk1/prod --group nightly`,
		Flags: []cli.Flag{boolFlag("json", "print JSON")},
	}, cronList)
}

func cronList(ctx context.Context, c *cli.Command, group *baton.Group) error {
	if err := requireGroup(ctx, group); err != nil {
		return err
	}
	status, err := ask(ctx, group.Status)
	if err != nil {
		return err
	}
	// The store has answered, and thousands of jobs may take it a while.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	jobs, err := cron.List(ctx, group)
	if err != nil {
		return err
	}
	warnOfJobs(status, jobs)
	return show(c, jobs, func(out *table) {
		if len(jobs) == 0 {
			out.line("%s has no jobs.", group.Name())
			return
		}
		out.row("JOB", "SCHEDULE", "LAST", "OUTCOME", "NEXT", "STATE")
		for _, job := range jobs {
			var last, outcome, next string
			if job.Last != nil {
				last, outcome = job.Last.Scheduled.Format(time.RFC3339), job.Last.Describe()
			}
			if !job.Next.IsZero() {
				next = job.Next.Format(time.RFC3339)
			}
			out.row(jobTitle(job.Name, job.Label), job.Schedule, last, outcome, next, describeJobState(job))
		}
	})
}

func warnOfJobs(status baton.Status, jobs []cron.Summary) {
	if status.Active == nil && len(jobs) > 0 {
		warn("no member is active, so no job runs; see baton status")
	}
	if difference := jobSetDifference(status); difference != "" {
		warn("%s", difference)
	}
	if slices.ContainsFunc(jobs, func(job cron.Summary) bool { return job.Disabled != nil || job.Triggers > 0 }) {
		warnOfOutdated(status, ignoresDisable+", and leaves triggers waiting,")
	}
}

func describeJobState(job cron.Summary) string {
	var parts []string
	if count := len(job.Running); count > 0 {
		running := fmt.Sprintf("running on %s since %s", job.Running[0].Member, job.Running[0].Started.In(job.Running[0].Scheduled.Location()).Format(time.RFC3339))
		if count > 1 {
			running += fmt.Sprintf(", and %d more", count-1)
		}
		parts = append(parts, running)
	}
	if job.Triggers > 0 {
		parts = append(parts, fmt.Sprint("triggers waiting: ", job.Triggers))
	}
	switch {
	case job.Unreadable != "":
		return job.Unreadable
	case job.Removed:
		parts = append(parts, "removed")
	case job.Disabled != nil:
		parts = append(parts, describeDisabling(*job.Disabled))
	case job.Ahead:
		parts = append(parts, "waits, as a clock was ahead; see baton cron reset")
	case job.Next.IsZero():
		parts = append(parts, "has no more times")
	case len(parts) == 0:
		return "idle"
	}
	return strings.Join(parts, "; ")
}

func describeDisabling(d cron.Disabling) string {
	text := "disabled since " + timestamp(d.Since)
	if d.By != "" {
		text += ", by " + d.By
	}
	if d.Reason != "" {
		text += ": " + d.Reason
	}
	return text
}

// jobTitle starts with the name, which is what the commands take.
func jobTitle(name, label string) string { return strings.TrimSpace(name + " " + label) }

func describeRun(entry cron.Entry) string {
	text := entry.Describe()
	if entry.Attempt > 0 {
		text += ", on " + entry.Member
	}
	if entry.DurationMillis != nil {
		text += ", after " + milliseconds(entry.DurationMillis)
	}
	return text
}
