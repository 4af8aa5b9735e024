//go:build linux || darwin

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/supervisor"
)

// maxCheckpointInput is above the library's limit, which gives the better error.
const maxCheckpointInput = 1 << 20

func checkpointCommand() *cli.Command {
	return &cli.Command{
		Name:  "checkpoint",
		Usage: "keep a small value for the next active member",
		Description: `In a command or a hook that baton runs, the store, the group and the token are known.
The store refuses a write once the term of that token has been released or superseded.

Example:
   offset=$(baton checkpoint get --default 0 offset) || exit
   ./import --from "$offset" --count 1000 && baton checkpoint set offset $((offset + 1000))`,
		Commands: []*cli.Command{checkpointGetCommand(), checkpointSetCommand(), checkpointDeleteCommand()},
		Action:   listCommands,
	}
}

// keyCommand completes a command whose first argument is a key, and that has at most so many.
func keyCommand(command *cli.Command, most int, act groupAction) *cli.Command {
	action := groupCommand(command, func(ctx context.Context, c *cli.Command, group *baton.Group) error {
		if err := requireGroup(ctx, group); err != nil {
			return err
		}
		return act(ctx, c, group)
	}).Action
	command.Action = func(ctx context.Context, c *cli.Command) error {
		if c.NArg() == 0 || c.NArg() > most {
			return usagef("%s takes %s; put quotes around a value that has spaces", c.FullName(), c.ArgsUsage)
		}
		if err := format.ValidateKey("key", argument(c)); err != nil {
			return badUsage(err)
		}
		if url := os.Getenv(supervisor.StoreVariable); url != "" && !c.IsSet("store") {
			_ = c.Set("store", url) // Opening it checks it.
		}
		return action(ctx, c)
	}
	return command
}

func checkpointGetCommand() *cli.Command {
	return keyCommand(&cli.Command{
		Name: "get", ArgsUsage: "KEY",
		Usage: "print a value, exactly as it was set",
		Description: `If the key has no value, the exit code is 1, unless you give --default. So is it if
BATON_TOKEN is set and that term is over, as a successor may be changing the value.

Example:
   baton checkpoint get --store zk://zk1/prod --group import offset`,
		// A variable of this name would hide a missing key from every script.
		Flags: []cli.Flag{&cli.StringFlag{Name: "default", Usage: "the `TEXT` to print if the key has no value"}, tokenFlag()},
	}, 1, func(ctx context.Context, c *cli.Command, group *baton.Group) error {
		value, err := ask(ctx, func(ctx context.Context) ([]byte, error) {
			if text(c, "token") == "" {
				return group.Get(ctx, argument(c))
			}
			return group.Checkpoints(token(c)).Get(ctx, argument(c))
		})
		if errors.Is(err, baton.ErrNoValue) && c.IsSet("default") {
			value, err = []byte(c.String("default")), nil
		} else if errors.Is(err, baton.ErrNoValue) {
			err = fmt.Errorf("%w; give --default for a first run", err)
		}
		if err == nil {
			_, err = os.Stdout.Write(value)
		}
		return err
	})
}

func checkpointSetCommand() *cli.Command {
	return keyCommand(&cli.Command{
		Name: "set", ArgsUsage: "KEY [VALUE]",
		Usage: "store a value of up to 64 KiB, while the term lasts",
		Description: `Without a VALUE, it is read from stdin. The exit code is 1 if the term is over.

Example:
   baton run --store local --group import -- sh -c './import && baton checkpoint set done yes'`,
		// A value may start with a dash.
		StopOnNthArg: new(1),
		Flags:        []cli.Flag{tokenFlag()},
	}, 2, func(ctx context.Context, c *cli.Command, group *baton.Group) (err error) {
		value := []byte(c.Args().Get(1))
		if c.NArg() == 1 && text(c, "token") != "" {
			if value, err = io.ReadAll(io.LimitReader(os.Stdin, maxCheckpointInput)); err != nil {
				return err
			}
		}
		return writeCheckpoint(ctx, c, func(ctx context.Context) error { return group.Checkpoints(token(c)).Set(ctx, argument(c), value) })
	})
}

func checkpointDeleteCommand() *cli.Command {
	return keyCommand(&cli.Command{
		Name: "delete", ArgsUsage: "KEY",
		Usage: "remove a value, while the term lasts",
		Description: `Example:
   baton run --store local --group import -- baton checkpoint delete offset`,
		Flags: []cli.Flag{tokenFlag()},
	}, 1, func(ctx context.Context, c *cli.Command, group *baton.Group) error {
		return writeCheckpoint(ctx, c, func(ctx context.Context) error { return group.Checkpoints(token(c)).Delete(ctx, argument(c)) })
	})
}

func writeCheckpoint(ctx context.Context, c *cli.Command, write func(context.Context) error) error {
	if text(c, "token") == "" {
		return usagef("BATON_TOKEN is not set; run this from a command or a hook of the active member, or give its --token")
	}
	_, err := ask(ctx, func(ctx context.Context) (any, error) { return nil, write(ctx) })
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the write may or may not have been made: %w", err)
	}
	return err
}

func tokenFlag() cli.Flag {
	return checkedFlag("token", optional(func(value string) error {
		if n, err := strconv.ParseInt(value, 10, 64); err != nil || n < 1 {
			return fmt.Errorf("%.40q is not a token; give the number in the active member's BATON_TOKEN", value)
		}
		return nil
	}), "", "the `NUMBER` of the term that asks")
}

func token(c *cli.Command) int64 {
	value, _ := strconv.ParseInt(text(c, "token"), 10, 64) // The flag is checked.
	return value
}
