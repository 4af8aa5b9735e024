package baton

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

// Candidates yields the registered members, in no order, and again whenever they may have
// changed. Unlike [Group.Watch] it makes no calls in between, and does not report an outage.
// It ends when ctx is done or the client is closed.
func (g *Group) Candidates(ctx context.Context) iter.Seq[[]Candidate] {
	return func(yield func([]Candidate) bool) {
		changed := make(chan struct{}, 1)
		handle, err := g.open(changed)
		if err != nil {
			return
		}
		defer handle.Close()
		var known map[string]Candidate
		closed := func(err error) bool { return errors.Is(err, store.ErrClosed) }
		for {
			err := retry.Do(ctx, retry.Backoff{First: 100 * time.Millisecond, Max: 10 * time.Second}, closed, func() error {
				latest, err := describeCandidates(ctx, handle, known)
				if err == nil {
					known = latest
				}
				return err
			})
			if err != nil || !yield(slices.Collect(maps.Values(known))) {
				return
			}
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
		}
	}
}

// describeCandidates returns the candidates by the keys of their registrations. It reads only
// those that are not known, because a registration never changes.
func describeCandidates(ctx context.Context, handle *group.Handle, known map[string]Candidate) (map[string]Candidate, error) {
	registrations, err := handle.Candidates(ctx, true)
	if err != nil {
		return nil, err
	}
	latest := make(map[string]Candidate)
	var unknown []format.Registration
	for _, r := range registrations {
		if candidate, ok := known[r.Key]; ok {
			latest[r.Key] = candidate
		} else {
			unknown = append(unknown, r)
		}
	}
	members, err := handle.Describe(ctx, unknown)
	for key, m := range members {
		latest[key] = candidateOf(m)
	}
	return latest, err
}
