package store

import (
	"context"
	"errors"

	"github.com/baton-ha/baton/internal/format"
)

// ErrFenced means that a write was refused because its term does not hold the record.
var ErrFenced = errors.New("the store has refused the write, because the term is released or superseded")

// Space keeps one user's keys apart from another's.
type Space string

// The spaces.
const (
	StateSpace Space = "state"
	CronSpace  Space = "cron"
	// FenceSpace is written only while the group has a record: on ZooKeeper, its
	// node alone looks like what is left of lost data.
	FenceSpace Space = "fence"
)

// Values are a group's small pieces of data. A key has at most 120 bytes, which
// are those of a group's name, or '~'.
type Values interface {
	// Keys lists a space in any order.
	Keys(ctx context.Context, space Space) ([]string, error)
	// Get returns the data of those keys that exist.
	Get(ctx context.Context, space Space, keys []string) (map[string][]byte, error)
	// Put writes values of distinct keys in order, each only while the fence
	// holds. After an error, some first ones may have been applied. None is
	// applied after those of a later Put that has succeeded.
	Put(ctx context.Context, space Space, fence Fence, values []Value) error
}

// Value is a key's new data, or nil to delete it.
type Value struct {
	Key  string
	Data []byte
}

// Fence names the term that writes. The zero Fence is an operator's, and always holds.
type Fence struct {
	Process string
	Token   int64
}

// Holds reports whether a write may go ahead under a record, which may be nil.
func (f Fence) Holds(record *format.Record) bool {
	return f == Fence{} || record != nil && record.HeldBy(f.Process, f.Token)
}
