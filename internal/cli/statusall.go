//go:build linux || darwin

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v3"
	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// groupsAtOnce hides the round trips to a distant store, and stays within what a client lets be under way.
const groupsAtOnce = 16

func statusOfAll(ctx context.Context, c *cli.Command) error {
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
	statuses, failures := make([]baton.Status, len(names)), make([]error, len(names))
	full := make([]groupStatus, len(names))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(groupsAtOnce)
	for i, name := range names {
		reads.Go(func() error {
			statuses[i], failures[i] = listedStatus(ctx, client.Group(name))
			full[i] = withServers(ctx, client.Group(name), statuses[i])
			statuses[i] = full[i].Status
			// One damaged or private group must not hide the others.
			if store.Permanent(failures[i]) {
				return nil
			}
			return failures[i]
		})
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	// A script would take a group that could not be read for one that has no members.
	known := []groupStatus{}
	for i := range statuses {
		if failures[i] == nil {
			known = append(known, full[i])
		}
	}
	err = show(c, known, func(out *table) { overviewTable(out, client.Store(), statuses) })
	warnIfStale(stale.Load() || slices.ContainsFunc(statuses, func(s baton.Status) bool { return s.Stale }))
	return errors.Join(err, errors.Join(failures...))
}

// listedStatus returns a status to list even if it fails.
func listedStatus(ctx context.Context, group *baton.Group) (baton.Status, error) {
	status, err := ask(ctx, group.Status)
	if err == nil {
		return withWork(ctx, group, status), nil
	}
	status = baton.Status{Store: group.Store(), Group: group.Name(), Cordoned: []string{}, Members: []baton.MemberStatus{}}
	if sealed, ok := errors.AsType[*format.SealedError](err); ok && errors.Is(err, baton.ErrMoved) {
		status.Condition, status.Problem = baton.ConditionMoved, "it has moved to "+sealed.Seal.To
		return status, nil
	}
	status.Condition, status.Problem = baton.ConditionUnknown, maskCredentials(err.Error())
	return status, err
}

func overviewTable(out *table, store string, statuses []baton.Status) {
	out.line("Store:  %s", store)
	if len(statuses) == 0 {
		out.line("No groups.")
		return
	}
	out.line("")
	out.row("GROUP", "STATE", "ACTIVE", "STANDBYS", "WHY")
	for _, status := range slices.SortedFunc(slices.Values(statuses), func(a, b baton.Status) int {
		return cmp.Or(cmp.Compare(a.Condition.Rank(), b.Condition.Rank()), cmp.Compare(a.Group, b.Group))
	}) {
		var active string
		if status.Active != nil {
			active = status.Active.ID
		}
		out.row(status.Group, string(status.Condition), active, standbys(status), status.Problem)
	}
}

// standbys says how many of them could take the role, unless there are none.
func standbys(status baton.Status) string {
	var able, all int
	for _, m := range status.Members {
		if m.Role != baton.RoleStandby {
			continue
		}
		if all++; m.Reason == "" {
			able++
		}
	}
	if all == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %d", able, all)
}
