package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
)

// updatePolicy changes the policy as an operator does: by a read and, later, a swap.
func (w *world) updatePolicy(delay time.Duration, change func(*format.Policy)) {
	seen := w.current()
	if seen.Record == nil {
		return
	}
	policy := seen.Record.Policy
	policy.Cordoned = slices.Clone(policy.Cordoned)
	change(&policy)
	swap, era := format.Swap{From: seen, To: seen.Record.WithPolicy(policy, 0)}, w.judge.era()
	w.mend(delay, func() {
		// A restore would have broken the operator's connection.
		if !swap.UpdatesPolicy() || w.judge.era() != era {
			return
		}
		if _, err := w.admin.Swap(context.Background(), swap); err == nil {
			w.logf("POLICY %+v", policy)
			w.judge.PolicyChanges++
			w.remember()
		}
	})
}

// liftRestrictions goes on, because a member may bring back a lost policy.
func (w *world) liftRestrictions() {
	w.updatePolicy(0, func(p *format.Policy) { p.Paused, p.HandsOff, p.Cordoned = false, false, nil })
	if w.now < w.healAt+2*w.plan.longest {
		w.after(w.plan.longest/8, w.liftRestrictions)
	}
}

func (p *process) setHealth(healthy bool) {
	p.whenAwake(func() {
		// The last word must win, however the thaw orders them.
		p.unhealthy = !healthy && p.now < p.illUntil
		p.step(election.Health{Healthy: !p.unhealthy})
	})
}

// checkPolicy holds a swap that the store has taken to the operator's word.
func (j *judge) checkPolicy(p *process, swap format.Swap) {
	from := swap.From.Record
	if from == nil || swap.To.State == format.Lost {
		return
	}
	was, is := from.Policy, swap.To.Policy
	if swap.Takes() {
		j.noteChoice(swap)
	}
	switch id := p.id(); {
	case was.Paused != is.Paused || !slices.Equal(was.Cordoned, is.Cordoned):
		j.fail("%s changed the operator's policy", p.name)
	case swap.UpdatesPolicy() && (was.Paused || from.Priority >= p.machine.Self.Priority):
		j.fail("%s preempted without the right to", p.name)
	case swap.UpdatesPolicy() && j.chosen[termName(*from)]:
		j.fail("%s undid an operator's handover", p.name)
	case swap.Takes() && was.LeftActive && from.ID != id:
		j.fail("%s took the role from %s, whose service was left active", p.name, from.ID)
	case swap.Takes() && was.Cordons(id):
		j.fail("%s took the role while cordoned", p.name)
	case swap.Takes() && was.Paused && from.ID != id && from.LastServed != id && was.Handover.To != id:
		j.fail("%s took the role from %s while paused", p.name, from.ID)
	}
}

func termName(r format.Record) string { return fmt.Sprint(r.Process, " ", r.Token) }

// noteChoice remembers whether a takeover gives the role to the member that an operator has asked for.
func (j *judge) noteChoice(takeover format.Swap) {
	from, id := takeover.From.Record, takeover.To.ID
	handover := from.Policy.Handover
	anyOther := handover.To == "" && (handover.Asked || from.State == format.Released && from.Reason == election.ErrHandover.Error())
	if j.chosen == nil {
		j.chosen = make(map[string]bool)
	}
	j.chosen[termName(takeover.To)] = !handover.Preempts && (handover.To == id || anyOther && from.ID != id)
}

// expectPriority wants the role to settle on the highest priority, if members preempt and no operator has chosen.
func (j *judge) expectPriority() {
	if j.plan.preemptAfter == 0 || j.violation != nil {
		return
	}
	j.runUntil(j.now + 3*(j.plan.preemptAfter+j.plan.longest))
	if leader := j.leader(); leader == nil || !j.chosen[termName(*j.current().Record)] && slices.ContainsFunc(j.hosts, leader.outrankedBy) {
		j.fail("the highest priority did not get the role")
	}
}

func (p *process) outrankedBy(other *process) bool {
	return other.machine.Self.Priority > p.machine.Self.Priority
}

// expectTargetedHandover wants the role to go at once to a target among any of the
// standbys or, if that freezes, to be kept for it for a lease and no longer.
func (j *judge) expectTargetedHandover() {
	leader, target := j.leader(), j.hosts[j.IntN(len(j.hosts))]
	if j.violation != nil || leader == target {
		return
	}
	leader.drain = 0
	asked, last, frozen := j.now, leader.term, j.chance(0.5)
	if frozen {
		target.frozenUntil = asked + 10*j.plan.longest
	}
	j.updatePolicy(0, func(p *format.Policy) { p.Handover = format.Handover{Asked: true, To: target.id()} })
	j.runWhile(asked+2*j.plan.longest, func() bool { return j.leader() == nil || j.leader().term == last })
	switch next, took := j.leader(), j.now-asked; {
	case next == nil:
		j.fail("no leader followed a handover to %s", target.name)
	case !frozen && (next != target || took > j.plan.shortest/8):
		j.fail("a handover to %s gave the role to %s after %v", target.name, next.name, took)
	case frozen && took < leader.lease*9/10:
		j.fail("%s took the role that was kept for %s", next.name, target.name)
	}
}
