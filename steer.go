package baton

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/outside"
	"github.com/baton-ha/baton/internal/store"
)

// steered is the group at the moment that its policy was changed.
type steered struct {
	Status
	token int64
	// asked is set if a handover is pending.
	asked bool
}

// steer changes the policy by compare-and-swap, so that decide has seen all that
// its change applies to.
func (g *Group) steer(ctx context.Context, decide func(Status, *format.Policy) error) (steered, error) {
	handle, err := g.inner().Open(nil)
	if err != nil {
		return steered{}, err
	}
	defer handle.Close()
	// unsure is an attempt whose reply was lost.
	var unsure *steered
	for {
		seen, err := g.inspect(ctx, handle)
		if err != nil {
			return steered{}, err
		}
		read, record := time.Now(), seen.Record
		if record == nil {
			return steered{}, g.refuseWithoutRecord(ctx)
		}
		// Asking again would move the role a second time.
		if unsure != nil && unsure.asked && record.Token != unsure.token && record.Policy.Paused == unsure.Paused && slices.Equal(record.Policy.Cordoned, unsure.Cordoned) {
			return *unsure, nil
		}
		status, policy := g.statusOf(seen), record.Policy
		if err := decide(status, &policy); err != nil {
			return steered{}, err
		}
		result := steered{Status: status, token: record.Token, asked: policy.Handover.Asked}
		if policy.Equal(record.Policy) {
			return result, nil
		}
		result.Paused, result.Cordoned = policy.Paused, policy.Cordoned
		// An inspection can take longer than a renewal, so it may have been overtaken by one.
		from, age := seen.Snapshot, seen.SinceRenewal()+time.Since(read)
		if seen.Age < 0 {
			age = record.Lease.Duration()
		}
		if now, err := handle.Read(ctx, false); err == nil && now.Record != nil && now.Record.HeldBy(record.Process, record.Token) &&
			now.Record.Policy.Equal(record.Policy) && now.Record.Serial > record.Serial {
			from, age = now, time.Since(read)
		}
		_, err = handle.Swap(ctx, format.Swap{From: from, To: from.Record.WithPolicy(policy, age)})
		switch {
		case err == nil:
			return result, nil
		case store.Permanent(err):
			return steered{}, fmt.Errorf("%s: %w", g.store().Name(), err)
		case ctx.Err() != nil:
			return steered{}, fmt.Errorf("%s did not confirm the change, which may have been made; check the status (%w)", g.store().Name(), ctx.Err())
		case !errors.Is(err, store.ErrConflict):
			unsure = &result
		}
	}
}

func (g *Group) refuseWithoutRecord(ctx context.Context) error {
	if missing, ok := errors.AsType[*outside.NoGroupError](g.inner().CheckExists(ctx)); ok {
		return refusal(missing.Error())
	}
	return refuse("%s has no record of a member of %s; start one first", g.store().Name(), g.Name())
}

// await returns the first status that is done.
func (g *Group) await(ctx context.Context, what string, done func(Status) bool) (Status, error) {
	for status, err := range g.Watch(ctx) {
		if store.Permanent(err) || err == nil && done(status) {
			return status, err
		}
	}
	return Status{}, fmt.Errorf("the request stands, but gave up waiting for %s; see the status and the history (%w)", what, ctx.Err())
}
