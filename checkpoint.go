package baton

import (
	"context"
	"errors"
	"fmt"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
)

const maxStateKeys = 1000

// ErrNoValue means that the group's state has no such key.
var ErrNoValue = errors.New("no value is stored")

type storedValue struct {
	Value []byte `json:"value"`
}

func (storedValue) Validate() error { return nil }

// state returns the space of Term.Set, unless the term is over.
func (t *Term) state() (Space, error) { return Space{stored: format.StateSpace, term: t}, t.Check() }

func getValue(ctx context.Context, state Space, key string) ([]byte, error) {
	if err := format.ValidateKey("key", key); err != nil {
		return nil, err
	}
	found, err := state.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	data, ok := found[key]
	if !ok {
		return nil, fmt.Errorf("%w under the key %s", ErrNoValue, key)
	}
	var stored storedValue
	err = format.Decode("the group's value "+string(format.StateSpace)+"/"+key, data, &stored)
	return stored.Value, err
}

// Get returns what this term or an earlier one last set under a key, or an error
// that matches [ErrNoValue]. It waits for the store until ctx is done or the term
// is lost.
func (t *Term) Get(ctx context.Context, key string) ([]byte, error) {
	state, err := t.state()
	if err != nil {
		return nil, err
	}
	return getValue(ctx, state, key)
}

// Set stores a value, such as a checkpoint, for this term and later ones. The
// store itself refuses it once the term is released or superseded, with an error
// that matches [ErrTermLost], so even a frozen process cannot write late.
//
// Set waits for the store until ctx is done or the term is lost. It may then have
// been applied, but never after a later write. To save a checkpoint while the
// work is stopping, pass [context.WithoutCancel] of the work's context.
//
// A key has up to 100 letters, digits, '_', '-' and '.', and a value up to 64 KiB.
// A group has up to 1,000 keys.
func (t *Term) Set(ctx context.Context, key string, value []byte) error {
	state, err := t.state()
	if err != nil {
		return err
	}
	return setValue(ctx, state, key, value)
}

// Delete removes a key, if it exists, under the same rules as [Term.Set].
func (t *Term) Delete(ctx context.Context, key string) error {
	state, err := t.state()
	if err != nil {
		return err
	}
	return putValue(ctx, state, key, nil)
}

func setValue(ctx context.Context, state Space, key string, value []byte) error {
	if len(value) > format.MaxCheckpoint {
		return fmt.Errorf("the value has %d bytes; keep it within %d, or store it elsewhere and set its address", len(value), format.MaxCheckpoint)
	}
	return putValue(ctx, state, key, format.Encode(storedValue{value}))
}

func putValue(ctx context.Context, state Space, key string, data []byte) error {
	// Reading first keeps a value of an unknown format from being overwritten.
	_, err := getValue(ctx, state, key)
	if errors.Is(err, ErrNoValue) {
		var keys []string
		if keys, err = state.Keys(ctx); len(keys) >= maxStateKeys && data != nil {
			return fmt.Errorf("the group has %d keys, which is the limit; delete some, or keep several values under one", maxStateKeys)
		}
	}
	if err != nil {
		return err
	}
	return state.Put(ctx, Value{Key: key, Data: data})
}

// Checkpoints are the values of [Term.Set], for a process that has only a term's token.
// Each call fails with an error that matches [ErrTermLost] once that term is released or superseded.
type Checkpoints struct {
	group *Group
	token int64
}

// Checkpoints returns the access of the term with a token. It does no I/O.
func (g *Group) Checkpoints(token int64) Checkpoints { return Checkpoints{g, token} }

// state finds the process that holds the term, which a fence names too.
func (c Checkpoints) state(ctx context.Context) (Space, error) {
	seen, err := observe(ctx, c.group, func(h *group.Handle) (format.Snapshot, error) { return h.Read(ctx, false) })
	if err != nil {
		return Space{}, err
	}
	r := seen.Record
	if r == nil || r.Foreign() || !r.HeldBy(r.Process, c.token) {
		return Space{}, fmt.Errorf("%w: %d is not the token of a present term of %s", ErrTermLost, c.token, c.group.name)
	}
	return Space{stored: format.StateSpace, group: c.group, fence: format.Fence{Process: r.Process, Token: c.token}}, nil
}

// Get is [Term.Get].
func (c Checkpoints) Get(ctx context.Context, key string) ([]byte, error) {
	// The first look shows that the server has all that earlier terms wrote, and the second that no later one has written.
	state, err := c.state(ctx)
	if err != nil {
		return nil, err
	}
	value, err := getValue(ctx, state, key)
	if _, over := c.state(ctx); over != nil {
		return nil, over
	}
	return value, err
}

// Set is [Term.Set]. A write that has failed may still be applied while the term lasts, even after one by another client.
func (c Checkpoints) Set(ctx context.Context, key string, value []byte) error {
	state, err := c.state(ctx)
	if err != nil {
		return err
	}
	return setValue(ctx, state, key, value)
}

// Delete is [Term.Delete].
func (c Checkpoints) Delete(ctx context.Context, key string) error {
	state, err := c.state(ctx)
	if err != nil {
		return err
	}
	return putValue(ctx, state, key, nil)
}

// Get returns what a term has set under a key, for a standby or an observer. The
// value may be a moment old. It waits for the store until ctx is done.
func (g *Group) Get(ctx context.Context, key string) ([]byte, error) {
	return getValue(ctx, Space{stored: format.StateSpace, group: g}, key)
}
