package zookeeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/baton-ha/baton/internal/zk"
)

const firstPause, longestPause = 2 * time.Millisecond, time.Second

// backoff spreads out the tries of many clients.
type backoff struct{ limit time.Duration }

func (b *backoff) pause(ctx context.Context) {
	b.limit = min(max(2*b.limit, firstPause), longestPause)
	select {
	case <-time.After(b.limit/2 + rand.N(b.limit/2)):
	case <-ctx.Done():
	}
}

type attempt func(context.Context, *zk.Conn) error

// repeat makes an attempt, on one connection after another, until the server has answered it.
func (c *Client) repeat(ctx context.Context, try attempt) error {
	ctx, cancel := c.bind(ctx)
	defer cancel()
	var wait backoff
	for ; ctx.Err() == nil; wait.pause(ctx) {
		link, err := c.session.Conn(ctx)
		if err != nil {
			// Its own error may only say that the context is done.
			if errors.Is(err, context.Canceled) || errors.Is(err, ErrClosed) {
				return fmt.Errorf("%s has not answered: %w", c.name, context.Cause(ctx))
			}
			return fmt.Errorf("%w (%w)", err, context.Cause(ctx))
		}
		if err = try(ctx, link); !zk.Passing(err) && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
			return err
		}
	}
	return fmt.Errorf("stopped waiting on %s: %w", c.name, context.Cause(ctx))
}

// beforeWrite is the failure of a step that only prepares for the write.
type beforeWrite struct{ error }

func (e beforeWrite) Unwrap() error { return e.error }

// inDoubt reports whether a write that failed so may have been applied.
func inDoubt(err error) bool {
	_, refused := errors.AsType[*zk.Refusal](err)
	_, early := errors.AsType[beforeWrite](err)
	return !refused && !early && !errors.Is(err, zk.ErrNotSent) && (zk.Passing(err) || errors.Is(err, context.Canceled))
}

// write repeats an attempt only while it is known not to have been applied. Even a
// version does not make a repeat safe, as it starts again when a node is made anew.
func (c *Client) write(ctx context.Context, try attempt) error {
	var doubt error
	err := c.repeat(ctx, func(ctx context.Context, link *zk.Conn) error {
		err := try(ctx, link)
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

// tidy does what must be done even if the caller stops waiting, and returns its
// error or the context's.
func (c *Client) tidy(ctx context.Context, try attempt) error {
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
		return fmt.Errorf("the node will be deleted once %s answers: %w", c.name, ctx.Err())
	}
}

// remove deletes a node whose name is its creator's alone, so that repeating is safe.
func remove(path string) attempt {
	return func(ctx context.Context, link *zk.Conn) error {
		_, err := link.Commit(ctx, zk.Delete(path, AnyVersion))
		return ignore(err, ErrNoNode)
	}
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
