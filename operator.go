package baton

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
)

var (
	// ErrNoActive means that the group has no active member.
	ErrNoActive = errors.New("no member is active")
	// ErrNotEligible means that an operator's action was refused, and nothing was
	// changed, because no member or not the one named could take the role.
	ErrNotEligible = errors.New("not eligible")
	// ErrUnclean means that an operator's action ended a term, but not cleanly:
	// its work may have been cut short. The action has taken effect all the same.
	ErrUnclean = errors.New("ended unclean")
)

// refusal is an explanation that matches ErrNotEligible.
type refusal string

func refuse(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }
func (r refusal) Error() string               { return string(r) }
func (refusal) Is(target error) bool          { return target == ErrNotEligible }

// Handover moves the role to the member with an ID or, if that is empty, to the
// next standby. It returns the successor once that has started its work, and an
// error too if that is not the one asked for, or [ErrUnclean] if the old term did not
// end clean. If ctx is done first, the request stands.
//
// A target that is absent, unhealthy or cordoned is refused. One that dies midway
// holds up the group for a lease at most. No member preempts the successor's term.
func (g *Group) Handover(ctx context.Context, to string) (Active, error) {
	before, err := g.updatePolicy(ctx, func(status Status, policy *format.Policy) (err error) {
		switch {
		case refuseUnderHandsOff(*policy) != nil:
			return refuseUnderHandsOff(*policy)
		case to == "" && status.Active == nil:
			return fmt.Errorf("%w in %s; name the member that should take the role", ErrNoActive, g.Name())
		case to == "":
			policy.Handover, err = handoverFrom(status, status.Active.ID)
		case status.Active != nil && status.Active.ID == to && !policy.Handover.Asked && !policy.Cordons(to):
		default:
			policy.Handover, err = format.Handover{Asked: true, To: to}, checkTarget(status, to)
		}
		return err
	})
	if err != nil {
		return Active{}, err
	}
	after, err := g.await(ctx, "a successor", func(s Status) bool {
		return s.Active != nil && !s.Active.Starting && (s.Active.Token > before.token || !before.asked)
	})
	switch {
	case err != nil:
		return Active{}, err
	case to != "" && after.Active.ID != to:
		err = fmt.Errorf("%s did not take the role, so it went to %s; see the history and %[1]s's log", to, after.Active.ID)
	case to == "" && after.Active.ID == before.Active.ID:
		err = fmt.Errorf("no standby took the role, so it went back to %s; see the history and the standbys' logs", after.Active.ID)
	}
	if before.asked {
		err = errors.Join(err, g.checkEnd(ctx, before.Active, after))
	}
	return *after.Active, err
}

// checkEnd fails unless a term that an operator has ended is known to have ended clean.
func (g *Group) checkEnd(ctx context.Context, term *Active, now Status) error {
	if term == nil {
		return nil
	}
	outcome := term.ID + " is no longer active"
	if now.Active != nil {
		outcome = fmt.Sprintf("%s is active, with token %d", now.Active.ID, now.Active.Token)
	}
	history, present, err := g.terms(ctx)
	if err != nil {
		return fmt.Errorf("%s, but how %s's term ended could not be read; see the history (%w)", outcome, term.ID, err)
	}
	switch i := slices.IndexFunc(history, func(e format.HistoryEntry) bool { return e.Covers(term.ID, term.Token) }); {
	case i < 0 || term.Token == present:
		return fmt.Errorf("%s, but the history does not say how %s's term ended; see its log", outcome, term.ID)
	case !history[i].Clean:
		return fmt.Errorf("%s, but %s's term %w: %s; its work may have been cut short, so see its log", outcome, term.ID, ErrUnclean, history[i].Reason)
	}
	return nil
}

// CordonOptions are those of [Group.Cordon].
type CordonOptions struct {
	// Force allows an ID that is absent, or whose cordon leaves no eligible member.
	Force bool
	// Reason is shown in the status, with who cordoned and when. It is one line of up to 500 bytes.
	Reason string
}

