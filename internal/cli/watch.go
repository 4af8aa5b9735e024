//go:build linux || darwin

package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/supervisor/guard"
	"github.com/baton-ha/baton/internal/supervisor/proc"
	"github.com/baton-ha/baton/internal/support/retry"
)

func watchCommand() *cli.Command {
	return groupCommand(&cli.Command{
		Name:  "watch",
		Usage: "follow a group's changes without joining it",
		Description: `Prints the status as a line of JSON, at once and after each change. With --exec, a
shell command gets that line on stdin instead, with BATON_GROUP, BATON_ACTIVE_ID,
BATON_ACTIVE_ADDRESS and BATON_ACTIVE_TOKEN, which are empty until a member has
started. A command that fails is run again.

When the store is out of reach, nobody is known to be active: the line then has an
error and no active member, and the variables are empty. With --read-only, a server
without a quorum gives a line that is stale instead, and names the last_active member.

Examples:
   baton watch --store zk://zk1/prod --group billing | jq -r .active.id
   baton watch --store zk://zk1/prod --group billing --exec '[ -z "$BATON_ACTIVE_ID" ] || ./point-dns-at "$BATON_ACTIVE_ADDRESS"'`,
		Flags: []cli.Flag{
			stringFlag("exec", "", "a shell `COMMAND` to run for each change, one at a time"),
			checkedFlag("hook-timeout", positiveDuration, baton.DefaultHookTimeout.String(), "the `TIME` after which that command gets TERM, and 5 s later KILL"),
			boolFlag("json", "print JSON, as it does anyway"),
			readOnlyFlag(),
		},
	}, watch)
}

func watch(ctx context.Context, c *cli.Command, group *baton.Group) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	script, latest := text(c, "exec"), make(chan sighting, 1)
	if script != "" {
		var reacting sync.WaitGroup
		reacting.Go(func() { keepReacting(ctx, script, duration(c, "hook-timeout"), latest) })
		defer reacting.Wait()
		defer stop()
	}
	began := false
	seen := sighting{Status: baton.Status{
		Store: group.Store(), Group: group.Name(), Cordoned: []string{}, Members: []baton.MemberStatus{},
	}}
	for status, outage := range group.Watch(ctx) {
		wasStale := seen.Stale && seen.Error == ""
		switch {
		case outage == nil:
			seen = sighting{Status: status}
		case store.Permanent(outage) && !began:
			return outage
		default:
			seen = seen.outdatedBy(outage)
		}
		// The news goes out first, because a warning may have to wait.
		if script != "" {
			select {
			case <-latest:
			default:
			}
			latest <- seen
		} else if err := seen.write(os.Stdout); err != nil {
			return err
		}
		warnIfStale(status.Stale && !wasStale)
		if outage != nil {
			complain(fmt.Errorf("cannot follow the group, and trying again: %w", outage))
		} else if !began && status.Active == nil {
			_ = allowNewGroup(ctx, group) // The watch reports the store's errors.
		}
		began = began || outage == nil
	}
	return nil
}

// sighting is what a watch knows of its group.
type sighting struct {
	baton.Status
	// Error is set while the store is out of reach.
	Error string `json:"error,omitempty"`
}

// outdatedBy names no active member. It keeps the rest, so that a script which lists
// the members does not drop them all.
func (s sighting) outdatedBy(outage error) sighting {
	s.Error, s.Active, s.Members = maskCredentials(outage.Error()), nil, slices.Clone(s.Members)
	s.Condition, s.Problem = baton.ConditionUnknown, s.Error
	for i, m := range s.Members {
		if m.Role == baton.RoleActive {
			s.Members[i].Role = baton.RoleStandby
		}
	}
	return s
}

// write writes one line of JSON.
func (s sighting) write(out io.Writer) error {
	return json.NewEncoder(out).Encode(struct {
		Time time.Time `json:"time"`
		sighting
	}{format.Stamp(time.Now()), s})
}

// keepReacting runs the script until it has succeeded for the latest status.
func keepReacting(ctx context.Context, script string, limit time.Duration, latest <-chan sighting) {
	backoff := retry.Backoff{First: time.Second, Max: 30 * time.Second}
	var seen sighting
	var again <-chan time.Time
	for {
		select {
		case seen = <-latest:
			backoff.Reset()
		case <-again:
		case <-ctx.Done():
			return
		}
		again = nil
		if err := react(ctx, script, limit, seen); err != nil && ctx.Err() == nil {
			pause := backoff.Next().Round(100 * time.Millisecond)
			complain(fmt.Errorf("the --exec command failed, and runs again in %v: %w", pause, err))
			again = time.After(pause)
		}
	}
}

func react(ctx context.Context, script string, limit time.Duration, seen sighting) error {
	var line bytes.Buffer
	if err := seen.write(&line); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var id, address, token string
	// A member that is starting may not have fenced the last one yet.
	if active := seen.Active; active != nil && !active.Starting {
		id, address, token = active.ID, active.Address, fmt.Sprint(active.Token)
	}
	// A job reaper stops all of a command that has timed out, so that none of it acts after the next.
	command := exec.CommandContext(ctx, proc.Self(), guard.JobReaperArgument, "false", "", "", "/bin/sh", "/bin/sh", "-c", script)
	command.Env = append(publicEnvironment(),
		"BATON_GROUP="+seen.Group, "BATON_ACTIVE_ID="+id, "BATON_ACTIVE_ADDRESS="+address, "BATON_ACTIVE_TOKEN="+token)
	command.Stdin, command.Stdout, command.Stderr = &line, os.Stdout, os.Stderr
	command.SysProcAttr, command.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, guard.JobGrace+time.Second
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	return command.Run()
}
