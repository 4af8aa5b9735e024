package group

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/baton-ha/baton/internal/format"
)

// keyRequired is present once a member with a fence has joined. Like the operator's marks
// it is outside the record, where a released member would erase it.
const keyRequired = "required"

const markPrefix = "safe-"

// Fences is what a group keeps about fencing the holders whose terms ended unclean.
type Fences struct{ handle *Handle }

// Fences returns the group's.
func (h *Handle) Fences() Fences { return Fences{h} }

// markKey names one term, so that a mark never covers a later one on the same host.
func markKey(h format.Holder) string {
	name := fnv.New64a()
	_, _ = fmt.Fprintf(name, "%q%q", h.ID, h.Address)
	return fmt.Sprintf("%s%d-%x", markPrefix, h.Token, name.Sum64())
}

func (f Fences) required(ctx context.Context) (bool, error) {
	found, err := f.handle.Get(ctx, format.FenceSpace, []string{keyRequired})
	_, required := found[keyRequired]
	return required, err
}

// Unmarked returns those holders that no operator has marked as safe.
func (f Fences) Unmarked(ctx context.Context, holders []format.Holder) ([]format.Holder, error) {
	var keys []string
	for _, h := range holders {
		keys = append(keys, markKey(h))
	}
	found, err := f.handle.Get(ctx, format.FenceSpace, keys)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(holders), func(h format.Holder) bool { return found[markKey(h)] != nil }), nil
}

// Owed returns those holders that must be fenced before any work starts.
func (f Fences) Owed(ctx context.Context, holders []format.Holder) ([]format.Holder, error) {
	if len(holders) == 0 {
		return nil, nil
	}
	// A takeover waits for this, and in most groups one read settles it.
	if required, err := f.required(ctx); !required || err != nil {
		return nil, err
	}
	return f.Unmarked(ctx, holders)
}

// Require records that a member has a fence.
func (f Fences) Require(ctx context.Context, by format.Holder) error {
	if required, err := f.required(ctx); required || err != nil {
		return err
	}
	return f.handle.Put(ctx, format.FenceSpace, format.Fence{}, []format.Value{{Key: keyRequired, Data: format.Encode(by)}})
}

// Forget undoes Require.
func (f Fences) Forget(ctx context.Context) error {
	return f.handle.Put(ctx, format.FenceSpace, format.Fence{}, []format.Value{{Key: keyRequired}})
}

// Mark records that some of the unfenced holders are safe, and drops the marks of all who
// are no longer unfenced.
func (f Fences) Mark(ctx context.Context, safe, unfenced []format.Holder) error {
	keys, err := f.handle.Keys(ctx, format.FenceSpace)
	if err != nil {
		return err
	}
	var values []format.Value
	for _, h := range safe {
		values = append(values, format.Value{Key: markKey(h), Data: format.Encode(h)})
	}
	for _, key := range keys {
		if strings.HasPrefix(key, markPrefix) && !slices.ContainsFunc(unfenced, func(h format.Holder) bool { return markKey(h) == key }) {
			values = append(values, format.Value{Key: key})
		}
	}
	return f.handle.Put(ctx, format.FenceSpace, format.Fence{}, values)
}
