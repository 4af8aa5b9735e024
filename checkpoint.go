package baton

import (
	"context"
	"errors"
	"fmt"

	"github.com/baton-ha/baton/internal/format"
)

// A store holds coordination data, not bulk.
const (
	maxStateValue = 64 << 10
	maxStateKeys  = 1000
)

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
	if len(value) > maxStateValue {
		return fmt.Errorf("the value has %d bytes; keep it within %d, or store it elsewhere and set its address", len(value), maxStateValue)
	}
	return t.put(ctx, key, format.Encode(storedValue{value}))
}

// Delete removes a key, if it exists, under the same rules as [Term.Set].
func (t *Term) Delete(ctx context.Context, key string) error { return t.put(ctx, key, nil) }

func (t *Term) put(ctx context.Context, key string, data []byte) error {
	state, err := t.state()
	if err != nil {
		return err
	}
	// Reading first keeps a value of an unknown format from being overwritten.
	if _, err = getValue(ctx, state, key); errors.Is(err, ErrNoValue) {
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

// Get returns what a term has set under a key, for a standby or an observer. The
// value may be a moment old. It waits for the store until ctx is done.
func (g *Group) Get(ctx context.Context, key string) ([]byte, error) {
	return getValue(ctx, Space{stored: format.StateSpace, group: g}, key)
}
