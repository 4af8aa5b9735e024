//go:build linux || darwin

package cli

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/cli/crontab"
	"github.com/baton-ha/baton/internal/supervisor"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

func cronCommand() *cli.Command {
	return &cli.Command{
		Name:  "cron",
		Usage: "run jobs at set times, once for the whole group",
		Description: `Examples:
   baton cron next '30 2 * * MON-FRI'
   baton cron run --store zk://zk1,zk2,zk3/prod --group nightly --crontab /etc/baton/crontab
   baton cron history --store zk://zk1,zk2,zk3/prod --group nightly`,
		Commands: append([]*cli.Command{cronRunCommand(), cronNextCommand(), cronHistoryCommand(), cronResetCommand()}, cronChoreCommands()...),
		Action:   listCommands,
	}
}

func scheduleFlags() []cli.Flag {
	return category("Job",
		listFlag("crontab", "a crontab `FILE` of jobs, or a folder of them; may be repeated"),
		boolFlag("system-crontab", "the crontab names a user before each command, as in /etc/crontab and /etc/cron.d"),
		fallback("the host's", stringFlag("zone", "", "the time `ZONE` of the schedule, such as Europe/Paris")),
		stringFlag("dialect", "", "the `NAME` of the schedule's dialect: unix, spring or quartz; needed only where they differ"))
}

func cronRunCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a command on a schedule, or a crontab, while this member is active",
		ArgsUsage: "[-- COMMAND [ARGUMENT...]]",
		Description: `Start the same line on every host. Each scheduled time starts once, on the active
member. A handover gives running jobs --stop-timeout to finish. HUP reloads the jobs,
and leaves running ones alone. Each line of their output goes to the log.

A job gets BATON_JOB, BATON_SCHEDULED_TIME and BATON_ATTEMPT, and the variables of
baton run. In a crontab, a line such as BATON_TIME_LIMIT=10m overrides a job flag for
the jobs below it, and BATON_NAME names the next one.

Examples:
   baton cron run --store zk://zk1/prod --group sync --schedule '0/30 * * * * ?' -- ./sync
   baton cron run --store zk://zk1,zk2,zk3/prod --group nightly --crontab /etc/baton/crontab`,
		StopOnNthArg: new(1),
		Flags: slices.Concat(memberFlags(), scheduleFlags(), category("Job",
			stringFlag("schedule", "", "the cron `EXPRESSION` of the command after --"),
			fallback("a hash of the schedule and the command", stringFlag("name", "", "the job's `NAME` in the history")),
			stringFlag("catch-up", "1m", "the `TIME` by which a run may be late, though the latest may always be; or latest, or off"),
			boolFlag("rerun", "start an interrupted run again, twice at most"),
			stringFlag("overlap", string(cron.OverlapWait), "the `POLICY` for a time that comes during a run: wait, skip or allow"),
			stringFlag("time-limit", "", "the `TIME` after which a run gets TERM, and 5 s later KILL"),
			stringFlag("keep-output", "", "store this `SIZE` of the end of a run's output, such as 64K, for baton cron logs; it may hold secrets"),
			stringFlag("on-failure", "", "a shell `COMMAND` for a run that failed, timed out, was interrupted or was missed; the end of the output is its stdin"))),
		Action: cronRun,
	}
}

func cronRun(ctx context.Context, c *cli.Command) error {
	config, err := memberConfig(c)
	if err != nil {
		return err
	}
	commands, warnings, err := cronCommands(c, false)
	if err != nil {
		return err
	}
	return supervise(ctx, c, config, func(sup *supervisor.Supervisor, a *preparedMember) error {
		launcher := cronLauncher{supervisor: sup, mailer: newMailer(sup, config), hookTimeout: config.Hooks.Timeout}
		scheduler, err := cron.New(a.member, launcher.jobs(commands)...)
		if err != nil {
			return err
		}
		// A reload may bring the first job that has an on-failure command.
		if err := a.member.Extend(baton.Extension{Overtime: config.Hooks.Timeout + guard.JobGrace}); err != nil {
			return err
		}
		launcher.announce(commands, warnings)
		sup.SetJobs(scheduler.Work)
		sup.OnReload(func() { launcher.reload(c, scheduler) })
		run := a.run
		a.collectors, a.run = []prometheus.Collector{scheduler.Collector()}, func() error {
			defer launcher.mailer.flush(a.member.Logger())
			return run()
		}
		return nil
	})
}

// jobSettings checks the job flags that a command has, and returns them as text too.
func jobSettings(c *cli.Command) (settings crontab.Settings, given map[string]string, err error) {
	given = make(map[string]string)
	for _, name := range crontab.SettingNames {
		if given[name] = text(c, name); name == "rerun" && c.Bool(name) {
			given[name] = "true"
		}
		if err := settings.Set(name, given[name]); err != nil {
			return settings, nil, usagef("bad --%s: %w", name, err)
		}
	}
	return settings, given, nil
}
