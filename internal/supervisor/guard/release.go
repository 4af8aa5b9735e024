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
	"github.com/baton-ha/baton/internal/zk"
)

// CleanUpTimeout bounds each step that a guard takes for its dead member.
const CleanUpTimeout = 3 * time.Second

// outliveMember does what a killed member cannot: release its term and give up
// its seat. If any of it fails, the lease runs out instead.
func (g *guard) outliveMember(mayRelease bool) error {
	log := logqueue.Stderr(g.LogFormat, slog.LevelInfo)
	defer logqueue.Flush(log)
	if g.Group == "" {
		return g.leaveRecipe(log.With("id", g.ID))
	}
	log = log.With("group", g.Group, "id", g.ID)
	reason := "the member was killed"
	if t := g.term; mayRelease && t.activated {
		err := t.last.HookError(g.Hooks.Timeout)
		if err != nil {
			log.Error("a hook failed", "hook", StepStandby, "error", err)
			reason = format.FailureReason(format.HookStandby, err)
		}
		// Only its hook can vouch that a sidecar's service has stopped.
		mayRelease = !g.Command.Empty() || g.Jobs || g.Hooks.OnStandby != "" && err == nil
	}
	// A job under a hold may go on for as long as it was promised, which is within the lease.
	mayRelease = mayRelease && !holdWasOpen(g.Holds)
	s, err := group.OpenWith(g.Store, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer s.Close()
	handle := s.Group(g.Group, group.Options{})
	defer handle.Close()

	released := false
	if mayRelease {
		released, err = g.release(handle, reason)
	}
	err = errors.Join(err, persist(CleanUpTimeout, func(ctx context.Context) error {
		return handle.Unregister(ctx, format.Registration{Process: g.Process})
	}))
	if err != nil {
		log.Warn("the member has died, and its guard could not tell the store; nothing that it started is running", "error", err)
	} else {
		log.Warn("the member has died; nothing that it started is running", "released", released)
	}
	return nil
}

// leaveRecipe deletes the node of the last hold, which would otherwise last as long as its session.
func (g *guard) leaveRecipe(log *slog.Logger) error {
	if g.term.node == "" {
		return nil
	}
	options, err := g.Store.Options(slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	config, err := zk.ParseURL(g.Store.URL, options)
	if err != nil {
		return err
	}
	client := zk.New(config)
	defer client.Close()
	err = persist(CleanUpTimeout, func(ctx context.Context) error {
		link, err := client.Conn(ctx)
		if err == nil {
			_, err = link.Commit(ctx, zk.Delete(g.term.node, zk.AnyVersion))
		}
		if errors.Is(err, zk.ErrNoNode) {
			return nil
		}
		return err
	})
	log.Warn("the member has died; nothing that it started is running", "released", err == nil)
	return nil
}

// release keeps the member's rules: the term must still be valid, and a release
// that may have been applied is not repeated.
func (g *guard) release(handle *group.Handle, reason string) (released bool, err error) {
	var unknown error
	err = persist(min(g.term.deadlines.Expire-clock.Now(), CleanUpTimeout), func(ctx context.Context) error {
		snapshot, err := handle.Read(ctx, false)
		if err != nil || snapshot.Record == nil || !snapshot.Record.HeldBy(g.Process, g.term.token) {
			return err
		}
		_, err = handle.Swap(ctx, format.Swap{From: snapshot, To: snapshot.Record.Release(time.Now(), false, reason)})
		if errors.Is(err, store.ErrConflict) {
			return err
		}
		released, unknown = err == nil, err
		return nil
	})
	return released, errors.Join(err, unknown)
}

// persist repeats a step until it works or the time is up.
func persist(limit time.Duration, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	var err error
	for ctx.Err() == nil {
		if err = step(ctx); err == nil || store.Permanent(err) {
			break
		}
		time.Sleep(time.Millisecond)
	}
	return err
}
