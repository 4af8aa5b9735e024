//go:build linux || darwin

package guard

import (
	"context"
	"errors"
	"log/slog"
	"sync"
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

// takeoverTime is how long after a release the store is left to the successor, whose calls others would delay.
const takeoverTime = 5 * time.Millisecond

// cleaner does what a killed member cannot. If any of it fails, the lease or the session runs out instead.
type cleaner struct {
	config Config
	// open sets client and handle, once.
	open   func() error
	client *group.Client
	handle *group.Handle
	// early brings the first read, unless that fails, and is then closed.
	early chan format.Snapshot
}

// newCleaner connects and reads while the term's processes die, which takes about as long. It writes nothing.
func newCleaner(config Config) *cleaner {
	cl := &cleaner{config: config, early: make(chan format.Snapshot, 1)}
	cl.open = sync.OnceValue(func() (err error) {
		if cl.client, err = group.OpenWith(config.Store, slog.New(slog.DiscardHandler)); err == nil {
			cl.handle = cl.client.Group(config.Group, group.Options{})
		}
		return err
	})
	go func() {
		defer close(cl.early)
		ctx, cancel := context.WithTimeout(context.Background(), CleanUpTimeout)
		defer cancel()
		if config.Group != "" && cl.open() == nil {
			if seen, err := cl.handle.Read(ctx, false); err == nil {
				cl.early <- seen
			}
		}
	}()
	return cl
}

// read may return an old record the first time. A swap from that conflicts.
func (cl *cleaner) read(ctx context.Context) (format.Snapshot, error) {
	select {
	case seen, ok := <-cl.early:
		if ok {
			return seen, nil
		}
	case <-ctx.Done():
	}
	return cl.handle.Read(ctx, false)
}

func (cl *cleaner) run(c CleanUp) {
	log := logqueue.Stderr(cl.config.LogFormat, slog.LevelInfo)
	defer logqueue.Flush(log)
	leave := cl.leaveRecipe
	if cl.config.Group != "" {
		log, leave = log.With("group", cl.config.Group), cl.leaveGroup
	} else if c.Node == "" {
		return
	}
	if log = log.With("id", cl.config.ID); c.HookError != nil {
		log.Error("a hook failed", "hook", format.HookStandby, "error", c.HookError)
	}
	if released, err := leave(c); err != nil {
		log.Warn("the member has died, and its guard could not tell the store; nothing that it started is running", "error", err)
	} else {
		log.Warn("the member has died; nothing that it started is running", "released", released)
	}
}

func (cl *cleaner) leaveGroup(c CleanUp) (released bool, err error) {
	if err := cl.open(); err != nil {
		return false, err
	}
	defer cl.client.Close()
	defer cl.handle.Close()
	if c.Release {
		released, err = cl.release(c)
	} else if c.HookError != nil && clock.Now() < c.Expire {
		err = within(CleanUpTimeout, func(ctx context.Context) error { return cl.handle.NoteEnd(ctx, c.Token, c.Reason) })
	}
	if released {
		time.Sleep(takeoverTime)
	}
	return released, errors.Join(err, within(CleanUpTimeout, func(ctx context.Context) error {
		return cl.handle.Unregister(ctx, format.Registration{Process: cl.config.Process})
	}))
}

// release keeps the member's rules: the term must still be valid, and a release
// that may have been applied is not repeated.
func (cl *cleaner) release(c CleanUp) (released bool, err error) {
	var unknown error
	err = within(min(c.Expire-clock.Now(), CleanUpTimeout), func(ctx context.Context) error {
		seen, err := cl.read(ctx)
		if err != nil || seen.Record == nil || !seen.Record.HeldBy(cl.config.Process, c.Token) || clock.Now() >= c.Expire {
			return err
		}
		_, err = cl.handle.Swap(ctx, format.Swap{From: seen, To: seen.Record.Release(time.Now(), false, c.Reason)})
		if errors.Is(err, store.ErrConflict) {
			return err
		}
		released, unknown = err == nil, err
		return nil
	})
	return released, errors.Join(err, unknown)
}

// leaveRecipe deletes the node of the last hold, which would otherwise last as long as its session.
func (cl *cleaner) leaveRecipe(c CleanUp) (released bool, err error) {
	options, err := cl.config.Store.Options(slog.New(slog.DiscardHandler))
	if err != nil {
		return false, err
	}
	settings, err := zk.ParseURL(cl.config.Store.URL, options)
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

// Servers returns where the store of a baton.Group's driver is now, for a Request.
func Servers(driver any) []string { return driver.(store.Driver).Info().Servers }
