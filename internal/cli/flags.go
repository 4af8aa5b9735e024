//go:build linux || darwin

package cli

import (
	"cmp"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/support/logqueue"
)

// variable returns the environment variable that stands for a flag.
func variable(flag string) string {
	return "BATON_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func stringFlag(name, value, usage string) *cli.StringFlag {
	return &cli.StringFlag{Name: name, Value: value, Usage: usage, Sources: cli.EnvVars(variable(name))}
}

// fallbackFlag is empty by default. The help shows fallback as what applies then.
func fallbackFlag(name, fallback, usage string) *cli.StringFlag {
	return &cli.StringFlag{Name: name, DefaultText: fallback, Usage: usage, Sources: cli.EnvVars(variable(name))}
}

func boolFlag(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, Sources: cli.EnvVars(variable(name))}
}

func listFlag(name, usage string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Usage: usage, Sources: cli.EnvVars(variable(name))}
}

// category puts flags under a heading in the help.
func category(name string, flags ...cli.Flag) []cli.Flag {
	for _, flag := range flags {
		flag.(cli.CategorizableFlag).SetCategory(name)
	}
	return flags
}

// text returns a flag's value without the spaces and CR that files of variables leave.
func text(c *cli.Command, flag string) string { return strings.TrimSpace(c.String(flag)) }

// maxDuration keeps a deadline from overflowing.
const maxDuration = 20 * 365 * 24 * time.Hour

func duration(c *cli.Command, flag string) (time.Duration, error) {
	value, err := time.ParseDuration(strings.ToLower(text(c, flag)))
	if err != nil || value < 0 || value > maxDuration {
		return 0, usagef("--%s %q is not a length of time; write a number and a unit, as in 500ms, 10s or 2m", flag, text(c, flag))
	}
	return value, nil
}

func positiveDuration(c *cli.Command, flag string) (time.Duration, error) {
	value, err := duration(c, flag)
	if err == nil && value == 0 {
		err = usagef("--%s is zero; give a length of time, as in 500ms or 10s", flag)
	}
	return value, err
}

// stopTimeout is never quite zero, which a baton.Config would take for its default.
func stopTimeout(c *cli.Command, flag string) (time.Duration, error) {
	value, err := duration(c, flag)
	return max(value, time.Nanosecond), err
}

// optionalDuration is zero for a flag that is not given.
func optionalDuration(c *cli.Command, flag string) (time.Duration, error) {
	if text(c, flag) == "" {
		return 0, nil
	}
	return positiveDuration(c, flag)
}

func count(c *cli.Command, flag string) (int, error) {
	value, err := strconv.Atoi(text(c, flag))
	if err != nil || value < 1 {
		return 0, usagef("--%s %q is not a count; write a whole number from 1 up", flag, text(c, flag))
	}
	return value, nil
}

func lease(c *cli.Command) (time.Duration, error) {
	value, err := duration(c, "lease")
	switch {
	case err != nil:
		return 0, err
	case value < format.MinLease:
		return 0, usagef("--lease %v is under the minimum; use %v or more", value, format.MinLease)
	case value > format.MaxLease:
		return 0, usagef("--lease %v is over the maximum; use 1h or less", value)
	}
	return value, nil
}

func logFlags() []cli.Flag {
	return category("Log",
		stringFlag("log-format", "text", "the log's `FORMAT`: text or json"),
		stringFlag("log-level", "info", "the least `LEVEL` to log: debug, info, warn or error"),
	)
}

func logFormat(c *cli.Command) string { return strings.ToLower(text(c, "log-format")) }

func logger(c *cli.Command) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(text(c, "log-level"))) != nil {
		return nil, usagef("--log-level %q is unknown; use debug, info, warn or error", text(c, "log-level"))
	}
	if format := logFormat(c); format != "text" && format != "json" {
		return nil, usagef("--log-format %q is unknown; use text or json", format)
	}
	return logqueue.Stderr(logFormat(c), level), nil
}

// argumentFix is the key of a command's Metadata that says what to write in an argument's place.
const argumentFix = "argument fix"

// refuseArguments applies to a command whose usage names no argument and no command below it.
func refuseArguments(c *cli.Command) error {
	if !c.Args().Present() || c.ArgsUsage != "" || len(c.Commands) > 0 {
		return nil
	}
	fix, _ := c.Metadata[argumentFix].(string)
	return usagef("%s takes flags only; %s", c.FullName(), cmp.Or(fix, "see "+c.FullName()+" --help"))
}
