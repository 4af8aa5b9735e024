//go:build linux || darwin

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/store"
)

// storeTimeout leaves time to start and exit within 5 s.
const storeTimeout = 4 * time.Second

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "show who is active and who stands by",
		Description: `With --group, the exit code is 3 if no member is active, and 1 if there is no such
group. It is 4 if --read-only has found only a server without a quorum. Without
--group, every group is listed, and --json prints an array.

Examples:
   baton status --store zk://zk1,zk2,zk3/prod
   baton status --store zk://zk1/prod --group billing --json | jq -r .active.address`,
		Flags: slices.Concat(storeFlags(""), []cli.Flag{
			stringFlag("group", "", "the `NAME` of the group to show"),
			boolFlag("json", "print JSON"),
			readOnlyFlag(),
		}),
		Action: status,
	}
}

func statusOfOne(ctx context.Context, c *cli.Command, group *baton.Group) error {
	if err := requireGroup(ctx, group); err != nil {
		return err
	}
	status, err := ask(ctx, group.Status)
	if err != nil {
		return err
	}
	err = show(c, status, func(out *table) { statusTable(out, group.Store(), status) })
	warnIfStale(status.Stale)
	switch {
	case err != nil:
	case status.Stale:
		return exit{code: exitStale}
	case status.Active == nil:
		return exit{code: exitNoActive}
	}
	return err
}

func status(ctx context.Context, c *cli.Command) error {
	if c.IsSet("group") {
		return withGroup(ctx, c, statusOfOne)
	}
	client, _, err := openClient(c, warningLog())
	if err != nil {
		return err
	}
	defer client.Close()
	listing, stale := store.AllowStale(ctx)
	names, err := ask(listing, client.Groups)
	if err != nil {
		return err
	}
	statuses := []baton.Status{}
	var failures error
	for _, name := range names {
		status, err := ask(ctx, client.Group(name).Status)
		switch {
		case err == nil:
			statuses = append(statuses, status)
		case store.Permanent(err):
			// One damaged or private group must not hide the others.
			failures = errors.Join(failures, err)
		default:
			return err
		}
	}
	err = show(c, statuses, func(out *table) { statusTable(out, client.Store(), statuses...) })
	warnIfStale(stale.Load() || slices.ContainsFunc(statuses, func(s baton.Status) bool { return s.Stale }))
	return errors.Join(err, failures)
}

// ask gives up on a store that is out of reach.
func ask[T any](ctx context.Context, read func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	value, err := read(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("gave up after %v: %w; check the address, and that the servers are up", storeTimeout, err)
	}
	return value, err
}

func statusTable(out *table, store string, statuses ...baton.Status) {
	out.line("Store:  %s", store)
	if len(statuses) == 0 {
		out.line("No groups.")
	}
	for _, status := range statuses {
		out.line("")
		out.line("Group:  %s", status.Group)
		if active := status.Active; active != nil {
			out.line("Active: %s, token %d, since %s", active.ID, active.Token, timestamp(active.Since))
			if active.Starting {
				out.line("        still starting: its delay or its hooks have not finished")
			}
			if !slices.ContainsFunc(status.Members, func(m baton.MemberStatus) bool { return m.Role == baton.RoleActive }) {
				out.line("        not registered, but its lease is valid: if it has died, that must run out first")
			}
		} else if status.Stale {
			out.line("Active: unknown; %s", staleNotice)
			if last := status.LastActive; last != nil {
				out.line("        last known: %s, token %d, since %s, renewed %s", last.ID, last.Token, timestamp(last.Since), timestamp(last.Renewed))
			}
		} else {
			out.line("Active: none")
		}
		if status.Paused {
			out.line("Paused: only the last holder may take over; see baton history, baton handover --to ID and baton resume")
		}
		for _, u := range status.Unfenced {
			out.line("Fence:  owed for %s; if it keeps failing, make that host safe and run: baton fenced --group %s %q",
				cmp.Or(u.ID, "a holder that the store has forgotten"), status.Group, u.ID)
		}
		if len(status.Cordoned) > 0 {
			out.line("Cordon: %s", strings.Join(status.Cordoned, ", "))
		}
		if difference := jobSetDifference(status); difference != "" {
			out.line("Cron:   %s", difference)
		}
		if len(status.Members) == 0 {
			out.line("No members.")
			continue
		}
		out.row("ID", "ROLE", "HEALTH", "PRIORITY", "ADDRESS", "JOINED", "METADATA")
		for _, m := range status.Members {
			role := string(m.Role) + map[bool]string{true: ", cordoned"}[m.Cordoned]
			out.row(m.ID, role, map[bool]string{true: "healthy", false: "unhealthy"}[m.Healthy], strconv.Itoa(m.Priority), m.Address, timestamp(m.Joined), pairs(m.Metadata))
		}
	}
}
