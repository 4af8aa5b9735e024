package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestPausesDoubleUpToTheLimitAndVary(t *testing.T) {
	b, seen := Backoff{First: time.Second, Max: 5 * time.Second}, make(map[time.Duration]bool)
	for range 3 {
		for _, most := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 5 * time.Second, 5 * time.Second} {
			pause := b.Next()
			if seen[pause] = true; pause > most || pause < most*3/4 {
				t.Fatalf("paused for %v in place of about %v", pause, most)
			}
		}
		b.Reset()
	}
	if len(seen) <= 4 {
		t.Errorf("the pauses have no jitter: %v", seen)
	}
}

func TestDoEndsWithTheCause(t *testing.T) {
	passing, lasting := errors.New("passing"), errors.New("lasting")
	for name, test := range map[string]struct{ replies, want []error }{
		"success":           {[]error{passing, passing, nil}, []error{nil}},
		"a permanent error": {[]error{passing, lasting}, []error{lasting}},
		"the time is up":    {[]error{passing, passing, passing, passing}, []error{passing, context.DeadlineExceeded}},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 8*time.Second)
			defer cancel()
			tries := 0
			err := Do(ctx, Backoff{First: time.Second, Max: time.Minute}, func(err error) bool { return errors.Is(err, lasting) }, func() error {
				tries++
				return test.replies[tries-1]
			})
			for _, want := range test.want {
				if !errors.Is(err, want) || tries != len(test.replies) {
					t.Errorf("%s: got %v after %d tries", name, err, tries)
				}
			}
		})
	}
}
