//go:build linux || darwin

package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
)

func removeCommand() *cli.Command {
	return groupCommand(&cli.Command{
		Name:  "remove",
		Usage: "delete a group, with all that it stores",
		Description: `Stop the group's members first. If the last term was not released, this waits for a
lease, in case its holder is only cut off. Of a group that has moved, the seal is kept.

Example:
   baton remove --store zk://zk1/prod --group billing`,
		Flags: []cli.Flag{
			boolFlag("yes", "do not ask first"),
			checkedFlag("timeout", positiveDuration, "10m", "the longest `TIME` to wait for it to happen"),
		},
		Metadata: map[string]any{argumentFix: "name the group with --group NAME"},
	}, func(ctx context.Context, c *cli.Command, group *baton.Group) error {
		if err := requireSealedOrGroup(ctx, group); err != nil {
			return err
		}
		if !c.Bool("yes") && !confirm(fmt.Sprintf("Delete %s from %s, with its checkpoints, jobs, tasks and history?", group.Name(), group.Store())) {
			return errors.New("nothing is removed; answer y, or give --yes")
		}
		ctx, cancel := untilInterrupted(ctx, duration(c, "timeout"))
		defer cancel()
		if err := group.Remove(ctx); err != nil {
			return err
		}
		result := group.Name() + " is removed."
		if errors.Is(requireGroup(ctx, group), baton.ErrMoved) {
			result += " Its seal is kept, so that no member becomes active on this store."
		}
		_, err := fmt.Println(result)
		return err
	})
}

func confirm(question string) bool {
	fmt.Fprint(os.Stderr, printable(question), " [y/N] ")
	answer, _ := bufio.NewReader(io.LimitReader(os.Stdin, 1<<10)).ReadString('\n') // No answer is a no.
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}
