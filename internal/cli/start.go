//go:build linux || darwin

package cli

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"
)

// modes are the values of a config file's key mode, and the commands that they stand for.
var modes = map[string][]string{"run": {"run"}, "postgres": {"postgres"}, "cron": {"cron", "run"}, "task-worker": {"task", "worker"}}

func startCommand() *cli.Command {
	return &cli.Command{
		Name:  "start",
		Usage: "run the member that a config file describes, as the systemd unit does",
		Description: `The file's key mode chooses the command: run, postgres, cron (baton cron run) or task-worker
(baton task worker). Without it, a file with a crontab or a schedule is cron, one with a data-dir
is postgres, and any other is run.

Examples:
   baton start --config /etc/baton/nightly.yaml
   baton start --config /etc/baton/nightly.yaml --check`,
		Flags: []cli.Flag{
			stringFlag("config", "", "the YAML `FILE` of settings (required)"),
			// A variable of this name would keep every unit from starting.
			&cli.BoolFlag{Name: "check", Usage: "only check the file's keys and its jobs, as a reload would"},
		},
		Action: start,
	}
}

func start(_ context.Context, c *cli.Command) error {
	if !c.IsSet("config") {
		return usagef("there is no config file; give --config FILE")
	}
	mode, err := chooseMode(c)
	if err != nil {
		return err
	}
	args := []string{"--config", text(c, "config")}
	switch {
	case !c.Bool("check"):
		// The parser would take the command in this action's context for the new one's parent.
		return runCommandLine(slices.Concat([]string{"baton"}, modes[mode], args))
	case mode != "cron":
		return nil
	}
	_, _, warnings, err := readJobsAgain(args)
	for _, warning := range warnings {
		warn("%s", warning)
	}
	return err
}

func chooseMode(c *cli.Command) (string, error) {
	has := func(key string) bool {
		value, set := os.LookupEnv(variable(key))
		if !set {
			value = strings.Join(configOf(c)[key], "")
		}
		return strings.TrimSpace(value) != ""
	}
	switch mode := modeOf(c); {
	case mode != "":
		return mode, nil
	case has("crontab") || has("schedule"):
		return "cron", nil
	case len(configOf(c)["data-dir"]) > 0:
		return "postgres", nil
	case has("concurrency") || has("keep-for"):
		return "", usagef("%s has settings of a task worker, but no mode; add 'mode: task-worker', or 'mode: run'", text(c, "config"))
	}
	return "run", nil
}

// modeOf returns the mode that the config file names, if any.
func modeOf(c *cli.Command) string {
	return strings.NewReplacer(" ", "-", "_", "-").Replace(strings.ToLower(strings.TrimSpace(strings.Join(configOf(c)[modeKey], ""))))
}

// checkMode keeps a job's or a task's command from being run as a service, and the reverse.
func checkMode(c *cli.Command) error {
	mode := modeOf(c)
	if mode == "" {
		return nil
	}
	if modes[mode] == nil {
		return usagef("%s: the mode %.40q is unknown; use run, postgres, cron or task-worker", text(c, "config"), mode)
	}
	for other, words := range modes {
		if other != mode && slices.Equal(c.Path()[1:], words) && !c.Args().Present() {
			return usagef("%s has the mode %s, which %s does not run; use baton start", text(c, "config"), mode, c.FullName())
		}
	}
	return nil
}
