//go:build linux || darwin

package cli

import (
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/internal/logqueue"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/stores"
)

// variable returns the environment variable that stands for a flag.
func variable(flag string) string {
	return "BATON_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func stringFlag(name, value, usage string) *cli.StringFlag {
	return &cli.StringFlag{Name: name, Value: value, Usage: usage, Sources: cli.EnvVars(variable(name))}
}

func boolFlag(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, Sources: cli.EnvVars(variable(name))}
}

func storeFlags(defaultText string) []cli.Flag {
	store := stringFlag("store", "", "the `URL` of the store: zk://host1,host2/chroot, file:///folder or local")
	store.DefaultText = defaultText
	return []cli.Flag{store}
}

const localByDefault = "local, which covers this host only"

// text returns a flag's value without the spaces and CR that files of variables leave.
func text(c *cli.Command, flag string) string { return strings.TrimSpace(c.String(flag)) }

// storeURL keeps an empty value empty, and so an error: a variable that was
// forgotten must not give every host a store of its own.
func storeURL(c *cli.Command) string {
	if c.IsSet("store") {
		return c.String("store")
	}
	return stores.Local
}

func duration(c *cli.Command, flag string) (time.Duration, error) {
	value, err := time.ParseDuration(strings.ToLower(text(c, flag)))
	if err != nil || value < 0 || value > member.Forever {
		return 0, usagef("--%s %q is not a length of time; write a number and a unit, as in 500ms, 10s or 2m", flag, text(c, flag))
	}
	return value, nil
}

func logFlags() []cli.Flag {
	return []cli.Flag{
		stringFlag("log-format", "text", "the log's `FORMAT`: text or json"),
		stringFlag("log-level", "info", "the least `LEVEL` to log: debug, info, warn or error"),
	}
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

func refuseArguments(c *cli.Command) error {
	if c.Args().Present() {
		return usagef("%s takes flags only; see %[1]s --help", c.FullName())
	}
	return nil
}

// publicEnvironment is this process's, without the store's secrets.
func publicEnvironment(storeName string) []string {
	env := os.Environ()
	for i, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); name == variable("store") && strings.ContainsAny(value, "@?") {
			env[i] = name + "=" + storeName
		}
	}
	return env
}
