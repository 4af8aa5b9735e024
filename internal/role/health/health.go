// Package health turns repeated probes into a verdict that does not flap.
package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// Defaults for a Check's zero values.
const (
	DefaultInterval = time.Second
	DefaultTimeout  = 2 * time.Second
	DefaultRise     = 2
	DefaultFall     = 3
)

// ErrUnchecked is the verdict on a service that has yet to pass.
var ErrUnchecked = errors.New("it has not been checked yet")

// Failure is an error with a summary that may go to the store: it has no secret, and nothing
// that the service or a command has written.
type Failure struct {
	Summary string
	// Err, if set, says more.
	Err error
}

func (f Failure) Error() string {
	if f.Err == nil {
		return f.Summary
	}
	return f.Err.Error()
}

func (f Failure) Unwrap() error { return f.Err }

// Public returns the summary.
func (f Failure) Public() string { return f.Summary }

// public returns what of an error may go to the store.
func public(err error) string {
	if public, ok := errors.AsType[interface {
		error
		Public() string
	}](err); ok {
		return public.Public()
	}
	return ""
}

// Probe returns nil if the service works.
type Probe func(context.Context) error

// Check says how to judge a service. With no Probe, it is not judged.
type Check struct {
	Probe             Probe
	Interval, Timeout time.Duration
	// Rise and Fall are how many results in a row change the verdict.
	Rise, Fall int
}

// Validate refuses settings that make no sense.
func (c Check) Validate() error {
	if c.Interval < 0 || c.Timeout < 0 || c.Rise < 0 || c.Fall < 0 {
		return errors.New("the health check has a negative time or count; use zero for the default")
	}
	return nil
}

// Once probes one time.
func (c Check) Once(ctx context.Context) error { return c.probe(ctx, make(chan struct{}, 1)) }

// Monitor probes until ctx is done, and reports each change from the given
// verdict. The first failure of an unchecked service counts as a change, and so
// does a service that has failed in another way for Fall results in a row.
func (c Check) Monitor(ctx context.Context, verdict error, changed func(verdict error)) {
	running := make(chan struct{}, 1)
	ticker := time.NewTicker(cmp.Or(c.Interval, DefaultInterval))
	defer ticker.Stop()
	var last error
	for streak, alike := 0, 0; ; {
		result := c.probe(ctx, running)
		if ctx.Err() != nil {
			return
		}
		needed := cmp.Or(c.Fall, DefaultFall)
		if result == nil {
			needed = cmp.Or(c.Rise, DefaultRise)
		}
		if streak++; (result == nil) == (verdict == nil) {
			streak = 0
		}
		if alike++; result == nil || last == nil || public(result) != public(last) {
			alike = 1
		}
		last = result
		newCause := result != nil && verdict != nil && (errors.Is(verdict, ErrUnchecked) || alike >= needed && public(result) != public(verdict))
		if streak == needed || newCause {
			verdict, streak = result, 0
			changed(verdict)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// probe takes the one place in running first, so that a probe that hangs fails without piling up.
func (c Check) probe(ctx context.Context, running chan struct{}) error {
	timeout := cmp.Or(c.Timeout, DefaultTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result := make(chan error, 1)
	select {
	case running <- struct{}{}:
		go func() {
			result <- c.Probe(ctx)
			<-running
		}()
	case <-ctx.Done():
	}
	select {
	case err := <-result:
		if err == nil || ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
	}
	return Failure{Summary: fmt.Sprint("no answer within ", timeout)}
}
