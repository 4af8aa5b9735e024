package baton

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/outside"
	"github.com/baton-ha/baton/internal/store"
)

const (
	// watchTimeout is how long the store may be silent before a watcher is told.
	watchTimeout = 4 * time.Second
	// watchInterval bounds the cost of a change that no notice tells of.
	watchInterval = time.Second
)

// Watch yields the group's status, and then each change of it, without joining.
// Changes in quick succession may show as one. It ends when ctx is done or the
// client is closed.
//
// An error is yielded once for each outage of the store. If the loop goes on, the
// status is yielded again when the store is back.
func (g *Group) Watch(ctx context.Context) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		changed := make(chan struct{}, 1)
		handle, err := g.inner().Open(func(store.Change) {
			select {
			case changed <- struct{}{}:
			default:
			}
		})
		if err != nil {
			yield(Status{}, err)
			return
		}
		defer handle.Close()
		w := watcher{group: g, handle: handle}
		var last *Status
		for failing := false; ; {
			status, err := w.look(ctx)
			if ctx.Err() != nil {
				return
			}
			news := err != nil && !failing || err == nil && (failing || !reflect.DeepEqual(last, &status))
			if news && !yield(status, err) || errors.Is(err, store.ErrClosed) {
				return
			}
			// The caller may change what it was given.
			last, failing = new(g.statusOf(w.seen)), err != nil
			select {
			case <-changed:
			case <-time.After(w.patience()):
			case <-ctx.Done():
				return
			}
		}
	}
}

// watcher inspects a group only when more has happened than a renewal, because
// an inspection may cost a write.
type watcher struct {
	group  *Group
	handle store.Group
	seen   store.Inspection
	seats  []store.Seat
	// lapses is when the term that was seen ends, or zero if none is valid.
	lapses time.Time
}

func (w *watcher) patience() time.Duration {
	if left := time.Until(w.lapses); left > 0 {
		return min(left, watchInterval)
	}
	return watchInterval
}

func (w *watcher) look(ctx context.Context) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	var seats []store.Seat
	now, err := outside.Repeat(ctx, w.group.store(), func() (snapshot store.Snapshot, err error) {
		if seats, err = w.handle.Line(ctx, true); err != nil {
			return snapshot, err
		}
		return w.handle.Read(ctx, true)
	})
	if err != nil {
		return Status{}, err
	}
	switch same := slices.Equal(seats, w.seats); {
	case same && now.Revision == w.seen.Revision && (w.lapses.IsZero() || time.Now().Before(w.lapses)):
	case same && w.renewedBy(now):
		w.seen.Snapshot, w.seen.Age = now, 0
		w.lapses = time.Now().Add(election.TimeLeft(w.seen))
	default:
		seen, err := w.group.inspect(ctx, w.handle)
		if err != nil {
			return Status{}, err
		}
		w.seen, w.seats, w.lapses = seen, seats, time.Time{}
		if left := election.TimeLeft(seen); left > 0 {
			w.lapses = time.Now().Add(left)
		}
	}
	return w.group.statusOf(w.seen), nil
}

// renewedBy reports whether the snapshot shows a renewal that has only just been made.
func (w *watcher) renewedBy(now store.Snapshot) bool {
	was, is := w.seen.Record, now.Record
	return was != nil && is != nil && time.Now().Before(w.lapses) && now.Revision.Link == w.seen.Revision.Link &&
		is.HeldBy(was.Process, was.Token) && is.Serial > was.Serial && is.Aged == 0
}
