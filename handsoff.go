package baton

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
)

// PauseHandsOff is [Group.PauseFor], after which the active member does not call [Config.OnStandby]
// when its term ends. So it can be restarted while its service stays active. Until [Group.Resume],
// no other member can take the role, not even by a handover, and no term ends clean.
//
// It returns once the active member has agreed, which needs [Config.HandsOff].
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
	after, err := g.await(ctx, "the active member to agree", func(s Status) bool { return s.HandsOff != "" || s.Active == nil || !s.Paused })
	if err == nil && after.HandsOff == "" {
		err = errors.New("the term or the pause ended before the active member had agreed, so its service is demoted as usual; see the status")
	}
	return err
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
