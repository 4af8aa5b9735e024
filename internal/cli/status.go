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
	"github.com/baton-ha/baton/internal/cli/dashboard"
)

// storeTimeout leaves time to start and exit within 5 s.
const storeTimeout = 4 * time.Second

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:  "status",
		Usage: "show who is active, who stands by, and what is wrong",
		Description: `With --group, the exit code is 3 if no member is active, and 1 if there is no such
group. It is 4 if --read-only has found only a server without a quorum. Without
--group, each group has one line, problems first, and --json prints an array.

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
	full := withServers(ctx, group, withWork(ctx, group, status))
	err = show(c, full, func(out *table) {
		statusTable(out, full.Status)
		serverTable(out, full.Postgres)
	})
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
	return statusOfAll(ctx, c)
}

// withWork adds the problems of a group's jobs and tasks, unless its role has worse.
func withWork(ctx context.Context, group *baton.Group, status baton.Status) baton.Status {
	if status.Condition != baton.ConditionOK && status.Condition != baton.ConditionDegraded {
		return status
	}
	problems, err := ask(ctx, func(ctx context.Context) ([]string, error) { return dashboard.WorkProblems(ctx, group) })
	if err != nil {
		problems = []string{"its jobs and tasks cannot be read: " + maskCredentials(err.Error())}
	}
	if more := len(problems) - 1; more > 0 {
		problems = []string{fmt.Sprintf("%s, and %d more; see baton cron list", problems[0], more)}
	}
	problems = slices.DeleteFunc(append([]string{status.Problem, jobSetDifference(status)}, problems...), func(text string) bool { return text == "" })
	if len(problems) > 0 {
		status.Condition, status.Problem = baton.ConditionDegraded, strings.Join(problems, "; ")
	}
	return status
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

func statusTable(out *table, status baton.Status) {
	out.line("Store:  %s", status.Store)
	out.line("")
	out.line("Group:  %s", status.Group)
	if status.Problem == "" {
		out.line("State:  %s", status.Condition)
	} else {
		out.line("State:  %s: %s", status.Condition, status.Problem)
	}
	activeLines(out, status)
	if status.Paused {
		if status.HandsOff != "" {
			out.line("Paused: hands-off; %s does not demote its service, and nobody else may take over; see baton resume", status.HandsOff)
		} else {
			out.line("Paused: only the last holder may take over; see baton history, baton handover --to ID and baton resume")
		}
		if note := status.PauseNote; note != nil {
			out.line("        since %s, %s", timestamp(note.At), note)
		}
	}
	for _, u := range status.Unfenced {
		out.line("Fence:  owed for %s; if it keeps failing, make that host safe and run: baton fenced --group %s %q",
			cmp.Or(u.ID, "a holder that the store has forgotten"), status.Group, u.ID)
	}
	if len(status.Cordoned) > 0 {
		out.line("Cordon: %s", strings.Join(status.Cordoned, ", "))
	}
	for _, id := range status.Cordoned {
		if note, ok := status.CordonNotes[id]; ok {
			out.line("        %s since %s, %s", id, timestamp(note.At), note)
		}
	}
	if len(status.SharedIDs) > 0 {
		out.line("Shared: several members have the ID %s; unless one has just restarted, give each its own --id", strings.Join(status.SharedIDs, ", "))
	}
	if outdated := status.Outdated(); len(outdated) > 0 {
		out.line("Older:  an older baton runs on %s", strings.Join(outdated, ", "))
	}
	if difference := jobSetDifference(status); difference != "" {
		out.line("Cron:   %s", difference)
	}
	if len(status.Members) == 0 {
		out.line("No members.")
		return
	}
	out.row("ID", "ROLE", "HEALTH", "PRIORITY", "ADDRESS", "JOINED", "METADATA")
	for _, m := range status.Members {
		role := string(m.Role) + map[bool]string{true: ", cordoned"}[m.Cordoned]
		out.row(m.ID, role, map[bool]string{true: "healthy", false: "unhealthy"}[m.Healthy], strconv.Itoa(m.Priority), m.Address, timestamp(m.Joined), pairs(m.Metadata))
	}
	reasonTable(out, status.Members)
}

func activeLines(out *table, status baton.Status) {
	switch active := status.Active; {
	case active != nil:
		out.line("Active: %s, token %d, since %s", active.ID, active.Token, timestamp(active.Since))
		if active.Starting {
			out.line("        still starting: its delay or its hooks have not finished")
		}
		if !slices.ContainsFunc(status.Members, func(m baton.MemberStatus) bool { return m.Role == baton.RoleActive }) {
			out.line("        not registered, but its lease is valid: if it has died, that must run out first")
		}
	case status.Stale:
		out.line("Active: unknown; %s", staleNotice)
		if last := status.LastActive; last != nil {
			out.line("        last known: %s, token %d, since %s, renewed %s", last.ID, last.Token, timestamp(last.Since), timestamp(last.Renewed))
		}
	default:
		out.line("Active: none")
	}
}

// reasonTable is apart from that of the members, whose lines are long already.
func reasonTable(out *table, members []baton.MemberStatus) {
	var rows [][]string
	for _, m := range members {
		if m.Reason != "" {
			rows = append(rows, []string{m.ID, optionalTimestamp(m.Since), optionalTimestamp(m.NextTry), m.Reason})
		}
		if m.Warning != "" {
			rows = append(rows, []string{m.ID, "", "", "warning: " + m.Warning})
		}
	}
	if len(rows) > 0 {
		out.line("")
		out.row("ID", "SINCE", "NEXT TRY", "REASON")
	}
	for _, row := range rows {
		out.row(row...)
	}
}
