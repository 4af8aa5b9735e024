//go:build linux || darwin

package cli

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/internal/logqueue"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/stores"
	"github.com/baton-ha/baton/internal/supervise"
)

func runCommand() *cli.Command {
	id := stringFlag("id", "", "this member's `ID`")
	id.DefaultText = "the host's name, with the PID on a file store"
	return &cli.Command{
		Name:      "run",
		Usage:     "run a command while this member is the active one",
		ArgsUsage: "-- COMMAND [ARGUMENT...]",
		Description: `Start the same line on every host. One member runs the command and the others
stand by. The command and all its descendants are dead before a successor starts.

The command gets BATON_GROUP, BATON_ID, BATON_TOKEN, BATON_PREVIOUS_ID and
BATON_PREVIOUS_CLEAN. When it exits, baton releases the role and exits with its
code. TERM and INT stop it and hand over; HUP, QUIT, USR1 and USR2 are passed on.

Examples:
   baton run --store zk://zk1,zk2,zk3/prod --group billing -- ./billing-server
   baton run --store local --group sync --lease 1s --restart -- python3 sync.py`,
		// Flags after the command's name are the command's.
		StopOnNthArg:    new(1),
		HideHelpCommand: true,
		// A value may hold commas.
		DisableSliceFlagSeparator: true,
		Flags: slices.Concat(storeFlags(localByDefault), []cli.Flag{
			stringFlag("group", "", "the `NAME` of the group to join (required)"),
			id,
			stringFlag("lease", member.DefaultLease.String(), "the longest `TIME` with no active member after a host dies; at least 200ms"),
			stringFlag("stop-timeout", member.DefaultStopTimeout.String(), "the `TIME` from TERM to KILL"),
			stringFlag("priority", "0", "standbys with a higher `NUMBER` take over first"),
			stringFlag("advertise", "", "the `ADDRESS` at which others reach this member's service"),
			&cli.StringSliceFlag{
				Name: "metadata", Usage: "a `KEY=VALUE` to show in the status; may be repeated",
				Sources: cli.EnvVars(variable("metadata")),
			},
			boolFlag("restart", "when the command exits, rejoin at the back of the line"),
		}, logFlags()),
		Action: run,
	}
}

func run(ctx context.Context, c *cli.Command) error {
	settings, err := memberConfig(c)
	if err != nil {
		return err
	}
	defer logqueue.Flush(settings.Logger)
	if !c.Args().Present() {
		return usagef("there is no command to run; put it after --, as in: baton run --group %s -- ./server", settings.Group)
	}
	command, err := supervise.FindCommand(c.Args().Slice())
	if err != nil {
		return badUsage(err)
	}
	access, err := storeSettings(c, stores.Local)
	if err != nil {
		return err
	}
	s, err := access.Open(settings.Logger)
	if err != nil {
		return badUsage(err)
	}
	defer s.Close()
	if slices.ContainsFunc(os.Args, func(arg string) bool { return strings.Contains(access.URL, "@") && strings.HasSuffix(arg, access.URL) }) {
		settings.OnJoin = sync.OnceFunc(func() {
			settings.Logger.Warn("every user of this host can see the password in --store; use --auth-file or " + authVariable)
		})
	}
	if !c.IsSet("store") {
		if !isLoopback(settings.Address) {
			return usagef("--advertise names another host's view of this one, but the default store covers this host only; set --store (to local, if that is meant)")
		}
		settings.OnJoin = sync.OnceFunc(func() {
			settings.Logger.Warn("no --store is set, so the group covers this host only", "store", s.Name())
		})
	}
	supervisor, err := supervise.New(s, supervise.Config{
		Member: settings, Command: command, Env: publicEnvironment(s.Name()), Restart: c.Bool("restart"),
		Store: access, LogFormat: logFormat(c),
	})
	if err != nil {
		return badUsage(err)
	}
	code, err := supervisor.Run(ctx)
	if err == nil && code != 0 {
		return exit{code: code}
	}
	return err
}

func memberConfig(c *cli.Command) (member.Config, error) {
	config := member.Config{Group: text(c, "group"), ID: text(c, "id"), Address: text(c, "advertise")}
	var err error
	if config.Logger, err = logger(c); err != nil {
		return config, err
	}
	if config.Group == "" {
		return config, usagef("no group is named; give every copy of the service the same --group NAME")
	}
	if config.Lease, err = lease(c); err != nil {
		return config, err
	}
	if config.StopTimeout, err = duration(c, "stop-timeout"); err != nil {
		return config, err
	}
	if config.Priority, err = strconv.Atoi(text(c, "priority")); err != nil {
		return config, usagef("--priority %q is not a whole number; write one such as 10", text(c, "priority"))
	}
	config.Metadata = make(map[string]string)
	for _, pair := range c.StringSlice("metadata") {
		key, value, ok := strings.Cut(strings.TrimSpace(pair), "=")
		if !ok {
			return config, usagef("--metadata %q has no '='; write it as KEY=VALUE", pair)
		}
		config.Metadata[key] = value
	}
	return config, nil
}
