// Package retry repeats what has failed, with exponential backoff and jitter.
package retry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// Backoff gives pauses that double from First to Max.
type Backoff struct {
	First, Max time.Duration
	last       time.Duration
}

// Next returns the next pause. Up to a quarter is taken off at random, so that
// those who failed together do not all come back together.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.First), b.Max)
	return b.last - rand.N(b.last/4+1)
}

// Reset makes the next pause the first.
func (b *Backoff) Reset() { b.last = 0 }

// Sleep waits, and reports false if ctx was done first.
func Sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Do calls try until it succeeds, fails with a permanent error, or ctx is done.
// In the last case its error matches both the failure and that of ctx.
func Do(ctx context.Context, backoff Backoff, permanent func(error) bool, try func() error) error {
	var cause error
	for {
		err := try()
		if err == nil || permanent(err) {
			return err
		}
		// The last try may know only that the time is up.
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		if Sleep(ctx, backoff.Next()) {
			continue
		}
		if errors.Is(cause, ctx.Err()) {
			return cause
		}
		return fmt.Errorf("%w (%w)", cause, ctx.Err())
	}
}
