//go:build linux || darwin

package cli

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/internal/cli/crontab"
)

const maxUpcoming = 100_000

func cronNextCommand() *cli.Command {
	return &cli.Command{
		Name:      "next",
		Usage:     "show the next times of a schedule, or check a crontab",
		ArgsUsage: "'EXPRESSION'",
		Description: `It needs no store. A schedule that never fires is an error, or in a crontab a warning.

Examples:
   baton cron next '0/30 * * * * ?'
   baton cron next --zone America/New_York --from 2027-03-13 '30 2 * * *'
   baton cron next --crontab /etc/baton/crontab`,
		Flags: append(scheduleFlags(),
			stringFlag("from", "", "show the times after this `TIME`, such as 2027-03-13 or 2027-03-13T02:00:00Z, instead of now"),
			fallback("5, or 1 for a crontab", checkedFlag("count", optional(count), "", "the `NUMBER` of times to show for each job")),
			boolFlag("json", "print JSON")),
		Action: cronNext,
	}
}

type upcoming struct {
	Time    time.Time `json:"time"`
	Weekday string    `json:"weekday"`
	Zone    string    `json:"zone"`
	Job     string    `json:"job,omitempty"`
	Label   string    `json:"label,omitempty"`
	File    string    `json:"file,omitempty"`
	Line    int       `json:"line,omitempty"`

	schedule string
}

func cronNext(_ context.Context, c *cli.Command) error {
	jobs, each, err := jobsToShow(c)
	if err != nil {
		return err
	}
	each = cmp.Or(number(c, "count"), each)
	if each > maxUpcoming/len(jobs) {
		return usagef("--count asks for more than %d times in all; ask for fewer", maxUpcoming)
	}
	times := []upcoming{}
	for _, job := range jobs {
		zone, _ := job.Times.Zone()
		from, err := startTime(c, zone)
		if err != nil {
			return err
		}
		next := job.Times.Next(from)
		switch {
		case !next.IsZero(), job.Line > 0 && job.Times.Never():
		case job.Line > 0:
			warn("%s: line %d: the job has no more times", job.Path, job.Line)
		case job.Times.Never():
			return usagef("the schedule %q never fires, because no date matches it; check the day against the month", job.Times)
		default:
			return usagef("the schedule %q never fires after %s; check its year", job.Times, from.Format(time.RFC3339))
		}
		for i := 0; i < each && !next.IsZero(); i, next = i+1, job.Times.Next(next) {
			times = append(times, upcoming{next, next.Weekday().String(), zone.String(), job.Name, job.Label, job.Path, job.Line, job.Times.String()})
		}
	}
	slices.SortStableFunc(times, func(a, b upcoming) int { return a.Time.Compare(b.Time) })
	return show(c, times, func(out *table) {
		for _, t := range times {
			cells := []string{t.Time.Format(time.RFC3339), t.Weekday, t.Zone}
			if t.Line > 0 {
				cells = append(cells, t.Job, cmp.Or(t.Label, t.File+":"+strconv.Itoa(t.Line)), t.schedule)
			}
			out.row(cells...)
		}
	})
}

// jobsToShow also returns the default count.
func jobsToShow(c *cli.Command) ([]cronCommandJob, int, error) {
	if len(crontabPaths(c)) > 0 && !c.Args().Present() {
		jobs, warnings, err := crontabCommands(c, false)
		for _, warning := range warnings {
			warn("%s", warning)
		}
		return jobs, 1, err
	}
	if c.Args().Len() != 1 {
		return nil, 0, usagef("give one schedule, in quotes so that the shell leaves it whole: baton cron next '30 2 * * *'; or give --crontab FILE")
	}
	settings, _, err := jobSettings(c)
	if err != nil {
		return nil, 0, err
	}
	settings.Schedule = c.Args().First()
	times, err := settings.ParseSchedule()
	if err != nil {
		return nil, 0, badUsage(err)
	}
	return []cronCommandJob{{Job: crontab.Job{Times: times}}}, 5, nil
}

// startTime reads --from, in the given zone unless it has an offset.
func startTime(c *cli.Command, zone *time.Location) (time.Time, error) {
	given := cmp.Or(text(c, "from"), time.Now().Format(time.RFC3339))
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if from, err := time.ParseInLocation(layout, strings.Replace(strings.ToUpper(given), " ", "T", 1), zone); err == nil && from.Year() >= 1970 {
			return from, nil
		}
	}
	return time.Time{}, usagef("--from %q is not a time from 1970 on; write one such as 2027-03-13, 2027-03-13T02:00 or 2027-03-13T02:00:00-05:00", given)
}
