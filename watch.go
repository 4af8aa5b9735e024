package baton

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
)

const (
	// watchTimeout is how long the store may be silent before a watcher is told.
	watchTimeout = 4 * time.Second
	// watchInterval bounds the cost of a change that no notification tells of.
	watchInterval = time.Second
)

// Watch yields the group's status, and then each change of it, without joining.
// Changes in quick succession may show as one. It ends when ctx is done or the
// client is closed.
//
// An error means that the watch no longer knows who is active, so undo whatever
// rests on the last status. It comes when the store has been silent for 4 s, or
// sooner if the term last seen is about to run out: before a successor could take
// over from a holder that is cut off too. It is yielded once for each outage. If the
// loop goes on, the status is yielded again when the store is back.
//
// With [WithReadOnly], a status that is [Status.Stale] may come in between.
func (g *Group) Watch(ctx context.Context) iter.Seq2[Status, error] { return g.watch(ctx, true) }

func (g *Group) watch(ctx context.Context, staleWillDo bool) iter.Seq2[Status, error] {
	return func(yield func(Status, error) bool) {
		changed := make(chan struct{}, 1)
		handle, err := g.open(changed)
		if err != nil {
			yield(Status{}, err)
			return
		}
		defer handle.Close()
		w := watcher{group: g, handle: handle, staleWillDo: staleWillDo}
		var last Status
		for failing := false; ; {
			more := true
			status, err := w.lookInTime(ctx, func(overdue error) bool {
				more, failing = failing || yield(Status{}, overdue), true
				return more
			})
			if !more || ctx.Err() != nil {
				return
			}
			news := err != nil && !failing || err == nil && (failing || !reflect.DeepEqual(last, status))
			if news && !yield(status, err) || errors.Is(err, store.ErrClosed) {
				return
			}
			// The caller may change what it was given.
			last, failing = g.statusOf(w.seen), err != nil
			pause := watchInterval
			if !failing {
				pause = w.pause()
			}
			select {
			case <-changed:
			case <-time.After(pause):
			case <-ctx.Done():
				return
			}
		}
	}
}

// watcher inspects a group only when more has happened than a renewal, because
// an inspection may cost a write.
type watcher struct {
	group       *Group
	handle      *group.Handle
	staleWillDo bool
	seen        inspection
	candidates  []format.Registration
	// asked is when the last read was sent. A renewal that it did not show came later.
	asked time.Time
	// lapses is the earliest that the term that was seen can end, or zero if none is valid.
	lapses time.Time
}

func (w *watcher) pause() time.Duration {
	if w.lapses.IsZero() {
		return watchInterval
	}
	// A renewal is dated from the read before it, so reads must be close together.
	return min(time.Until(w.lapses), w.seen.Record.Lease.Duration()/8, watchInterval)
}

// lookInTime is look, but calls overdue if the term that was seen lapses first, and
// gives up if that returns false. A deadline on the look would drop a connection
// that members may share.
func (w *watcher) lookInTime(ctx context.Context, overdue func(error) bool) (status Status, err error) {
	if w.lapses.IsZero() {
		return w.look(ctx)
	}
	// A look at the very end of a term gets half of the time until a successor may start.
	record := w.seen.Record
	lease := record.Lease.Duration()
	due := time.After(max(time.Until(w.lapses), (lease-election.Validity(lease))/2))
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		status, err = w.look(ctx)
	}()
	defer func() { cancel(); <-done }()
	select {
	case <-done:
	case <-due:
		if overdue(fmt.Errorf("%s did not confirm in time that %s is still active (%w)", w.group.store.Name(), record.ID, context.DeadlineExceeded)) {
			<-done
		}
	}
	return
}

func (w *watcher) look(ctx context.Context) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, watchTimeout)
	defer cancel()
	if w.staleWillDo {
		ctx = w.group.store.AllowStale(ctx)
	}
	var candidates []format.Registration
	var asked time.Time
	now, err := group.Retry(ctx, w.group.store, func() (snapshot format.Snapshot, err error) {
		if candidates, err = w.handle.Candidates(ctx, true); err != nil {
			return snapshot, err
		}
		asked = time.Now()
		return w.handle.Read(ctx, true)
	})
	if err != nil {
		return Status{}, err
	}
	stale := store.IsStale(ctx)
	switch same := slices.Equal(candidates, w.candidates) && stale == w.seen.stale; {
	case stale && w.seen.Record != nil && (now.Record == nil || now.Record.OlderThan(*w.seen.Record)):
		// This server was cut off before the last look, so that is still the last that is known.
		w.seen.stale, w.lapses = true, time.Time{}
	case same && now.Revision == w.seen.Revision && !w.lapsed():
		w.asked = asked
	case same && w.renewedBy(now):
		w.seen.Snapshot, w.seen.Age = now, 0
		w.asked, w.lapses = asked, w.asked.Add(election.TimeLeft(w.seen.Inspection))
	default:
		// An answer that was held up may show a term that has ended since.
		if err = w.inspect(ctx); err == nil && w.lapsed() {
			err = w.inspect(ctx)
		}
		if err != nil {
			return Status{}, err
		}
		w.candidates = candidates
	}
	return w.group.statusOf(w.seen), nil
}

func (w *watcher) inspect(ctx context.Context) error {
	asked := time.Now()
	seen, err := w.group.inspect(ctx)
	if err != nil {
		return err
	}
	w.seen, w.asked, w.lapses = seen, asked, time.Time{}
	if left := election.TimeLeft(seen.Inspection); left > 0 && !seen.stale {
		w.lapses = asked.Add(left)
	}
	return nil
}

func (w *watcher) lapsed() bool { return !w.lapses.IsZero() && !time.Now().Before(w.lapses) }

// renewedBy reports whether the snapshot shows a renewal of the valid term that was seen.
func (w *watcher) renewedBy(now format.Snapshot) bool {
	was, is := w.seen.Record, now.Record
	return was != nil && is != nil && time.Now().Before(w.lapses) && now.Revision.Connection == w.seen.Revision.Connection &&
		is.HeldBy(was.Process, was.Token) && is.Serial > was.Serial && is.Aged == 0
}
