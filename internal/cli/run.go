//go:build linux || darwin

package cli

import (
	"context"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/internal/supervisor"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a command while this member is active, or stand beside a service",
		ArgsUsage: "[-- COMMAND [ARGUMENT...]]",
		Description: `Start the same line on every host. One member runs the command and the others
stand by. The command and all its descendants are dead before a successor starts.

The command and the hooks get BATON_GROUP, BATON_ID, BATON_TOKEN, BATON_PREVIOUS_ID,
BATON_PREVIOUS_ADDRESS and BATON_PREVIOUS_CLEAN. When the command exits, baton
releases the role and exits with its code. TERM and INT stop it and hand over; HUP,
QUIT, USR1 and USR2 are passed on.

With no command, baton is a sidecar: the service stays up on every host, and learns
its role from --sidecar, which the Java and Python clients call, from --http, or
from the hooks.

Examples:
   baton run --store zk://zk1,zk2,zk3/prod --group billing -- ./billing-server
   baton run --store local --group sync --lease 1s --restart -- python3 sync.py
   baton run --store zk://zk1,zk2,zk3/prod --group billing --http :8008 --health-tcp 127.0.0.1:8080
   baton run --store zk://zk1,zk2,zk3/prod --group billing --sidecar 127.0.0.1:8009
   baton run --config /etc/baton/billing.yaml`,
		// Flags after the command's name are the command's.
		StopOnNthArg: new(1),
		Flags: slices.Concat(memberFlags(), floatingIPFlags(), podLabelFlags(),
			category("Member",
				boolFlag("restart", "when the command exits, rejoin at the back of the line"),
				stringFlag("sidecar", "", "the `ADDRESS` at which the service's client asks for holds, checkpoints and its jobs' times")),
			category("Health",
				checkedFlag("health-grace", anyDuration, "10s", "the `TIME` that a command runs before it is checked"),
				boolFlag("no-health", "run a sidecar with no check, although a dead service then keeps the role"))),
		Action: run,
	}
}

func run(ctx context.Context, c *cli.Command) error {
	config, err := memberConfig(c)
	if err != nil {
		return err
	}
	unchecked := config.Member.Health.Check == nil && config.Commands.Health == "" && !c.Bool("no-health")
	if args := commandOf(c); len(args) > 0 {
		if config.Command, err = supervisor.FindCommand(args); err != nil {
			return badUsage(err)
		}
	} else if unchecked && text(c, "sidecar") == "" {
		return usagef("there is no command to run; put it after --. For a sidecar, give --health-http, --health-tcp or --health-cmd, or a dead service would keep the role; or say --no-health")
	}
	config.Member.HandsOff = config.Command.Empty()
	if err := addFloatingIP(c, &config); err != nil {
		return err
	}
	addAPI, err := sidecarAPI(c, &config, unchecked)
	if err != nil {
		return err
	}
	if err := addPodLabel(ctx, c, &config); err != nil {
		return err
	}
	return supervise(ctx, c, config, addAPI)
}
