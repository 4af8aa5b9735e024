//go:build linux || darwin

package guard

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/support/logqueue"
	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/internal/zk"
)

// CleanUpTimeout bounds each call that a guard makes for its dead member.
const CleanUpTimeout = 3 * time.Second

// cleanUp does what a killed member cannot. If any of it fails, the lease or the session runs out instead.
func cleanUp(config Config, c CleanUp) error {
	log := logqueue.Stderr(config.LogFormat, slog.LevelInfo)
	defer logqueue.Flush(log)
	leave := leaveRecipe
	if config.Group != "" {
		log, leave = log.With("group", config.Group), leaveGroup
	} else if c.Node == "" {
		return nil
	}
	if log = log.With("id", config.ID); c.HookError != nil {
		log.Error("a hook failed", "hook", format.HookStandby, "error", c.HookError)
	}
	if released, err := leave(config, c); err != nil {
		log.Warn("the member has died, and its guard could not tell the store; nothing that it started is running", "error", err)
	} else {
		log.Warn("the member has died; nothing that it started is running", "released", released)
	}
	return nil
}

func leaveGroup(config Config, c CleanUp) (released bool, err error) {
	client, err := group.OpenWith(config.Store, slog.New(slog.DiscardHandler))
	if err != nil {
		return false, err
	}
	defer client.Close()
	handle := client.Group(config.Group, group.Options{})
	defer handle.Close()
	if c.Release {
		released, err = release(handle, config.Process, c)
	}
	return released, errors.Join(err, within(CleanUpTimeout, func(ctx context.Context) error {
		return handle.Unregister(ctx, format.Registration{Process: config.Process})
	}))
}

// release keeps the member's rules: the term must still be valid, and a release
// that may have been applied is not repeated.
func release(handle *group.Handle, process string, c CleanUp) (released bool, err error) {
	var unknown error
	err = within(min(c.Expire-clock.Now(), CleanUpTimeout), func(ctx context.Context) error {
		seen, err := handle.Read(ctx, false)
		if err != nil || seen.Record == nil || !seen.Record.HeldBy(process, c.Token) || clock.Now() >= c.Expire {
			return err
		}
		_, err = handle.Swap(ctx, format.Swap{From: seen, To: seen.Record.Release(time.Now(), false, c.Reason)})
		if errors.Is(err, store.ErrConflict) {
			return err
		}
		released, unknown = err == nil, err
		return nil
	})
	return released, errors.Join(err, unknown)
}

// leaveRecipe deletes the node of the last hold, which would otherwise last as long as its session.
func leaveRecipe(config Config, c CleanUp) (released bool, err error) {
	options, err := config.Store.Options(slog.New(slog.DiscardHandler))
	if err != nil {
		return false, err
	}
	settings, err := zk.ParseURL(config.Store.URL, options)
	if err != nil {
		return false, err
	}
	client := zk.New(settings)
	defer client.Close()
	err = within(CleanUpTimeout, func(ctx context.Context) error {
		conn, err := client.Conn(ctx)
		if err == nil {
			_, err = conn.Commit(ctx, zk.Delete(c.Node, zk.AnyVersion))
		}
		if errors.Is(err, zk.ErrNoNode) {
			return nil
		}
		return err
	})
	return err == nil, err
}

// within repeats a call until it works or the time is up.
func within(limit time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return retry.Do(ctx, retry.Backoff{First: time.Millisecond, Max: 50 * time.Millisecond}, store.Permanent, func() error { return call(ctx) })
}
