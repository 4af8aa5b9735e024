//go:build linux || darwin

package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
)

func cronLogsCommand() *cli.Command {
	return jobCommand(groupCommand(&cli.Command{
		Name:  "logs",
		Usage: "show the end of a run's output",
		Description: `Output may hold secrets, so it is stored only for jobs with --keep-output SIZE. That of a
running job is up to about 5 s old. A line on stderr says which run it is from. On a
terminal, control characters are escaped.

Example:
   baton cron logs --store zk://zk1/prod --group nightly --failed invoices`,
		Flags: []cli.Flag{boolFlag("failed", "show the latest run that failed, timed out or was interrupted")},
	}, cronLogs))
}

func cronLogs(ctx context.Context, c *cli.Command, group *baton.Group) error {
	if err := requireGroup(ctx, group); err != nil {
		return err
	}
	status, err := ask(ctx, group.Status)
	if err != nil {
		return err
	}
	warnOfOutdated(status, "stores no output")
	output, err := ask(ctx, func(ctx context.Context) (cron.Output, error) {
		return cron.Logs(ctx, group, argument(c), cron.LogsOptions{Failed: c.Bool("failed")})
	})
	if err != nil {
		return err
	}
	run := output.Run
	heading := fmt.Sprintf("%s, run for %s: %s.", jobTitle(run.Job, run.Label), run.Scheduled.Format(time.RFC3339), describeRun(run))
	if run.DurationMillis == nil {
		heading += " This is its output up to " + timestamp(output.At) + "."
	}
	if output.Omitted > 0 {
		heading += fmt.Sprintf(" The first %d bytes were not kept.", output.Omitted)
	} else if len(output.Data) == 0 {
		heading += " It had no output."
	}
	fmt.Fprintln(os.Stderr, printable(heading))
	text := string(output.Data)
	if info, err := os.Stdout.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		text = printableLines(text)
	}
	_, err = os.Stdout.WriteString(text)
	return err
}

// printableLines is printable for text whose lines and tabs are to stay.
func printableLines(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		cells := strings.Split(strings.TrimRight(line, "\r\n"), "\t")
		for i, cell := range cells {
			cells[i] = printable(cell)
		}
		out.WriteString(strings.Join(cells, "\t") + "\n")
	}
	return out.String()
}
