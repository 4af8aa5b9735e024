package role

import (
	"context"
	"errors"
	"slices"
)

// None is a role with no step, for others to embed.
type None[T any] struct{}

// Accept implements Role.
func (None[T]) Accept(context.Context, T) error { return nil }

// Fence implements Role.
func (None[T]) Fence(context.Context, T, string, string) error { return nil }

// Promote implements Role.
func (None[T]) Promote(context.Context, T) error { return nil }

// Demote implements Role.
func (None[T]) Demote(context.Context, T) error { return nil }

// Follow implements Role.
func (None[T]) Follow(context.Context, string, string, int64) error { return nil }

// Check implements Role.
func (None[T]) Check(context.Context) error { return nil }

// Progress implements Role.
func (None[T]) Progress(context.Context) (int64, error) { return 0, nil }

// Chain is several roles as one. They are switched on in order, and off in reverse.
type Chain[T any] []Role[T]

// Steps returns those that any of the roles has.
func (c Chain[T]) Steps() (all Steps) {
	for _, r := range c {
		s := r.Steps()
		all = Steps{
			Accept: all.Accept || s.Accept, Fence: all.Fence || s.Fence, Promote: all.Promote || s.Promote, Demote: all.Demote || s.Demote,
			Follow: all.Follow || s.Follow, Check: all.Check || s.Check, Progress: all.Progress || s.Progress,
		}
	}
	return all
}

// each stops at the first error.
func (c Chain[T]) each(has func(Steps) bool, call func(Role[T]) error) error {
	for _, r := range c {
		if has(r.Steps()) {
			if err := call(r); err != nil {
				return err
			}
		}
	}
	return nil
}

// Accept implements Role.
func (c Chain[T]) Accept(ctx context.Context, term T) error {
	return c.each(func(s Steps) bool { return s.Accept }, func(r Role[T]) error { return r.Accept(ctx, term) })
}

// Fence implements Role.
func (c Chain[T]) Fence(ctx context.Context, term T, id, address string) error {
	return c.each(func(s Steps) bool { return s.Fence }, func(r Role[T]) error { return r.Fence(ctx, term, id, address) })
}

// Promote implements Role.
func (c Chain[T]) Promote(ctx context.Context, term T) error {
	return c.each(func(s Steps) bool { return s.Promote }, func(r Role[T]) error { return r.Promote(ctx, term) })
}

// Demote goes on after an error, so that one role cannot keep another active.
func (c Chain[T]) Demote(ctx context.Context, term T) (err error) {
	for _, r := range slices.Backward(c) {
		if r.Steps().Demote {
			err = errors.Join(err, r.Demote(ctx, term))
		}
	}
	return err
}

// Follow implements Role.
func (c Chain[T]) Follow(ctx context.Context, id, address string, token int64) error {
	return c.each(func(s Steps) bool { return s.Follow }, func(r Role[T]) error { return r.Follow(ctx, id, address, token) })
}

// Check implements Role.
func (c Chain[T]) Check(ctx context.Context) error {
	return c.each(func(s Steps) bool { return s.Check }, func(r Role[T]) error { return r.Check(ctx) })
}

// Progress returns that of the last role that has one. Any of them may fail it.
func (c Chain[T]) Progress(ctx context.Context) (value int64, err error) {
	err = c.each(func(s Steps) bool { return s.Progress }, func(r Role[T]) (err error) { value, err = r.Progress(ctx); return err })
	return value, err
}
