package sim

import (
	"slices"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/role"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

// progress is the judge's account of a term's life.
type progress struct {
	// toldToStop is set once the term's machine knows of a stop.
	toldToStop bool
	// fenced counts the fences that have succeeded.
	fenced int
	// activated is set once its service may be active, and promoted if its hook for that has succeeded.
	activated, promoted bool
	// demotionTried is set once its on-standby hook has ended.
	demotionTried bool
	// started is set once its work has started, and finished if that then ended well.
	started, finished bool
}

// demotions is the judge's account of a process's service.
type demotions struct {
	// undemoted is the token of the term whose promotion has not been undone, or zero.
	undemoted int64
	// everActivated is set once the process has promoted, which makes earlier processes' terms moot.
	everActivated bool
}

// told notes an event that a term's machine is about to get.
func (j *judge) told(p *process, event role.Event) {
	switch event := event.(type) {
	case role.Begin:
		p.term.toldToStop = event.Stopped != nil
	case role.Stop:
		// A term that was stopped before it began may have ended by now.
		if p.term != nil {
			p.term.toldToStop = true
		}
	case role.Inherit:
		if !p.everActivated && p.plan.steps.Demote {
			p.undemoted = event.Token
		}
	}
}

func (j *judge) hookEnded(p *process, step guard.Step, succeeded bool) {
	switch t := p.term; {
	case step == guard.StepStandby:
		if t != nil {
			t.demotionTried = true
		}
		if succeeded {
			p.undemoted = 0
		}
	case !succeeded:
	case step == guard.StepFence:
		t.fenced++
	default:
		t.promoted = true
	}
}

// checkAction holds a term's machine to the promises of package role.
func (j *judge) checkAction(p *process, action role.Action) {
	t := p.term
	switch action.(type) {
	case role.Fence, role.Promote, role.Serve:
		if t.toldToStop {
			j.fail("%s started a step after it was told to stop", p.name)
		}
	}
	switch action := action.(type) {
	case role.Promote:
		j.checkFenced(p)
		if t.activated, p.everActivated = true, true; p.plan.steps.Demote {
			p.undemoted = t.token
		}
	case role.Serve:
		j.checkFenced(p)
		j.started(p)
	case role.Demote:
		if !action.Retry && (t.working || t.held && !t.expired) {
			j.fail("%s demoted a service that was still at work", p.name)
		}
	case role.End:
		switch {
		case t.working:
			j.fail("%s ended a term while its work was running", p.name)
		case t.held && !t.expired:
			j.fail("%s ended a term under a hold", p.name)
		case t.activated && p.plan.steps.Demote && !t.demotionTried && p.plan.handsOff:
			t.finished = false
			j.checkPutOff(p)
		case t.activated && p.plan.steps.Demote && !t.demotionTried:
			j.fail("%s ended a term without a demotion", p.name)
		}
	}
}

func (j *judge) checkFenced(p *process) {
	if t := p.term; p.plan.steps.Fence && t.fenced < len(t.unfenced) {
		j.fail("%s went on before its fences had succeeded", p.name)
	}
}

// started fails if work starts unpromoted, or before the last work that ended badly has been fenced.
func (j *judge) started(p *process) {
	t, era := p.term, j.eras[p.term.era]
	if p.plan.steps.Promote && !t.promoted {
		j.fail("%s started its work before its promotion had succeeded", p.name)
	}
	if last := era.lastStarted; last != nil && !last.finished && !slices.ContainsFunc(t.unfenced, last.isNamedBy) {
		j.fail("%s was not told to fence %s", p.name, last.holder.Address)
	}
	t.started, t.activated, t.holder, era.lastStarted = true, true, format.Holder{ID: p.id(), Address: p.address(), Token: t.token}, t
}

// isNamedBy needs the token too, or an operator's mark for an earlier term would cover this one.
func (t *term) isNamedBy(h format.Holder) bool {
	return h.ID == t.holder.ID && h.Address == t.holder.Address && h.Token >= t.holder.Token
}

// checkDemoted holds back a takeover, and a sidecar's release, while the service may be active.
func (j *judge) checkDemoted(p *process, call election.Call) {
	switch {
	case call.Op != election.OpSwap || p.undemoted == 0 || call.Swap.To.Policy.LeftActive:
	case call.Swap.Takes():
		j.fail("%s stood while a demotion was pending", p.name)
	case call.Swap.Releases() && p.plan.kind == sidecar && call.Swap.To.Token == p.undemoted:
		j.fail("%s released a service that may be active", p.name)
	}
}

// checkCommand fails if a guard lets its command outlive the term, whatever the member does.
func (j *judge) checkCommand(p *process) {
	if t := p.term; p.guard != nil && !p.guard.gone && t != nil && t.working && p.clock() >= t.deadlines.Expire {
		j.fail("%s's command outlived its term", p.name)
	}
}

func (j *judge) checkGuardsRelease(p *process) {
	switch t := p.term; {
	case t == nil:
		j.fail("%s's guard released a term that its member had ended", p.name)
	case t.working || p.guard.child != nil:
		j.fail("%s's guard released before the work had stopped", p.name)
	case t.held:
		j.fail("%s's guard released under a hold", p.name)
	case p.clock() >= t.deadlines.Expire:
		j.fail("%s's guard released a lapsed term", p.name)
	case p.plan.kind == sidecar && t.started && (!t.demotionTried || p.undemoted != 0):
		j.fail("%s's guard released a service that may be active", p.name)
	}
}
