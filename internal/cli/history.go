//go:build linux || darwin

package cli

import (
	"context"
	"strconv"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/store"
)

func historyCommand() *cli.Command {
	return groupCommand(&cli.Command{
		Name:  "history",
		Usage: "list the last 100 terms, and why each ended",
		Description: `GAP is the time with no active member before a term. After a crash it counts from
the last renewal. Terms of one member that fail alike share a line, and TIMES counts
them. END is "failed" if a check or the work failed, but the work stopped cleanly.

Example:
   baton history --store zk://zk1/prod --group billing`,
		Flags: []cli.Flag{boolFlag("json", "print JSON"), readOnlyFlag()},
	}, history)
}

func history(ctx context.Context, c *cli.Command, group *baton.Group) error {
	if err := requireGroup(ctx, group); err != nil {
		return err
	}
	reading, stale := store.AllowStale(ctx)
	terms, err := ask(reading, group.History)
	if err != nil {
		return err
	}
	warnIfStale(stale.Load())
	return show(c, terms, func(out *table) {
		if len(terms) == 0 {
			out.line("%s has had no terms.", group.Name())
			return
		}
		out.row("STARTED", "ID", "TOKEN", "GAP", "LASTED", "TIMES", "END", "REASON")
		for _, term := range terms {
			lasted, end := "", "active"
			if term.Stale {
				end = "unknown"
			}
			if term.Ended != nil {
				lasted, end = term.Ended.Sub(term.Started).String(), map[bool]string{true: "clean", false: "unclean"}[term.Clean]
			}
			if term.Failed && term.Clean {
				end = "failed"
			}
			out.row(timestamp(term.Started), term.ID, strconv.FormatInt(term.Token, 10), milliseconds(term.GapMillis), lasted, strconv.Itoa(term.Count), end, term.Reason)
		}
	})
}
