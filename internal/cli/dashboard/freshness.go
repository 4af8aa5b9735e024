package dashboard

import (
	"errors"
	"time"
)

var errNoQuorum = errors.New("the ZooKeeper server has no quorum")

// freshness goes with all that a page shows.
type freshness struct {
	// Read is when the last read that succeeded was sent, so the data is no older. It is zero before the first.
	Read time.Time `json:"read,omitzero"`
	// Error is set if the last read has failed.
	Error string `json:"error,omitempty"`
}

func (f *freshness) note(asked time.Time, err error) {
	if f.Error = describe(err); err == nil {
		f.Read = asked
	}
}

// reading is the last value that could be read. It is replaced, and never changed.
type reading[T any] struct {
	freshness
	Value T `json:"value"`
}

func (r *reading[T]) set(asked time.Time, value T, err error) {
	if r.note(asked, err); err == nil {
		r.Value = value
	}
}

func describe(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
