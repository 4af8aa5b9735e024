//go:build linux || darwin

package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/cli/crontab"
)

// maxAnnounced keeps a long crontab from flooding the log.
const maxAnnounced = 100

// announce logs a table that has come into force.
func (l cronLauncher) announce(commands []cronCommandJob, warnings []string) {
	log := l.supervisor.Member().Logger()
	for _, warning := range warnings[:min(len(warnings), maxAnnounced)] {
		log.Warn(warning)
	}
	if len(warnings) > maxAnnounced {
		log.Warn("there are more warnings; baton cron next --crontab shows all", "count", len(warnings)-maxAnnounced)
	}
	for _, command := range commands[:min(len(commands), maxAnnounced)] {
		if next := command.Times.Next(time.Now()); !next.IsZero() {
			l.log(command).Info("scheduled", "schedule", command.Times.String(), "next", next.Format(time.RFC3339))
		}
	}
}

// reload replaces the jobs of the member that c has started. If anything is wrong, it keeps the old ones.
func (l cronLauncher) reload(c *cli.Command, scheduler *cron.Scheduler) {
	m := l.supervisor.Member()
	now, commands, warnings, err := readJobsAgain(c.Lineage()[1].Args().Tail())
	if err == nil {
		err = scheduler.Replace(l.jobs(commands)...)
	}
	if err != nil {
		// The error may quote a word of a command, so only the log gets it.
		complaint, cause := "the reload failed, so the old jobs stay: ", "this member's log says why"
		m.Logger().Error(complaint + printable(maskCredentials(strings.ReplaceAll(err.Error(), "\n", "; "))))
		if bad, ok := errors.AsType[*crontab.LineError](err); ok {
			cause = fmt.Sprintf("%s: line %d is bad, and %s", bad.Path, bad.Line, cause)
		}
		m.SetWarning(complaint + cause)
		return
	}
	shown := slices.DeleteFunc(slices.Clone(warnings), func(warning string) bool { return !strings.Contains(warning, crontab.NotRead) })
	if len(commands) == 0 {
		shown = slices.Insert(shown, 0, "the reload has left no job")
	}
	if stale := staleKeys(c, now); len(stale) > 0 {
		shown = slices.Insert(shown, 0, "the config file has changes that need a restart: "+strings.Join(stale, ", "))
		m.Logger().Warn(shown[0])
	}
	m.SetWarning(strings.Join(shown, "; "))
	l.announce(commands, warnings)
	m.Logger().Info("reloaded", "jobs", len(commands))
}

// readJobsAgain reads the arguments of baton cron run, with the config file and the crontabs as they are now.
func readJobsAgain(args []string) (c *cli.Command, commands []cronCommandJob, warnings []string, err error) {
	c = cronRunCommand()
	c.Action = func(context.Context, *cli.Command) (err error) {
		commands, warnings, err = cronCommands(c, true)
		return err
	}
	// By default the parser exits.
	c.ExitErrHandler = func(context.Context, *cli.Command, error) {}
	complete(c)
	err = c.Run(context.Background(), append([]string{c.Name}, args...))
	return c, commands, warnings, err
}

// staleKeys are those that have changed in the config file, but that only a start reads.
func staleKeys(started, now *cli.Command) (keys []string) {
	before, after := configOf(started), configOf(now)
	reloaded := append([]string{"crontab", "system-crontab", "schedule", commandKey}, crontab.SettingNames...)
	if mode := modeOf(now); mode == "" || mode == "cron" {
		reloaded = append(reloaded, modeKey)
	}
	for _, key := range slices.Sorted(maps.Keys(configKeys())) {
		if !slices.Contains(reloaded, key) && !slices.Equal(before[key], after[key]) {
			keys = append(keys, key)
		}
	}
	return keys
}
