//go:build linux || darwin

package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
)

// operatorCommand completes a command that changes a group's policy, and says what it did.
func operatorCommand(command *cli.Command, act func(context.Context, *cli.Command, *baton.Group) (string, error)) *cli.Command {
	command.Flags = append(command.Flags, checkedFlag("timeout", positiveDuration, "2m", "the longest `TIME` to wait for it to happen"))
	return groupCommand(command, func(ctx context.Context, c *cli.Command, group *baton.Group) error {
		if err := requireGroup(ctx, group); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(ctx, duration(c, "timeout"))
		defer cancel()
		result, err := act(ctx, c, group)
		if errors.Is(err, baton.ErrNoActive) {
			return exit{exitNoActive, err}
		} else if err != nil {
			return err
		}
		_, err = fmt.Println(printable(result))
		return err
	})
}

func handoverCommand() *cli.Command {
	return operatorCommand(&cli.Command{
		Name:  "handover",
		Usage: "move the role to another member",
		Description: `The active member drains and releases. This returns once the successor has started.
A target that is absent, unhealthy or cordoned is refused, and nothing changes. The
exit code is 1 if the old term ends unclean, as when its drain runs out of time.
--preempt-after does not take the role from the successor.

Example:
   baton handover --store zk://zk1/prod --group billing --to host-b`,
		Flags:    []cli.Flag{stringFlag("to", "", "the successor's `ID`, instead of the next in line")},
		Metadata: map[string]any{argumentFix: "name the successor with --to ID"},
	}, func(ctx context.Context, c *cli.Command, group *baton.Group) (string, error) {
		if c.IsSet("to") && text(c, "to") == "" {
			return "", usagef("--to is empty; name a member, or leave it out for the next in line")
		}
		active, err := group.Handover(ctx, text(c, "to"))
		if errors.Is(err, baton.ErrNoActive) {
			err = fmt.Errorf("%w, with --to", err)
		}
		if active.ID != "" {
			warnOfPreemption(ctx, group, active)
		}
		return fmt.Sprintf("%s is active, with token %d.", active.ID, active.Token), err
	})
}

// warnOfPreemption names the members that could undo a handover. The first release neither marks
// a term as an operator's choice, nor heeds the mark.
func warnOfPreemption(ctx context.Context, group *baton.Group, active baton.Active) {
	status, err := ask(ctx, group.Status)
	holder := slices.IndexFunc(status.Members, func(m baton.MemberStatus) bool { return m.Role == baton.RoleActive })
	if err != nil || holder < 0 {
		return
	}
	for _, m := range status.Members {
		if m.Priority > status.Members[holder].Priority && !m.Cordoned && !status.Paused && (m.Outdated || active.Outdated) {
			older := map[bool]string{true: m.ID, false: active.ID}[m.Outdated]
			warn("%q runs an older baton, so %q takes the role back if it has --preempt-after; cordon it or pause the group to prevent that", older, m.ID)
		}
	}
}

func reasonFlag() cli.Flag {
	return stringFlag("reason", "", "a line of `TEXT` for the status to show, with who and when")
}

func cordonCommand() *cli.Command {
	return operatorCommand(&cli.Command{
		Name: "cordon", ArgsUsage: "ID",
		Usage: "keep the role away from a member, as before a reboot",
		Description: `If the member is active, the role moves, and this returns once the successor has
started. The exit code is 1 if its term ends unclean. The cordon lasts through
restarts, until baton uncordon.

Example:
   baton cordon --store zk://zk1/prod --group billing --reason "new kernel" host-a && reboot`,
		Flags: []cli.Flag{boolFlag("force", "cordon an absent member, or the last eligible one"), reasonFlag()},
	}, func(ctx context.Context, c *cli.Command, group *baton.Group) (string, error) {
		err := group.Cordon(ctx, argument(c), baton.CordonOptions{Force: c.Bool("force"), Reason: text(c, "reason")})
		if errors.Is(err, baton.ErrNotEligible) && strings.Contains(err.Error(), "force") {
			err = fmt.Errorf("%w (--force)", err)
		}
		return argument(c) + " is cordoned, and not active.", err
	})
}

func uncordonCommand() *cli.Command {
	return operatorCommand(&cli.Command{
		Name: "uncordon", ArgsUsage: "ID",
		Usage: "let a member hold the role again",
		Description: `Example:
   baton uncordon --store zk://zk1/prod --group billing host-a`,
	}, func(ctx context.Context, c *cli.Command, group *baton.Group) (string, error) {
		return argument(c) + " may hold the role again.", group.Uncordon(ctx, argument(c))
	})
}

func pauseCommand() *cli.Command {
	return operatorCommand(&cli.Command{
		Name:  "pause",
		Usage: "switch failover off",
		Description: `Until baton resume, the role goes to nobody but its last holder or a handover's
target. The lease still applies: a member that cannot renew it stops.

With --hands-off, the active sidecar does not demote its service whatever happens, so
it can be restarted or upgraded. No other member can take the role meanwhile.

Examples:
   baton pause --store zk://zk1/prod --group billing --reason "schema migration"
   baton pause --store zk://zk1/prod --group db --hands-off && systemctl restart baton@db`,
		Flags: []cli.Flag{reasonFlag(), boolFlag("hands-off", "leave the active member's service active when its term ends")},
	}, func(ctx context.Context, c *cli.Command, group *baton.Group) (string, error) {
		if c.Bool("hands-off") {
			return group.Name() + " is paused hands-off. Its service stays active, and nobody takes over, until baton resume.", group.PauseHandsOff(ctx, text(c, "reason"))
		}
		err := group.PauseFor(ctx, text(c, "reason"))
		if err == nil {
			warn("if the active member fails now, nobody takes over until it returns, or you run baton handover --to ID or baton resume")
		}
		return group.Name() + " is paused.", err
	})
}

func resumeCommand() *cli.Command {
	return operatorCommand(&cli.Command{
		Name:  "resume",
		Usage: "switch failover on again",
		Description: `After pause --hands-off, this is refused until that member is active again, or until you
have stopped its service and run baton fenced.

Example:
   baton resume --store zk://zk1/prod --group billing`,
	}, func(ctx context.Context, _ *cli.Command, group *baton.Group) (string, error) {
		return group.Name() + " fails over again.", group.Resume(ctx)
	})
}

func fencedCommand() *cli.Command {
	return operatorCommand(&cli.Command{
		Name: "fenced", ArgsUsage: "[ID]",
		Usage: "say that a member which could not be fenced is safe",
		Description: `After an unclean end, nothing starts in a group that has a --fence until that has
succeeded. If it cannot, make sure by hand that the old member's service has stopped, and
then say so. If it has not stopped, two will be active. baton status shows the ID.

Examples:
   baton fenced --store zk://zk1/prod --group billing host-a
   baton fenced --store zk://zk1/prod --group billing --forget`,
		Flags: []cli.Flag{boolFlag("forget", "stop requiring a fence, once --fence has been removed from every member")},
	}, func(ctx context.Context, c *cli.Command, group *baton.Group) (string, error) {
		switch forget := c.Bool("forget"); {
		case forget && !c.Args().Present():
			return group.Name() + " no longer requires a fence.", group.ForgetFence(ctx)
		case forget || c.Args().Len() != 1:
			return "", usagef("%s takes either one member's ID or --forget, as in: %[1]s --group billing host-a", c.FullName())
		}
		return fmt.Sprintf("%q is marked as safe. A member whose fence has failed tries again within 30 s.", argument(c)), group.MarkFenced(ctx, argument(c))
	})
}
