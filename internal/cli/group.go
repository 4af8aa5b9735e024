//go:build linux || darwin

package cli

import (
	"context"
	"errors"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
)

type groupAction func(context.Context, *cli.Command, *baton.Group) error

// groupCommand completes a command that acts on one group without joining it.
func groupCommand(command *cli.Command, act groupAction) *cli.Command {
	command.Flags = slices.Concat(storeFlags(""), []cli.Flag{stringFlag("group", "", "the `NAME` of the group (required)")}, command.Flags)
	command.Action = func(ctx context.Context, c *cli.Command) error {
		if text(c, "group") == "" {
			return usagef("no group is named; give --group NAME, from those that baton status lists")
		}
		return withGroup(ctx, c, act)
	}
	return command
}

func withGroup(ctx context.Context, c *cli.Command, act groupAction) error {
	if err := format.ValidateGroup(text(c, "group")); err != nil {
		return badUsage(err)
	}
	client, _, err := openClient(c, warningLog())
	if err != nil {
		return err
	}
	defer client.Close()
	return act(ctx, c, client.Group(text(c, "group")))
}

// requireGroup keeps a mistyped name from looking like an outage or an empty list.
// It also reports a store that is out of reach at once, whatever the wait that follows.
func requireGroup(ctx context.Context, group *baton.Group) error {
	_, err := ask(ctx, func(ctx context.Context) (any, error) { return nil, group.CheckExists(ctx) })
	return err
}

// requireSealedOrGroup is requireGroup for a command that goes on where an earlier one was cut short.
func requireSealedOrGroup(ctx context.Context, group *baton.Group) error {
	if err := requireGroup(ctx, group); !errors.As(err, new(*format.SealedError)) {
		return err
	}
	return nil
}

func isNoGroup(err error) bool { return errors.As(err, new(*baton.NoGroupError)) }

// untilInterrupted lets a command clean up after Ctrl-C, as after its time limit.
func untilInterrupted(ctx context.Context, limit time.Duration) (context.Context, func()) {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	ctx, cancel := context.WithTimeout(ctx, limit)
	return ctx, func() { cancel(); stop() }
}

// allowNewGroup is requireGroup for a command that may come before the group's first member.
func allowNewGroup(ctx context.Context, group *baton.Group) error {
	err := requireGroup(ctx, group)
	missing, ok := errors.AsType[*baton.NoGroupError](err)
	if !ok {
		return err
	}
	if missing.Nearest != "" {
		warn("the group %q is new to %s; did you mean %q?", missing.Group, missing.Store, missing.Nearest)
	}
	return nil
}
