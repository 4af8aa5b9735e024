//go:build linux || darwin

package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton/zookeeper"
)

func zkCommand() *cli.Command {
	return &cli.Command{
		Name:  "zk",
		Usage: "read ZooKeeper's nodes, and share Curator's latches and locks",
		Description: `Paths are below the chroot of --store.

Examples:
   baton zk tree --store zk1,zk2,zk3 /services
   baton zk latch --store zk1,zk2,zk3 /billing/leader -- ./billing-server`,
		Commands: []*cli.Command{zkTreeCommand(), zkGetCommand(), zkWatchCommand(), zkLatchCommand(), zkLockCommand()},
		Action:   listCommands,
	}
}

func ensembleFlags() []cli.Flag { return requireEnsemble(storeFlags("")) }

// requireEnsemble amends the help of a command that works only on ZooKeeper.
func requireEnsemble(flags []cli.Flag) []cli.Flag {
	for _, flag := range flags {
		if store, ok := flag.(*cli.StringFlag); ok && store.Name == "store" {
			store.Usage = ensembleUsage
		}
	}
	return flags
}

// nodePath forgives the final slash that people and shells add.
func nodePath(argument string) string {
	if len(argument) > 1 {
		return strings.TrimSuffix(argument, "/")
	}
	return argument
}

func blamePath(err error) error {
	if errors.Is(err, zookeeper.ErrBadPath) {
		return badUsage(err)
	}
	return err
}

// nodeCommand completes a command that reads at one path, which is optional if its usage says so.
func nodeCommand(command *cli.Command, act func(context.Context, *cli.Command, *zookeeper.Client, string) error) *cli.Command {
	command.Flags = append(append(ensembleFlags(), command.Flags...), boolFlag("json", "print JSON"), readOnlyFlag())
	command.Action = func(ctx context.Context, c *cli.Command) error {
		path := "/"
		if c.Args().Present() {
			path = nodePath(c.Args().First())
		}
		settings, err := storeSettings(c)
		if err != nil {
			return err
		}
		client, err := openEnsemble(settings, warningLog())
		if err != nil {
			return err
		}
		defer client.Close()
		return blamePath(act(ctx, c, client, path))
	}
	return command
}
