package member

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

const retryPause = 20 * time.Millisecond

var errFenced = fmt.Errorf("%w: %w", election.ErrTermLost, store.ErrFenced)

// Values is a term's access to a space. Its calls go on through passing faults,
// until their context is done or the term is over.
type Values struct {
	term  *Term
	space format.Space
}

// Values returns the term's access to a space.
func (t *Term) Values(space format.Space) Values { return Values{t, space} }

// Keys lists the space.
func (v Values) Keys(ctx context.Context) (keys []string, err error) {
	err = v.persist(ctx, func(ctx context.Context) (err error) {
		keys, err = v.term.values.Keys(ctx, v.space)
		return err
	})
	return keys, v.current(err)
}

// Get returns the data of those keys that exist.
func (v Values) Get(ctx context.Context, keys ...string) (found map[string][]byte, err error) {
	err = v.persist(ctx, func(ctx context.Context) (err error) {
		found, err = v.term.values.Get(ctx, v.space, keys)
		return err
	})
	return found, v.current(err)
}

// current fails a read that a successor may have outdated on its way.
func (v Values) current(err error) error {
	if err != nil {
		return err
	}
	return v.term.Check()
}

// Put writes values in order. After an error, some first ones may have been written.
func (v Values) Put(ctx context.Context, values ...format.Value) error {
	if len(values) == 0 {
		return nil
	}
	// A write that is being repeated must not undo one that began after it.
	select {
	case v.term.writing <- struct{}{}:
		defer func() { <-v.term.writing }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return v.persist(ctx, func(ctx context.Context) error { return v.term.values.Put(ctx, v.space, v.term.fence, values) })
}

func (v Values) persist(ctx context.Context, call func(context.Context) error) error {
	// A store would take a caller's short deadline as reason to drop the
	// connection that the renewals use.
	callCtx, cancel := context.WithCancel(v.term.valid)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	for {
		if err := v.term.Check(); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		switch err := call(callCtx); {
		case errors.Is(err, store.ErrFenced):
			// The loop learns of it only at the next renewal. Until then, work that
			// returned this error would seem to have ended by itself.
			v.term.stop(errFenced)
			return errFenced
		case err == nil || store.Permanent(err):
			return err
		}
		select {
		case <-time.After(retryPause):
		case <-callCtx.Done():
		}
	}
}
