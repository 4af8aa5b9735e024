package baton

import (
	"cmp"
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
	"github.com/baton-ha/baton/internal/support/retry"
)

// ErrLocked means that [Group.Lock] has given up: another holds the group, or an
// operator has paused it or cordoned the ID.
var ErrLocked = errors.New("the lock is not free")

// LockConfig describes one call of [Group.Lock]. Its zero value is ready to use.
type LockConfig struct {
	// ID names the caller in the status and the history. It defaults to the host's
	// name and the PID, and need not be unique.
	ID string
	// Lease, StopTimeout and OnOverrun are as in [Config].
	Lease, StopTimeout time.Duration
	OnOverrun          func()
	// Wait is how long to wait for another holder. Zero is until ctx is done, and a
	// negative value is not at all. A holder that has died counts until its lease has
	// run out, and the next caller then waits one lease by its own clock, whatever Wait is.
	// So does a caller that finds the lock free in a store that may just have lost writes.
	Wait time.Duration
}

// Lock takes the group's term once, calls work on the calling goroutine, and releases
// the term when that has returned. Callers are served in the order in which they reach the
// store, and those that reach it in one commit in any order. It is not reentrant.
//
// It returns the error of work. If work was told to stop, Lock fails with the cause even
// if work returns nil: [ErrTermLost], [ErrHandover] if an operator has asked for that, or
// the error of ctx. If work was never called, the error is [ErrLocked], that of ctx, or
// the store's. If work panics, the lock is free only after its lease.
func (g *Group) Lock(ctx context.Context, config LockConfig, work func(ctx context.Context, term *Term) error) error {
	m, err := g.NewMember(Config{
		ID: config.ID, Lease: config.Lease, StopTimeout: config.StopTimeout, OnOverrun: config.OnOverrun, Once: true, Wait: config.Wait,
	})
	if err != nil {
		return err
	}
	return m.Run(ctx, work)
}

// runOnce is Run for one term.
func (m *Member) runOnce(ctx context.Context, work func(context.Context, *Term) error) error {
	standing, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	// Whichever comes first decides, so that giving up never stops work that has begun.
	var decided atomic.Bool
	waiting, stopWaiting := context.WithCancel(standing)
	var looking sync.WaitGroup
	defer looking.Wait()
	defer stopWaiting()
	if m.config.Wait != 0 {
		looking.Go(func() {
			if !retry.Sleep(waiting, m.config.Wait) {
				return
			}
			if refusal := m.awaitRefusal(waiting); waiting.Err() == nil && decided.CompareAndSwap(false, true) {
				giveUp(refusal)
			}
		})
	}
	worked := false
	err := m.run(standing, func(term *Term) (Outcome, error) {
		if worked = decided.CompareAndSwap(false, true); !worked {
			return Outcome{Clean: true, Leave: true, Reason: "the wait was given up"}, nil
		}
		stopWaiting()
		outcome, err := lockOutcome(ctx, term, work(term.ctx, term))
		outcome.Leave = true
		return outcome, err
	})
	if err == nil && !worked {
		return context.Cause(standing)
	}
	return err
}

// lockOutcome returns what the result of its work means for a term, and for the caller of Lock.
func lockOutcome(ctx context.Context, term *Term, result error) (Outcome, error) {
	if outcome, ok := errors.AsType[Outcome](result); ok {
		return outcome, nil
	}
	// After a freeze, the clock knows of the loss before the context does.
	cause := cmp.Or(term.Check(), context.Cause(term.ctx))
	if errors.Is(cause, ErrLeaving) || cause == nil && errors.Is(result, ctx.Err()) {
		cause = ctx.Err()
	}
	switch {
	case cause == nil && result == nil:
		return Outcome{Clean: true, Reason: reasonFinished}, nil
	case cause != nil && (result == nil || errors.Is(result, context.Canceled) || errors.Is(result, cause) || errors.Is(result, ErrLeaving)):
		return Outcome{Clean: true}, cause
	case cause != nil:
		result = fmt.Errorf("%w: %w", cause, result)
	}
	return Outcome{Reason: reasonFailed}, result
}

const (
	lookInterval = 50 * time.Millisecond
	// A store gets this long to answer in all, and never less than minLookTimeout for one look.
	lookTimeout, minLookTimeout = 4 * time.Second, time.Second
)

// awaitRefusal returns why the lock cannot be had now, unless ctx is done first. The lease
// of a holder that has died is waited out, or a caller that never waits would never get
// the lock again. So is that of a holder whom the store may have forgotten.
func (m *Member) awaitRefusal(ctx context.Context) error {
	g := m.group
	handle := g.store.Group(g.name, group.Options{})
	defer handle.Close()
	timeout := max(lookTimeout-max(m.config.Wait, 0), minLookTimeout)
	var failingSince time.Time
	for looking := true; looking; looking = retry.Sleep(ctx, lookInterval) {
		lookCtx, cancel := context.WithTimeout(ctx, timeout)
		seen, err := group.Retry(lookCtx, g.store, func() (format.Inspection, error) { return handle.InspectRecord(lookCtx) })
		cancel()
		state, _ := m.state.read()
		switch r := seen.Record; {
		case store.Permanent(err):
			return err
		case err != nil:
			return fmt.Errorf("%w; check that the store is up, or wait for longer", err)
		case r == nil || r.Process == m.process:
		case election.TimeLeft(seen) > 0:
			return fmt.Errorf("%w: %s holds %s; wait for longer", ErrLocked, r.ID, g.name)
		case m.fencePending.Load():
			return fmt.Errorf("%w: a fence is owed in %s; see the status", ErrLocked, g.name)
		case r.Policy.Paused:
			return fmt.Errorf("%w: %s is paused; resume it", ErrLocked, g.name)
		case r.Policy.Cordons(m.ID()):
			return fmt.Errorf("%w: %s is cordoned; uncordon it", ErrLocked, m.ID())
		}
		// A store that can be read but not written shows a free lock that cannot be had.
		switch {
		case state.StoreError == "":
			failingSince = time.Time{}
		case failingSince.IsZero():
			failingSince = time.Now()
		case time.Since(failingSince) >= timeout:
			return fmt.Errorf("%s: %s; check that the store has room and takes writes, or wait for longer", g.Store(), state.StoreError)
		}
	}
	return ctx.Err()
}
