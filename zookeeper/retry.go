package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton-ha/baton/internal/support/retry"
	"github.com/baton-ha/baton/internal/zk"
)

// reloadBackoff paces a cache or a registration that the server keeps refusing.
var reloadBackoff = retry.Backoff{First: time.Second, Max: time.Second}

type attempt func(context.Context, *zk.Conn) error

// repeat makes an attempt, on one connection after another, until the server has answered it.
// That server has a quorum.
func (c *Client) repeat(ctx context.Context, try attempt) error {
	return c.repeatOn(ctx, c.session.Conn, try)
}

// repeatRead is repeat for what only shows data. With WithReadOnly, its connection may be ReadOnly.
func (c *Client) repeatRead(ctx context.Context, try attempt) error {
	return c.repeatOn(ctx, c.session.Reader, try)
}

func (c *Client) repeatOn(ctx context.Context, connect func(context.Context) (*zk.Conn, error), try attempt) error {
	ctx, cancel := c.bind(ctx)
	defer cancel()
	backoff := retry.Backoff{First: 2 * time.Millisecond, Max: time.Second}
	throttled := false
	for ; ctx.Err() == nil; retry.Sleep(ctx, backoff.Next()) {
		conn, err := connect(ctx)
		if err != nil {
			// Its own error may only say that the context is done.
			if errors.Is(err, context.Canceled) || errors.Is(err, ErrClosed) {
				return fmt.Errorf("%s has not answered: %w", c.name, context.Cause(ctx))
			}
			if ctx.Err() == nil {
				return err
			}
			return fmt.Errorf("%w (%w)", err, context.Cause(ctx))
		}
		if err = try(ctx, conn); !zk.Passing(err) && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
			return err
		}
		throttled = throttled || errors.Is(err, zk.ErrThrottled)
	}
	if throttled {
		return fmt.Errorf("stopped waiting on %s: %w (%w)", c.name, zk.ErrThrottled, context.Cause(ctx))
	}
	return fmt.Errorf("stopped waiting on %s: %w", c.name, context.Cause(ctx))
}

// beforeWrite is the failure of a step that only prepares for the write.
type beforeWrite struct{ error }

func (e beforeWrite) Unwrap() error { return e.error }

// inDoubt reports whether a write that failed with err may have been applied.
func inDoubt(err error) bool {
	_, refused := errors.AsType[*zk.Refusal](err)
	_, early := errors.AsType[beforeWrite](err)
	dropped := errors.Is(err, zk.ErrNotSent) || errors.Is(err, zk.ErrThrottled)
	return !refused && !early && !dropped && (zk.Passing(err) || errors.Is(err, context.Canceled))
}

// write repeats an attempt only while it is known not to have been applied. Even a
// version does not make a repeat safe, as it starts again when a node is made anew.
func (c *Client) write(ctx context.Context, try attempt) error {
	var doubt error
	err := c.repeat(ctx, func(ctx context.Context, conn *zk.Conn) error {
		err := try(ctx, conn)
		if inDoubt(err) {
			doubt, err = cmp.Or(context.Cause(ctx), err), nil
		}
		return err
	})
	if doubt != nil {
		return unknown(doubt)
	}
	return err
}

func unknown(cause error) error {
	return fmt.Errorf("%w: %w; read before you write again", ErrOutcomeUnknown, cause)
}

// cleanUp makes an attempt that must complete even if the caller stops waiting. It
// returns the attempt's error, or the context's.
func (c *Client) cleanUp(ctx context.Context, try attempt) error {
	done := make(chan error, 1)
	c.spawn(func() {
		err := c.repeat(context.Background(), try)
		if err != nil && !errors.Is(err, ErrClosed) {
			c.log.Error("cannot delete a node, which stays until the session ends", "error", err)
		}
		done <- err
	})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("the call has ended, but the node is still being deleted from %s: %w", c.name, ctx.Err())
	}
}

// remove deletes a node at any version. Repeating it is safe if nobody else uses the node's name.
func remove(path string) attempt {
	return func(ctx context.Context, conn *zk.Conn) error {
		_, err := conn.Commit(ctx, zk.Delete(path, AnyVersion))
		return ignore(err, ErrNoNode)
	}
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
