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
	"github.com/baton-ha/baton/internal/support/logqueue"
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
	}, func(_ *cli.Command, client *zookeeper.Client, path, id string) (supervisor.Recipe, error) {
		return supervisor.Recipe{Acquire: client.LeaderLatch(path, id).Lead, Rejoin: true}, nil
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

func lockRecipe(c *cli.Command, client *zookeeper.Client, path, id string) (supervisor.Recipe, error) {
	mutex := client.Mutex(path).WithID(id)
	if !c.IsSet("wait") {
		return supervisor.Recipe{Acquire: mutex.Lock}, nil
	}
	wait, err := duration(c, "wait")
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
	}}, err
}

type recipeMaker func(c *cli.Command, client *zookeeper.Client, path, id string) (supervisor.Recipe, error)

// recipeCommand completes a command that supervises another under a recipe.
func recipeCommand(command *cli.Command, recipe recipeMaker) *cli.Command {
	// Flags may follow the path, but those after the command's name are the command's.
	command.ArgsUsage, command.StopOnNthArg = "PATH -- COMMAND [ARGUMENT...]", new(2)
	command.Flags = slices.Concat(ensembleFlags(), logFlags(), command.Flags, []cli.Flag{
		fallbackFlag("id", "the host's name", "this participant's `ID`"),
		stringFlag("session-timeout", zookeeper.DefaultSessionTimeout.String(), "the `TIME` after which a dead host's node goes; the server may adjust it"),
		stringFlag("stop-timeout", baton.DefaultStopTimeout.String(), "the `TIME` from TERM to KILL"),
	})
	command.Action = func(ctx context.Context, c *cli.Command) error { return runRecipe(ctx, c, recipe) }
	return command
}

func recipeConfig(c *cli.Command) (config supervisor.Config, err error) {
	if c.Args().Len() < 2 {
		return config, usagef("%s takes a path and a command, as in: %[1]s /billing/leader -- ./billing-server", c.FullName())
	}
	m := &config.Member
	host, _ := os.Hostname() // Without one, the ID is refused as blank.
	m.ID, config.LogFormat = cmp.Or(text(c, "id"), host), logFormat(c)
	if err := format.ValidateID(m.ID); err != nil {
		return config, badUsage(err)
	}
	var failures [3]error
	m.Lease, failures[0] = positiveDuration(c, "session-timeout")
	m.StopTimeout, failures[1] = stopTimeout(c, "stop-timeout")
	config.Store, failures[2] = storeSettings(c)
	if err := cmp.Or(failures[:]...); err != nil {
		return config, err
	}
	if config.Command, err = supervisor.FindCommand(c.Args().Tail()); err != nil {
		return config, badUsage(err)
	}
	return config, nil
}

func runRecipe(ctx context.Context, c *cli.Command, makeRecipe recipeMaker) error {
	config, err := recipeConfig(c)
	if err != nil {
		return err
	}
	log, err := logger(c)
	if err != nil {
		return err
	}
	path, m := nodePath(c.Args().First()), config.Member
	log = log.With("path", path, "id", m.ID)
	defer logqueue.Flush(log)
	client, err := openEnsemble(c, log, zookeeper.WithSessionTimeout(m.Lease))
	if err != nil {
		return err
	}
	defer client.Close()
	recipe, err := makeRecipe(c, client, path, m.ID)
	if err != nil {
		return err
	}
	config.Env = publicEnvironment()
	go reportConnection(ctx, client, log)
	code, err := supervisor.ForRecipe(config, log).RunRecipe(ctx, recipe)
	switch {
	case errors.Is(err, context.Canceled) && recipe.Rejoin:
		return nil
	case errors.Is(err, context.Canceled):
		return supervisor.ErrStopped
	case err == nil && code != 0:
		return exit{code: code}
	}
	return blamePath(err)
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
