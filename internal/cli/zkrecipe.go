//go:build linux || darwin

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/supervisor"
	"github.com/baton-ha/baton/zookeeper"
)

func zkLatchCommand() *cli.Command {
	return recipeCommand(&cli.Command{
		Name:  "latch",
		Usage: "run a command while leading a LeaderLatch of Curator's",
		Description: `The command is supervised as under baton run, and gets BATON_ID and BATON_TOKEN. After
a lost hold, baton joins the line again. When the command exits, baton exits with its code.

Example:
   baton zk latch --store zk1,zk2,zk3 --id go-1 /billing/leader -- ./billing-server`,
	}, func(_ *cli.Command, client *zookeeper.Client, path, id string) supervisor.Recipe {
		return supervisor.Recipe{Acquire: client.LeaderLatch(path, id).Lead, Rejoin: true}
	})
}

func zkLockCommand() *cli.Command {
	return recipeCommand(&cli.Command{
		Name:  "lock",
		Usage: "run a command once under an InterProcessMutex of Curator's",
		Description: `The command is supervised as under baton run, and gets BATON_ID and BATON_TOKEN. baton
exits with its code, or with 1 if the lock was lost or not had.

Example:
   baton zk lock --store zk1,zk2,zk3 --wait 5m /locks/migration -- ./migrate`,
		Flags: []cli.Flag{waitFlag()},
	}, lockRecipe)
}

func lockRecipe(c *cli.Command, client *zookeeper.Client, path, id string) supervisor.Recipe {
	mutex := client.Mutex(path).WithID(id)
	if !c.IsSet("wait") {
		return supervisor.Recipe{Acquire: mutex.Lock}
	}
	wait := duration(c, "wait")
	return supervisor.Recipe{Acquire: func(ctx context.Context) (*zookeeper.Hold, error) {
		if wait == 0 {
			return ask(ctx, mutex.TryLock)
		}
		ctx, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		hold, err := mutex.Lock(ctx)
		if state := client.State(); errors.Is(err, context.DeadlineExceeded) && (state == zookeeper.Connected || state == zookeeper.Reconnected) {
			err = fmt.Errorf("%w: gave up on %s after %v; raise --wait, or see who is in line with baton zk tree --data", zookeeper.ErrLocked, path, wait)
		}
		return hold, err
	}}
}

type recipeMaker func(c *cli.Command, client *zookeeper.Client, path, id string) supervisor.Recipe

// recipeCommand completes a command that supervises another under a recipe.
func recipeCommand(command *cli.Command, recipe recipeMaker) *cli.Command {
	// Flags may follow the path, but those after the command's name are the command's.
	command.ArgsUsage, command.StopOnNthArg = "PATH -- COMMAND [ARGUMENT...]", new(2)
	command.Flags = slices.Concat(ensembleFlags(), logFlags(), command.Flags, []cli.Flag{
		fallback("the host's name", stringFlag("id", "", "this participant's `ID`")),
		checkedFlag("session-timeout", positiveDuration, zookeeper.DefaultSessionTimeout.String(), "the `TIME` after which a dead host's node goes; the server may adjust it"),
		checkedFlag("stop-timeout", anyDuration, baton.DefaultStopTimeout.String(), "the `TIME` from TERM to KILL"),
	})
	command.Action = func(ctx context.Context, c *cli.Command) error { return runRecipe(ctx, c, recipe) }
	return command
}

func runRecipe(ctx context.Context, c *cli.Command, makeRecipe recipeMaker) (err error) {
	if c.NArg() < 2 {
		return usagef("%s takes a path and a command, as in: %[1]s /billing/leader -- ./billing-server", c.FullName())
	}
	host, _ := os.Hostname() // Without one, the ID is refused as blank.
	path, id := nodePath(c.Args().First()), cmp.Or(text(c, "id"), host)
	if err := format.ValidateID(id); err != nil {
		return badUsage(err)
	}
	config := supervisorConfig(c)
	config.Member.ID, config.Member.Lease = id, duration(c, "session-timeout")
	if config.Store, err = storeSettings(c); err != nil {
		return err
	}
	if config.Command, err = supervisor.FindCommand(c.Args().Tail()); err != nil {
		return badUsage(err)
	}
	log := logger(c).With("path", path, "id", id)
	client, err := openEnsemble(config.Store, log, zookeeper.WithSessionTimeout(config.Member.Lease))
	if err != nil {
		return err
	}
	defer client.Close()
	recipe := makeRecipe(c, client, path, id)
	go reportConnection(ctx, client, log)
	code, err := supervisor.ForRecipe(config, log).RunRecipe(ctx, recipe)
	switch {
	case errors.Is(err, context.Canceled) && recipe.Rejoin:
		return nil
	case errors.Is(err, context.Canceled):
		return supervisor.ErrStopped
	}
	return exitWith(code, blamePath(err))
}

func reportConnection(ctx context.Context, client *zookeeper.Client, log *slog.Logger) {
	go func() {
		if _, err := getNode(ctx, client, "/"); errors.Is(err, context.DeadlineExceeded) {
			log.Warn("still waiting for ZooKeeper", "error", err)
		}
	}()
	for state := range client.States(ctx) {
		if state == zookeeper.Suspended || state == zookeeper.Lost {
			log.Warn("the connection is " + string(state))
		} else if state != zookeeper.Connecting {
			log.Info(string(state), "store", client.String())
		}
	}
}
