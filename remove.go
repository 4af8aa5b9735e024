package baton

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

// Remove deletes a group with all that it stores, its tasks too. It refuses a group that has a member
// or a worker. A holder that is cut off has no registration, so unless the last term was released, Remove
// first watches the record for a lease, and refuses the group if that changes.
//
// Of a group that has been moved, it keeps the seal. If Remove is cut short, call it again.
func (g *Group) Remove(ctx context.Context) error {
	handle, err := g.open(nil)
	if err != nil {
		return err
	}
	defer handle.Close()
	if err := g.checkExists(ctx); err != nil && !errors.As(err, new(*format.SealedError)) {
		return err
	}
	for deleting := false; ; {
		slot, err := g.readSlot(ctx, handle)
		if err != nil || deleting && slot.Seal == nil && slot.Record == nil && !slot.Remnant {
			return err
		}
		if err := g.checkUnused(ctx, handle, slot); err != nil {
			return err
		}
		// Only a seal keeps a new member from taking a record whose values are being deleted.
		switch seal := slot.Seal; {
		case seal != nil && seal.Left != nil:
			err = handle.Seal(ctx, slot.Revision, *seal.Left)
		case seal == nil || seal.From != "":
			err = handle.Seal(ctx, slot.Revision, format.Seal{})
		default:
			deleting = true
			if err = handle.Remove(ctx, slot.Revision, seal.To != ""); err == nil {
				return nil
			}
		}
		if err := g.beforeRetry(ctx, err); err != nil {
			return err
		}
	}
}

// checkUnused fails unless nobody can be at work under the slot's revision.
func (g *Group) checkUnused(ctx context.Context, handle *group.Handle, slot group.Slot) error {
	if seal := slot.Seal; seal != nil && seal.To != "" && !seal.Copied {
		return fmt.Errorf("%s has the only whole copy of %s, whose move to %s has not ended; run baton move again first", g.Store(), g.name, seal.To)
	} else if seal != nil && seal.To == "" {
		// Once the copy is whole, the old store sends people here, and lets its own be removed.
		whole, err := hasMade(ctx, g, handle, seal.Move)
		if whole && seal.From != "" {
			return fmt.Errorf("%s may have the only copy of %s, whose move from %s has not ended; run baton move again first", g.Store(), g.name, seal.From)
		}
		return err
	}
	if err := g.checkEmpty(ctx, handle); err != nil || slot.Seal != nil {
		return err
	}
	if r := slot.Record; r != nil && r.Policy.LeftActive {
		return errors.New(leftActiveAdvice(r.ID))
	}
	lease := DefaultLease
	if slot.Record != nil {
		lease = slot.Record.Lease.Duration()
	}
	// A store that has just lost writes may show a release from before the present term.
	free := slot.Record != nil && slot.Record.State == format.Released || slot.Record == nil && !slot.Remnant
	if free && (!slot.Recovery.Lossy || slot.Recovery.Ago >= lease) {
		return nil
	}
	g.log.Warn("a member that is cut off may still be active, so waiting for its lease", "group", g.name, "wait", lease)
	for until := time.Now().Add(lease); time.Now().Before(until); {
		if !retry.Sleep(ctx, min(lease/8, time.Second)) {
			return fmt.Errorf("nothing is removed, as the time ran out before the lease of %v did (%w)", lease, ctx.Err())
		}
		now, err := g.readSlot(ctx, handle)
		if err != nil {
			return err
		}
		if now.Revision.Epoch != slot.Revision.Epoch || now.Revision.Version != slot.Revision.Version {
			return fmt.Errorf("the record of %s has changed, so a member may be at work; see the status, and stop it first", g.name)
		}
	}
	return g.checkEmpty(ctx, handle)
}

func (g *Group) checkEmpty(ctx context.Context, handle *group.Handle) error {
	ids, err := group.Retry(ctx, g.store, func() ([]string, error) { return handle.MemberIDs(ctx) })
	if err != nil {
		return err
	} else if len(ids) > 0 {
		return fmt.Errorf("%s has members, such as %s; stop them first", g.name, strings.Join(ids[:min(len(ids), 3)], ", "))
	}
	contents, err := group.Retry(ctx, g.store, func() (store.Contents, error) { return handle.Contents(ctx) })
	if err == nil && contents.Workers {
		return fmt.Errorf("%s has task workers; stop them first", g.name)
	}
	return err
}

func (g *Group) readSlot(ctx context.Context, handle *group.Handle) (group.Slot, error) {
	return group.Retry(ctx, g.store, func() (group.Slot, error) { return handle.ReadSlot(ctx) })
}

// beforeRetry returns a write's error if that is final. After any other, only a read can tell what became of the write.
func (g *Group) beforeRetry(ctx context.Context, err error) error {
	if err != nil && (store.Permanent(err) || !retry.Sleep(ctx, 20*time.Millisecond)) {
		return fmt.Errorf("%s: %w", g.Store(), err)
	}
	return nil
}