// Cordon keeps the role from the member with an ID, through its restarts, until
// [Group.Uncordon]. If that member is active, Cordon returns once a successor has
// started its work, or with [ErrNoActive] if none is left; and with [ErrUnclean] if
// the member's term did not end clean. If it fails or ctx is done first, the cordon stands.
func (g *Group) Cordon(ctx context.Context, id string, options CordonOptions) error {
	if err := format.ValidateID(id); err != nil {
		return err
	}
	note, err := newNote(options.Reason)
	if err != nil {
		return err
	}
	storeNote := g.noteOnce(ctx, group.CordonNote(id), note)
	var last bool
	before, err := g.updatePolicy(ctx, func(status Status, policy *format.Policy) error {
		handover, noSuccessor := handoverFrom(status, id)
		last = noSuccessor != nil
		switch {
		case policy.Cordons(id):
			return storeNote(true)
		case refuseUnderHandsOff(*policy) != nil && (status.HandsOff == id || status.Active != nil && status.Active.ID == id):
			return refuseUnderHandsOff(*policy)
		case len(policy.Cordoned) >= format.MaxCordons:
			return fmt.Errorf("%d IDs are cordoned, which is the limit; uncordon those that are gone", format.MaxCordons)
		case options.Force:
		case !status.has(id):
			return refuse("%s has no member %q; check the ID in the status, or force the cordon for a host that is down", g.Name(), id)
		case last:
			return refuse("no other member of %s could take the role; add or uncordon one, or force the cordon", g.Name())
		}
		policy.Cordoned = append(slices.Clone(policy.Cordoned), id)
		if policy.Handover.To == id || status.Paused && status.Active != nil && status.Active.ID == id {
			policy.Handover = handover
		}
		return storeNote(false)
	})
	if err != nil || before.Active == nil || before.Active.ID != id {
		return err
	}
	after, err := g.await(ctx, "a successor", func(s Status) bool {
		_, noSuccessor := handoverFrom(s, id)
		return s.Active == nil && (last || noSuccessor != nil) || s.Active != nil && s.Active.ID != id && !s.Active.Starting
	})
	if err != nil {
		return err
	}
	if after.Active == nil && !last && !options.Force {
		err = fmt.Errorf("%s is cordoned, but its standbys have failed or gone, so %w; uncordon it, or start another member", id, ErrNoActive)
	}
	if unclean := g.checkEnd(ctx, before.Active, after); unclean != nil {
		err = errors.Join(err, fmt.Errorf("the cordon stands, and %w", unclean))
	}
	return err
}

// Uncordon lets the member with an ID hold the role again. It does not move the role.
func (g *Group) Uncordon(ctx context.Context, id string) error {
	before, err := g.updatePolicy(ctx, func(status Status, policy *format.Policy) error {
		if !policy.Cordons(id) && !status.has(id) {
			return refuse("%s has no member or cordon %q; check the ID in the status", g.Name(), id)
		}
		policy.Cordoned = slices.DeleteFunc(slices.Clone(policy.Cordoned), func(cordoned string) bool { return cordoned == id })
		return nil
	})
	if _, noted := before.CordonNotes[id]; noted && err == nil {
		g.dropNote(ctx, group.CordonNote(id))
	}
	return err
}

// Pause switches failover off: until [Group.Resume], the role goes to nobody but
// the ID that held it last, or a handover's target. If that target's hooks fail, it
// goes back. The lease still applies, so if the active member fails, the group
// stays without one.
func (g *Group) Pause(ctx context.Context) error { return g.PauseFor(ctx, "") }

// PauseFor is [Group.Pause] with a reason, as in [CordonOptions].
func (g *Group) PauseFor(ctx context.Context, reason string) error {
	note, err := newNote(reason)
	if err != nil {
		return err
	}
	storeNote := g.noteOnce(ctx, group.PauseNote, note)
	_, err = g.updatePolicy(ctx, func(status Status, policy *format.Policy) error {
		policy.Paused = true
		return storeNote(status.Paused)
	})
	return err
}

// Resume undoes [Group.Pause] and [Group.PauseHandsOff]. It is refused while a service that was left
// active has no term: start its member again, or stop the service and call [Group.MarkFenced].
func (g *Group) Resume(ctx context.Context) error {
	if err := g.endHandsOff(ctx); err != nil {
		return err
	}
	before, err := g.updatePolicy(ctx, func(_ Status, policy *format.Policy) error {
		if policy.HandsOff || policy.LeftActive {
			return refuse("%s has just been paused hands-off again; see the status", g.name)
		}
		policy.Paused = false
		return nil
	})
	if before.PauseNote != nil && err == nil {
		g.dropNote(ctx, group.PauseNote)
	}
	return err
}

func checkTarget(status Status, id string) error {
	problem := refuse("%s has no member %q; check the ID in the status", status.Group, id)
	for _, m := range status.Members {
		switch {
		case m.ID != id:
		case m.Cordoned:
			problem = refuse("%s is cordoned; uncordon it first", id)
		case !m.Healthy:
			problem = refuse("%s is unhealthy (%s); mend that first", id, m.Reason)
		default:
			return nil
		}
	}
	return problem
}

// handoverFrom returns the request that moves the role to any member but one.
func handoverFrom(status Status, id string) (format.Handover, error) {
	successors := slices.DeleteFunc(slices.Clone(status.Members), func(m MemberStatus) bool { return m.ID == id || m.Cordoned || !m.Healthy })
	switch {
	case len(successors) == 0:
		return format.Handover{}, refuse("%s has no healthy standby without a cordon; start or uncordon one", status.Group)
	case status.Paused:
		// A paused group does not move by itself.
		first := slices.MaxFunc(successors, func(a, b MemberStatus) int { return cmp.Compare(a.Priority, b.Priority) })
		return format.Handover{Asked: true, To: first.ID}, nil
	}
	return format.Handover{Asked: true}, nil
}
