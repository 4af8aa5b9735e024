package baton

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/member"
)

// maxSpaceValue keeps a write within ZooKeeper's limit on a request.
const maxSpaceValue = 512 << 10

var spaceKey = regexp.MustCompile(`^[A-Za-z0-9_~][A-Za-z0-9_~.-]{0,119}$`)

// Space is a named set of small values in a group's store, apart from those of
// [Term.Set] and of other spaces. It is for packages that keep their own records, as
// package cron does in the space "cron". Its calls wait for the store until ctx is done.
//
// A key has up to 120 letters, digits, '_', '~', '-' and '.', and a value up to 512 KiB.
type Space struct {
	name string
	// One of these is set.
	term  *Term
	group *Group
}

// Value is a key's new data, or nil to delete the key.
type Value struct {
	Key  string
	Data []byte
}

// Space returns the term's access to a space. The store refuses its writes once the term
// is released or superseded. Every call then fails with an error that matches [ErrTermLost].
func (t *Term) Space(name string) Space { return Space{name: name, term: t} }

// Space returns an observer's access to a space. Its reads may be a moment old, and no
// term protects its writes, so use them only for keys that the active member expects that of.
func (g *Group) Space(name string) Space { return Space{name: name, group: g} }

// stored returns the space's name in the store, where it must not clash with baton's own nodes.
func (s Space) stored(keys ...string) (format.Space, error) {
	for _, key := range keys {
		if !spaceKey.MatchString(key) {
			return "", fmt.Errorf("the key %.130q is not valid; use 1 to 120 of A-Z, a-z, 0-9, '_', '~', '-' and '.', the last two not at the start", key)
		}
	}
	if space := format.Space(s.name); space == format.CronSpace {
		return space, nil
	}
	return format.Space("space-" + s.name), format.ValidateKey("space", s.name)
}

// Keys lists the space, in any order.
func (s Space) Keys(ctx context.Context) (keys []string, err error) {
	space, err := s.stored()
	if err != nil {
		return nil, err
	}
	if s.term != nil {
		keys, err = (*member.Term)(s.term).Values(space).Keys(ctx)
	} else {
		keys, err = observe(ctx, s.group, func(h *group.Handle) ([]string, error) { return h.Keys(ctx, space) })
	}
	return slices.DeleteFunc(keys, func(key string) bool { return !spaceKey.MatchString(key) }), err
}

// Get returns the data of those keys that exist.
func (s Space) Get(ctx context.Context, keys ...string) (map[string][]byte, error) {
	space, err := s.stored(keys...)
	if err != nil {
		return nil, err
	}
	if s.term != nil {
		return (*member.Term)(s.term).Values(space).Get(ctx, keys...)
	}
	return observe(ctx, s.group, func(h *group.Handle) (map[string][]byte, error) { return h.Get(ctx, space, keys) })
}

// Put writes values of distinct keys, in order. After an error, some first ones may have been written.
func (s Space) Put(ctx context.Context, values ...Value) error {
	keys, stored := make([]string, len(values)), make([]format.Value, len(values))
	for i, value := range values {
		if len(value.Data) > maxSpaceValue {
			return fmt.Errorf("the value of %.130q has %d bytes; keep it within %d", value.Key, len(value.Data), maxSpaceValue)
		}
		keys[i], stored[i] = value.Key, format.Value(value)
	}
	space, err := s.stored(keys...)
	if err != nil || len(values) == 0 {
		return err
	}
	if s.term != nil {
		return (*member.Term)(s.term).Values(space).Put(ctx, stored...)
	}
	_, err = observe(ctx, s.group, func(h *group.Handle) (any, error) { return nil, h.Put(ctx, space, format.Fence{}, stored) })
	return err
}

func observe[T any](ctx context.Context, g *Group, call func(*group.Handle) (T, error)) (value T, err error) {
	handle, err := g.inner().Open(nil)
	if err != nil {
		return value, err
	}
	defer handle.Close()
	return group.Retry(ctx, g.store(), func() (T, error) { return call(handle) })
}
