//go:build linux || darwin

package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/supervisor"
)

func waitFlag() cli.Flag {
	return fallback("no limit", checkedFlag("wait", anyDuration, "", "give up after this `TIME`; 0 does not wait for another holder"))
}

func lockCommand() *cli.Command {
	return &cli.Command{
		Name:      "lock",
		Usage:     "run a command once under a group's lock",
		ArgsUsage: "-- COMMAND [ARGUMENT...]",
		Description: `The command is supervised as under baton run, and gets the same variables. baton
exits with its code, or with 1 if the lock was lost or not had.

Examples:
   baton lock --store postgres://db/app --group migration -- ./migrate
   baton lock --store redis://cache --group backup --wait 0 -- ./backup`,
		StopOnNthArg: new(1),
		Flags: slices.Concat(storeFlags(""), logFlags(), category("Lock",
			stringFlag("group", "", "the `NAME` of the lock (required)"),
			fallback("the host's name and the PID", stringFlag("id", "", "the `ID` to show in the status and the history")),
			waitFlag(),
			checkedFlag("lease", leaseDuration, baton.DefaultLease.String(), "the `TIME` after which a dead host's lock is free; at least 200ms"),
			checkedFlag("stop-timeout", anyDuration, baton.DefaultStopTimeout.String(), "the `TIME` from TERM to KILL"))),
		Action: lock,
	}
}

func lock(ctx context.Context, c *cli.Command) (err error) {
	args := commandOf(c)
	switch {
	case text(c, "group") == "":
		return usagef("no lock is named; give every caller the same --group NAME")
	case len(args) == 0:
		return usagef("there is no command to run; put it after --")
	}
	config := supervisorConfig(c)
	config.Member.Once = true
	if c.IsSet("wait") {
		// To the library, zero is no limit.
		config.Member.Wait = cmp.Or(duration(c, "wait"), -1)
	}
	if config.Command, err = supervisor.FindCommand(args); err != nil {
		return badUsage(err)
	}
	return supervise(ctx, c, config, nil)
}
