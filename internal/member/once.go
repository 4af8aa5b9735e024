package member

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
)

// ErrLocked means that the wait for a term was given up.
var ErrLocked = errors.New("the lock is not free")

const (
	lookInterval = 50 * time.Millisecond
	// A store gets this long to answer in all, and never less than minLookTimeout for one look.
	lookTimeout, minLookTimeout = 4 * time.Second, time.Second
)

// RunOnce is Run for one term. If work was never called, it returns why. After wait,
// it gives up as soon as the group is seen to be another's.
func (m *Member) RunOnce(ctx context.Context, wait time.Duration, work Work) error {
	standing, giveUp := context.WithCancelCause(ctx)
	waiting, stopWaiting := context.WithCancel(standing)
	// Whichever comes first decides, so that giving up never stops work that has begun.
	var decided atomic.Bool
	var watching sync.WaitGroup
	watching.Go(func() {
		if err := m.awaitRefusal(waiting, wait); err != nil && decided.CompareAndSwap(false, true) {
			giveUp(err)
		}
	})
	defer watching.Wait()
	defer giveUp(nil)
	defer stopWaiting()
	worked := false
	err := m.Run(standing, func(ctx context.Context, term *Term) Outcome {
		if worked = decided.CompareAndSwap(false, true); !worked {
			return Outcome{Clean: true, Leave: true, Reason: "the wait was given up"}
		}
		stopWaiting()
		outcome := work(ctx, term)
		outcome.Leave = true
		return outcome
	})
	if err == nil && !worked {
		return context.Cause(standing)
	}
	return err
}

// awaitRefusal returns nil once ctx is done. The lease of a holder that has died is
// waited out, or a caller that never waits would never get the lock again. So is
// that of a holder whom the store may have forgotten.
func (m *Member) awaitRefusal(ctx context.Context, wait time.Duration) error {
	handle := m.store.Group(m.config.Group, group.Options{})
	defer handle.Close()
	patience := max(lookTimeout-wait, minLookTimeout)
	var troubledSince time.Time
	for pause := wait; ; pause = lookInterval {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
		looking, cancel := context.WithTimeout(ctx, patience)
		seen, err := group.Retry(looking, m.store, func() (format.Inspection, error) { return handle.Inspect(looking) })
		cancel()
		switch r := seen.Record; {
		case ctx.Err() != nil:
			return nil
		case store.Permanent(err):
			return err
		case err != nil:
			return fmt.Errorf("%w; check that the store is up, or wait for longer", err)
		case r == nil || r.Process == m.Self().Process:
		case election.TimeLeft(seen) > 0:
			return fmt.Errorf("%w: %s holds %s; wait for longer", ErrLocked, r.ID, m.config.Group)
		case m.State().FenceOwed:
			return fmt.Errorf("%w: a fence is owed in %s; see the status", ErrLocked, m.config.Group)
		case r.Policy.Paused:
			return fmt.Errorf("%w: %s is paused; resume it", ErrLocked, m.config.Group)
		case r.Policy.Cordons(m.Self().ID):
			return fmt.Errorf("%w: %s is cordoned; uncordon it", ErrLocked, m.Self().ID)
		}
		// A store that can be read but not written shows a free lock that cannot be had.
		switch trouble := m.State().StoreError; {
		case trouble == "":
			troubledSince = time.Time{}
		case troubledSince.IsZero():
			troubledSince = time.Now()
		case time.Since(troubledSince) >= patience:
			return fmt.Errorf("%s: %s; check that the store has room and takes writes, or wait for longer", m.store.Name(), trouble)
		}
	}
}
