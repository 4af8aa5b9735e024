//go:build linux || darwin

package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
)

func cronChoreCommands() []*cli.Command {
	return []*cli.Command{cronListCommand(), cronTriggerCommand(), cronDisableCommand(), cronEnableCommand(), cronStopCommand(), cronLogsCommand()}
}

// jobCommand has a command check its one argument before it turns to the store.
func jobCommand(command *cli.Command) *cli.Command {
	action := command.Action
	command.ArgsUsage = "JOB"
	command.Action = func(ctx context.Context, c *cli.Command) error {
		if c.NArg() != 1 || argument(c) == "" {
			return usagef("%s takes one job's name, from those that baton cron list shows, as in: %[1]s --group nightly invoices", c.FullName())
		}
		return action(ctx, c)
	}
	return command
}

// warnOfOutdated names the members that would ignore a request once active.
func warnOfOutdated(status baton.Status, consequence string) {
	if ids := status.Outdated(); len(ids) > 0 {
		warn("an older baton runs on %s, which %s while it is active; upgrade it", strings.Join(ids, ", "), consequence)
	}
}

const ignoresDisable = "runs disabled jobs too"

func cronTriggerCommand() *cli.Command {
	return jobCommand(groupCommand(&cli.Command{
		Name:  "trigger",
		Usage: "run a job once now, on the active member",
		Description: `The run follows the job's --overlap rule, and starts even if the job is disabled. If no
member is active, it waits for one, until baton cron stop withdraws it. With --wait, the
exit code is 1 unless the run succeeds. Giving up the wait does not stop the run.

Example:
   baton cron trigger --store zk://zk1/prod --group nightly --wait invoices`,
		Flags: []cli.Flag{
			boolFlag("wait", "wait for the run to end, and say how it did"),
			fallback("no limit", checkedFlag("timeout", optional(positiveDuration), "", "the longest `TIME` to wait for that")),
		},
	}, cronTrigger))
}

func cronTrigger(ctx context.Context, c *cli.Command, group *baton.Group) error {
	if err := requireGroup(ctx, group); err != nil {
		return err
	}
	job := argument(c)
	status, err := ask(ctx, group.Status)
	if err != nil {
		return err
	}
	before, err := ask(ctx, func(ctx context.Context) (cron.Summary, error) { return findJob(ctx, group, job) })
	if err != nil {
		return err
	}
	id, err := ask(ctx, func(ctx context.Context) (string, error) { return cron.Trigger(ctx, group, job) })
	if err != nil {
		return err
	}
	warnOfOutdated(status, "leaves triggers waiting")
	switch {
	case status.Active == nil:
		warn("no member is active, so the run starts when one is; baton cron stop withdraws it")
	case len(before.Running) > 0:
		warn("the job is running, so its --overlap rule says whether this run waits, is skipped or starts beside it")
	}
	name := jobTitle(job, before.Label)
	if _, err := fmt.Println(printable("Triggered " + name + ", with the ID " + id + ".")); err != nil || !c.Bool("wait") {
		return err
	}
	if timeout := duration(c, "timeout"); timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	entry, err := cron.Await(ctx, group, job, id)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the run has not ended within %v, and the trigger stands; follow it with baton cron list, or end it with baton cron stop", duration(c, "timeout"))
	} else if err != nil {
		return err
	}
	result := name + ": " + describeRun(entry)
	if entry.Outcome == cron.Succeeded {
		_, err = fmt.Println(printable(result + "."))
		return err
	}
	if entry.Outcome == cron.Skipped {
		result += ", as the job was running and its --overlap is skip"
	} else if entry.Outcome == cron.Interrupted {
		result += "; its term ended, so it may have done all, some or none of its work; check before you trigger it again"
	} else if entry.Attempt > 0 && before.KeepsOutput {
		result += "; see baton cron logs"
	}
	return errors.New(result)
}

// findJob returns a zero summary for a job that is not listed. The call that follows says what is wrong.
func findJob(ctx context.Context, group *baton.Group, name string) (cron.Summary, error) {
	jobs, err := cron.List(ctx, group)
	if i := slices.IndexFunc(jobs, func(job cron.Summary) bool { return job.Name == name }); i >= 0 {
		return jobs[i], nil
	}
	return cron.Summary{}, err
}

func cronDisableCommand() *cli.Command {
	return jobCommand(operatorCommand(&cli.Command{
		Name:  "disable",
		Usage: "skip a job's times until it is enabled",
		Description: `This lasts through failovers and restarts. A run that is under way goes on, unless you
use baton cron stop.

Example:
   baton cron disable --store zk://zk1/prod --group nightly --reason 'the ledger is being moved' invoices`,
		Flags: []cli.Flag{stringFlag("reason", "", "a line of `TEXT` for baton cron list to show, with who and when")},
	}, func(ctx context.Context, c *cli.Command, group *baton.Group) (string, error) {
		status, err := group.Status(ctx)
		if err != nil {
			return "", err
		}
		disabling, err := cron.Disable(ctx, group, argument(c), text(c, "reason"))
		if err != nil {
			return "", err
		}
		warnOfOutdated(status, ignoresDisable)
		job, err := findJob(ctx, group, argument(c))
		if len(job.Running) > 0 {
			warn("a run of the job is under way, and goes on; baton cron stop ends it")
		}
		return jobTitle(argument(c), job.Label) + " is " + describeDisabling(disabling), err
	}))
}

func cronEnableCommand() *cli.Command {
	return jobCommand(operatorCommand(&cli.Command{
		Name:  "enable",
		Usage: "let a disabled job run again",
		Description: `It runs at its next time. Those that were skipped are not made up for.

Example:
   baton cron enable --store zk://zk1/prod --group nightly invoices`,
	}, func(ctx context.Context, c *cli.Command, group *baton.Group) (string, error) {
		wasDisabled, err := cron.Enable(ctx, group, argument(c))
		if err != nil {
			return "", err
		}
		job, err := findJob(ctx, group, argument(c))
		name := jobTitle(argument(c), job.Label)
		if !wasDisabled {
			return name + " was not disabled.", err
		}
		return name + " is enabled.", err
	}))
}

func cronStopCommand() *cli.Command {
	return jobCommand(operatorCommand(&cli.Command{
		Name:  "stop",
		Usage: "end a job's running run",
		Description: `The run gets TERM, and 5 s later KILL. This returns when it has ended. Triggers that
wait are withdrawn. The job still runs at its next time, or at once if one has come
meanwhile; to prevent that, use baton cron disable first.

Example:
   baton cron stop --store zk://zk1/prod --group nightly invoices`,
	}, func(ctx context.Context, c *cli.Command, group *baton.Group) (string, error) {
		runs, triggers, err := cron.Stop(ctx, group, argument(c))
		if err != nil {
			return "", err
		}
		job, err := findJob(ctx, group, argument(c))
		name := jobTitle(argument(c), job.Label)
		if runs+triggers == 0 {
			return name + " is not running.", err
		}
		return fmt.Sprintf("Stopped %s. Runs ended: %d. Triggers withdrawn: %d.", name, runs, triggers), err
	}))
}
