package baton

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/retry"
)

// policyUpdate is the group at the moment that its policy was changed.
type policyUpdate struct {
	Status
	token int64
	// asked is set if a handover is pending.
	asked bool
}

// updatePolicy changes the policy by compare-and-swap, so that decide has seen all that
// its change applies to.
func (g *Group) updatePolicy(ctx context.Context, decide func(Status, *format.Policy) error) (policyUpdate, error) {
	handle, err := g.open(nil)
	if err != nil {
		return policyUpdate{}, err
	}
	defer handle.Close()
	var result policyUpdate
	// unconfirmed is an attempt whose reply was lost.
	var unconfirmed *policyUpdate
	err = retry.Do(ctx, retry.Backoff{First: time.Millisecond, Max: 20 * time.Millisecond}, func(err error) bool { return !errors.Is(err, errSwapFailed) }, func() error {
		seen, err := g.inspectForChange(ctx)
		if err != nil {
			return err
		}
		read, record := time.Now(), seen.Record
		// Asking again would move the role a second time.
		if u := unconfirmed; u != nil && u.asked && record.Token != u.token && record.Policy.Paused == u.Paused && slices.Equal(record.Policy.Cordoned, u.Cordoned) {
			result = *u
			return nil
		}
		status, policy := g.statusOf(seen), record.Policy
		if err := decide(status, &policy); err != nil {
			return err
		}
		if record.Foreign() && status.Active != nil && displaces(record.Policy, policy, record.ID) {
			return refuse("%s is %s; stop it, and a member takes over", record.ID, foreignHolder)
		}
		result = policyUpdate{Status: status, token: record.Token, asked: policy.Handover.Asked}
		if policy.Equal(record.Policy) {
			return nil
		}
		result.Paused, result.Cordoned = policy.Paused, policy.Cordoned
		switch err := swapPolicy(ctx, handle, seen.Inspection, read, policy); {
		case err == nil:
			return nil
		case store.Permanent(err):
			return fmt.Errorf("%s: %w", g.Store(), err)
		case !errors.Is(err, store.ErrConflict):
			unconfirmed = new(result)
		}
		return errSwapFailed
	})
	if errors.Is(err, errSwapFailed) {
		err = fmt.Errorf("%s did not confirm the change, which may have been made; check the status (%w)", g.Store(), ctx.Err())
	}
	return result, err
}

// foreignHolder describes a holder such as a candidate of client-go's.
const foreignHolder = "not a baton member, so it has no token and ignores handovers and cordons"

// displaces reports whether a change of policy asks the holder to give up the role.
func displaces(from, to format.Policy, holder string) bool {
	return to.Handover.Asked && to.Handover != from.Handover || to.Cordons(holder) && !from.Cordons(holder)
}

var errSwapFailed = errors.New("the swap has failed")

// swapPolicy puts a policy into the record that was seen at the time read.
func swapPolicy(ctx context.Context, handle *group.Handle, seen format.Inspection, read time.Time, policy format.Policy) error {
	record := seen.Record
	from, age := seen.Snapshot, seen.SinceRenewal()+time.Since(read)
	if seen.Age < 0 {
		age = record.Lease.Duration()
	}
	// An inspection can take longer than a renewal, so it may have been overtaken by one.
	if now, err := handle.Read(ctx, false); err == nil && now.Record != nil && now.Record.HeldBy(record.Process, record.Token) &&
		now.Record.Policy.Equal(record.Policy) && now.Record.Serial > record.Serial {
		from, age = now, time.Since(read)
	}
	_, err := handle.Swap(ctx, format.Swap{From: from, To: from.Record.WithPolicy(policy, age)})
	return err
}

// inspectForChange is inspect, but refuses a group that has no record.
func (g *Group) inspectForChange(ctx context.Context) (inspection, error) {
	seen, err := g.inspect(ctx)
	if err != nil || seen.Record != nil {
		return seen, err
	}
	if missing, ok := errors.AsType[*NoGroupError](g.checkExists(ctx)); ok {
		return seen, refusal(missing.Error())
	}
	return seen, refuse("%s has no record of a member of %s; start one first", g.store.Name(), g.Name())
}

// await returns the first status that is done.
func (g *Group) await(ctx context.Context, what string, done func(Status) bool) (Status, error) {
	for status, err := range g.watch(ctx, false) {
		if store.Permanent(err) || err == nil && done(status) {
			return status, err
		}
	}
	return Status{}, fmt.Errorf("the request stands, but gave up waiting for %s; see the status and the history (%w)", what, ctx.Err())
}
