package baton

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/support/retry"
)

// PauseHandsOff is [Group.PauseFor], after which the active member does not call [Config.OnStandby]
// when its term ends. So it can be restarted while its service stays active. Until [Group.Resume],
// no other member can take the role, not even by a handover, and no term ends clean.
//
// It returns once the active member has agreed, which takes a quarter of a lease, and needs [Config.HandsOff].
func (g *Group) PauseHandsOff(ctx context.Context, reason string) error {
	note, err := newNote(reason)
	if err != nil {
		return err
	}
	storeNote := g.noteOnce(ctx, group.PauseNote, note)
	_, err = g.updatePolicy(ctx, func(status Status, policy *format.Policy) error {
		if !policy.LeftActive {
			if err := checkHandsOff(status, *policy); err != nil {
				return err
			}
		}
		policy.Paused, policy.HandsOff = true, true
		return storeNote(status.Paused)
	})
	if err != nil {
		return err
	}
	return g.awaitLeftActive(ctx)
}

// awaitLeftActive waits for the renewal after the holder's answer. Only that shows that the holder,
// and whoever would demote for it, knows that the answer was stored.
func (g *Group) awaitLeftActive(ctx context.Context) error {
	var answer *format.Record
	for {
		seen, err := g.inspectForChange(ctx)
		if err != nil {
			return fmt.Errorf("the request stands, but the active member may not have agreed; see the status: %w", err)
		}
		switch r := seen.Record; {
		case !r.Policy.HandsOff || !seen.inTerm() && (answer != nil || !r.Policy.LeftActive):
			return errors.New("the term or the pause has ended meanwhile, so the service may have been demoted; see the status")
		case !seen.inTerm(), answer != nil && answer.OlderThan(*r):
			return nil
		case answer == nil && r.Policy.LeftActive:
			answer = r
		}
		retry.Sleep(ctx, min(seen.Record.Lease.Duration()/16, 250*time.Millisecond))
	}
}

func checkHandsOff(status Status, policy format.Policy) error {
	holder := slices.IndexFunc(status.Members, func(m MemberStatus) bool { return m.Role == RoleActive })
	switch outdated := status.Outdated(); {
	case len(outdated) > 0:
		return refuse("an older baton runs on %s, and would ignore this; upgrade it first", strings.Join(outdated, ", "))
	case holder < 0:
		return fmt.Errorf("%w in %s, so there is no service to leave active; use a plain pause", ErrNoActive, status.Group)
	case policy.Handover.Asked:
		return refuse("a handover is under way in %s; try again when it has ended", status.Group)
	case slices.Contains(status.SharedIDs, status.Active.ID):
		return refuse("several members have the ID %s, and any of them could take the role; give each its own", status.Active.ID)
	case !status.Members[holder].AllowsHandsOff:
		return refuse("%s cannot leave its service active: that takes a sidecar with no floating address, whose ID stays the same when it restarts; use a plain pause", status.Active.ID)
	}
	return nil
}

// refuseUnderHandsOff is for the commands that would end the term.
func refuseUnderHandsOff(policy format.Policy) error {
	if policy.HandsOff || policy.LeftActive {
		return refuse("the group is paused hands-off, so its service cannot be demoted; run baton resume first")
	}
	return nil
}

// endHandsOff returns once the active member would demote its service again. The pause stays
// until then, as a member of the first release heeds nothing else.
func (g *Group) endHandsOff(ctx context.Context) error {
	before, err := g.updatePolicy(ctx, func(status Status, policy *format.Policy) error {
		if policy.LeftActive && status.Active == nil {
			return refuse("%s", leftActiveAdvice(status.HandsOff))
		}
		policy.HandsOff = false
		return nil
	})
	if err != nil || before.HandsOff == "" {
		return err
	}
	after, err := g.await(ctx, "the active member to agree", func(s Status) bool { return s.HandsOff == "" || s.Active == nil })
	if err == nil && after.HandsOff != "" {
		err = refuse("%s", leftActiveAdvice(after.HandsOff))
	}
	return err
}

func leftActiveAdvice(id string) string {
	return fmt.Sprintf("%s has no term, but its service may still be active, as the group is paused hands-off; start that member again, or stop its service and run baton fenced %[1]q", id)
}

// releaseHandsOff takes an operator's word that the service which a member left active has stopped.
func (g *Group) releaseHandsOff(ctx context.Context, id string) error {
	_, err := g.updatePolicy(ctx, func(status Status, policy *format.Policy) error {
		if status.HandsOff != id || status.Active != nil {
			return refuse("%s is active, so there is nothing to mark; run baton resume", id)
		}
		policy.HandsOff, policy.LeftActive = false, false
		return nil
	})
	return err
}
