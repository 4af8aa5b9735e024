package baton

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

// sealInTurn seals the record once its last term is over. Only the election can tell when that is, so
// this joins the group, asks for the role, and writes the seal in the place of its takeover. If it is cut
// short before, the role goes to a member as after any handover.
func (g *Group) sealInTurn(ctx context.Context, handle *group.Handle, slot group.Slot, seal format.Seal) error {
	quiet := Group{store: g.store, name: g.name, log: slog.New(slog.DiscardHandler)}
	config := Config{ID: format.MoverID}
	if slot.Record != nil {
		config.Lease = slot.Record.Lease.Duration()
	}
	mover, err := quiet.NewMember(config)
	if err != nil {
		return err
	}
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	mover.insteadOfTakeover = func(ctx context.Context, from format.Snapshot) error {
		seal := seal
		seal.Record = carried(from)
		err := handle.Seal(ctx, from.Revision, seal)
		if err == nil {
			stop(&format.SealedError{Seal: &seal})
		} else if store.Permanent(err) {
			stop(fmt.Errorf("%s: %w", g.Store(), err))
		}
		// The member has no term, whatever has become of the seal.
		return cmp.Or(err, store.ErrConflict)
	}
	left := make(chan struct{})
	go func() {
		defer close(left)
		stop(mover.Run(running, func(context.Context, *Term) error { return nil }))
	}()
	defer func() { stop(nil); <-left }()
	for pause := 5 * time.Millisecond; err == nil && retry.Sleep(running, pause); pause = min(pause*2, 250*time.Millisecond) {
		// An absent target would be passed over. A takeover by another clears the request.
		if mover.State().Joined {
			_, err = g.updatePolicy(running, func(_ Status, policy *format.Policy) error {
				if policy.Cordons(format.MoverID) {
					return fmt.Errorf("the ID %s is cordoned; uncordon it first", format.MoverID)
				}
				policy.Handover = format.Handover{Asked: true, To: format.MoverID}
				return refuseUnderHandsOff(*policy)
			})
		}
	}
	if err = cmp.Or(context.Cause(running), err); errors.As(err, new(*format.SealedError)) {
		return nil
	} else if ctx.Err() != nil {
		return fmt.Errorf("gave up waiting for the active member of %s to stop; see the status, and run the move again (%w)", g.name, ctx.Err())
	}
	return err
}

// carried returns the record for the new store, which cannot see that the old one may have lost writes since the last term.
func carried(from format.Snapshot) *format.Record {
	record, now := from.Record.Carried(), time.Now()
	if from.Recovery.Lossy && record.Updated.Before(now.Add(-from.Recovery.Ago)) {
		record.Loss = max(record.Loss+1, now.UnixMilli())
	}
	return &record
}
