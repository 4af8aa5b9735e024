package baton

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

// maxSpaceValue keeps a write within ZooKeeper's limit on a request.
const maxSpaceValue = 512 << 10

var spaceKey = regexp.MustCompile(`^[A-Za-z0-9_~][A-Za-z0-9_~.-]*$`)

// isSpaceKey leaves the length out of the pattern, where it would cost every process 100 KB at its start.
func isSpaceKey(key string) bool { return len(key) <= 120 && spaceKey.MatchString(key) }

// Space is a named set of small values in a group's store, apart from those of
// [Term.Set] and of other spaces. It is for packages that keep their own records, as
// package cron does in the space "cron". Its calls wait for the store until ctx is done.
//
// A key has up to 120 letters, digits, '_', '~', '-' and '.', and a value up to 512 KiB.
type Space struct {
	stored format.Space
	// invalid is what is wrong with its name.
	invalid error
	group   *Group
	// term is nil for an observer.
	term *Term
	// fence, unless zero, is that of a term in another process.
	fence format.Fence
}

// Value is a key's new data, or nil to delete the key.
type Value struct {
	Key  string
	Data []byte
}

// Space returns the term's access to a space. The store refuses its writes once the term
// is released or superseded. Every call then fails with an error that matches [ErrTermLost].
func (t *Term) Space(name string) Space {
	space := t.elector.group.Space(name)
	space.term = t
	return space
}

// Space returns an observer's access to a space. Its reads may be a moment old, and no
// term protects its writes, so use them only for keys that the active member expects that of.
// A write fails if a move or a removal of the group may have missed it.
func (g *Group) Space(name string) Space {
	space := Space{stored: format.Space(name), invalid: format.ValidateKey("space", name), group: g}
	if space.stored != format.CronSpace {
		// The prefix keeps it apart from baton's own nodes.
		space.stored = "space-" + space.stored
	}
	return space
}

// Keys lists the space, in any order.
func (s Space) Keys(ctx context.Context) ([]string, error) {
	keys, err := readSpace(ctx, s, nil, func(ctx context.Context, h *group.Handle) ([]string, error) { return h.Keys(ctx, s.stored) })
	return slices.DeleteFunc(keys, func(key string) bool { return !isSpaceKey(key) }), err
}

// Get returns the data of those keys that exist.
func (s Space) Get(ctx context.Context, keys ...string) (map[string][]byte, error) {
	return readSpace(ctx, s, keys, func(ctx context.Context, h *group.Handle) (map[string][]byte, error) {
		return h.Get(ctx, s.stored, keys)
	})
}

// Put writes values of distinct keys, in order. After an error, some first ones may have been written.
func (s Space) Put(ctx context.Context, values ...Value) error {
	stored := make([]format.Value, len(values))
	for i, value := range values {
		if err := s.check(value.Key); err != nil {
			return err
		}
		if len(value.Data) > maxSpaceValue {
			return fmt.Errorf("the value of %q has %d bytes; keep it within %d", value.Key, len(value.Data), maxSpaceValue)
		}
		stored[i] = format.Value(value)
	}
	if len(values) == 0 {
		return nil
	}
	t := s.term
	if s.fence != (format.Fence{}) {
		return s.putFenced(ctx, stored)
	} else if t == nil {
		return s.putAsObserver(ctx, stored)
	}
	// A write that is being repeated must not undo one that began after it.
	select {
	case t.writing <- struct{}{}:
		defer func() { <-t.writing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	fence := format.Fence{Process: t.elector.process, Token: t.token}
	return t.retry(ctx, func(ctx context.Context) error { return t.elector.handle.Put(ctx, s.stored, fence, stored) })
}

func (s Space) putFenced(ctx context.Context, values []format.Value) error {
	refusal, err := observe(ctx, s.group, func(h *group.Handle) (refusal, err error) {
		if err = h.Put(ctx, s.stored, s.fence, values); errors.Is(err, store.ErrFenced) {
			return errFenced, nil
		}
		return nil, err
	})
	return cmp.Or(err, refusal)
}

func (s Space) putAsObserver(ctx context.Context, values []format.Value) error {
	if _, err := observe(ctx, s.group, func(h *group.Handle) (any, error) { return nil, h.Put(ctx, s.stored, format.Fence{}, values) }); err != nil {
		return err
	}
	// A move copies after it has sealed, so it carries a write that no seal precedes. As a condition
	// of the write, this would fail at each renewal, and a distant caller might never get through.
	_, err := observe(ctx, s.group, func(h *group.Handle) (format.Snapshot, error) { return h.Read(ctx, false) })
	if errors.Is(err, format.ErrUnreadable) && !errors.As(err, new(*format.SealedError)) {
		return nil
	}
	return err
}

func (s Space) check(keys ...string) error {
	for _, key := range keys {
		if !isSpaceKey(key) {
			return fmt.Errorf("the key %.130q is not valid; use 1 to 120 of A-Z, a-z, 0-9, '_', '~', '-' and '.', the last two not at the start", key)
		}
	}
	return s.invalid
}

func readSpace[T any](ctx context.Context, s Space, keys []string, read func(context.Context, *group.Handle) (T, error)) (value T, err error) {
	if err := s.check(keys...); err != nil {
		return value, err
	}
	if s.term == nil {
		return observe(ctx, s.group, func(h *group.Handle) (T, error) { return read(ctx, h) })
	}
	err = s.term.retry(ctx, func(ctx context.Context) (err error) {
		value, err = read(ctx, s.term.elector.handle)
		return err
	})
	// A successor may have outdated the answer on its way.
	return value, cmp.Or(err, s.term.Check())
}

var errFenced = fmt.Errorf("%w: %w", ErrTermLost, store.ErrFenced)

// retry makes a call through passing faults, until ctx is done or the term is over.
func (t *Term) retry(ctx context.Context, call func(context.Context) error) error {
	// A store would take a caller's short deadline as reason to drop its connection.
	callCtx, cancel := context.WithCancel(t.valid)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	over := func() error { return cmp.Or(t.Check(), context.Cause(ctx)) }
	final := func(err error) bool { return errors.Is(err, store.ErrFenced) || store.Permanent(err) }
	err := retry.Do(callCtx, retry.Backoff{First: 20 * time.Millisecond, Max: 100 * time.Millisecond}, final, func() error {
		if err := over(); err != nil {
			return err
		}
		return call(callCtx)
	})
	switch {
	case errors.Is(err, store.ErrFenced):
		// The election learns of it only at the next renewal. Until then, work that
		// returned this error would seem to have ended by itself.
		t.stop(errFenced)
		return errFenced
	case err == nil || final(err):
		return err
	}
	return over()
}
