//go:build linux || darwin

package cli

import (
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/internal/support/logqueue"
)

// variable returns the environment variable that stands for a flag.
func variable(flag string) string {
	return "BATON_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func stringFlag(name, value, usage string) *cli.StringFlag {
	return checkedFlag(name, nil, value, usage)
}

// checkedFlag keeps the command from running with a value that check refuses. The check's
// error follows the flag's name in the message.
func checkedFlag(name string, check func(string) error, value, usage string) *cli.StringFlag {
	return &cli.StringFlag{Name: name, Validator: check, Value: value, Usage: usage, Sources: cli.EnvVars(variable(name))}
}

// fallback has the help say what applies while a flag is empty.
func fallback(text string, flag *cli.StringFlag) *cli.StringFlag {
	flag.DefaultText = text
	return flag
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

// duration returns the value of a checked flag, or zero if it is empty.
func duration(c *cli.Command, flag string) time.Duration {
	value, _ := parseDuration(text(c, flag))
	return value
}

// number returns the value of a checked flag, or zero if it is empty.
func number(c *cli.Command, flag string) int {
	value, _ := strconv.Atoi(text(c, flag))
	return value
}

func argument(c *cli.Command) string { return strings.TrimSpace(c.Args().First()) }

// readOnlyFlag is only for commands that just show data. All others ignore its variable and its key.
func readOnlyFlag() cli.Flag {
	return category("Store", boolFlag("read-only", "while no ZooKeeper server with a quorum is in reach, show the data of one without, which may be stale"))[0]
}

func logFlags() []cli.Flag {
	return category("Log",
		checkedFlag("log-format", oneOf("text", "json"), "text", "the log's `FORMAT`: text or json"),
		checkedFlag("log-level", logLevel, "info", "the least `LEVEL` to log: debug, info, warn or error"),
	)
}

func logLevel(value string) error {
	if new(slog.Level).UnmarshalText([]byte(value)) != nil {
		return fmt.Errorf("%q is unknown; use debug, info, warn or error", value)
	}
	return nil
}

func logFormat(c *cli.Command) string { return strings.ToLower(text(c, "log-format")) }

// logger writes in the background. Closing the client that it is given to flushes it.
func logger(c *cli.Command) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(text(c, "log-level"))) // The flag is checked.
	return logqueue.Stderr(logFormat(c), level)
}

// warningLog is the log of a command that has no log flags.
func warningLog() *slog.Logger { return logqueue.Stderr("text", slog.LevelWarn) }
