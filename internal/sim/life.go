package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/role"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

var errHookFailed = errors.New("the hook failed")

// life drives the real machine of package role, as a member's runner does. It plays
// the hooks and the work itself, or has the guard run them.
type life struct {
	role     *role.Machine
	roleTick timer
	// inbox holds the machine's events in order, and busy is set while it is being emptied.
	inbox []role.Event
	busy  bool
	// retrying is set while a demotion is under way between terms.
	retrying bool
}

func (p *process) newRole() *role.Machine {
	// The backoffs are scaled to the lease, and so short that none outlasts the healing by much.
	return role.New(role.Config{
		Steps: p.plan.steps, Finish: p.plan.kind != library, TakeoverDelay: p.plan.takeoverDelay, HandsOff: p.plan.handsOff,
		FirstBackoff: p.lease / 16, MaxBackoff: p.lease/16 + p.lease/120,
	})
}

// feed gives the machine events, unless either machine is in the middle of a step.
func (p *process) feed(events ...role.Event) {
	if p.inbox = append(p.inbox, events...); p.busy {
		return
	}
	p.busy = true
	for len(p.inbox) > 0 && !p.blocked(p.inbox[0]) {
		event := p.inbox[0]
		p.inbox = slices.Delete(p.inbox, 0, 1)
		if begin, ok := event.(role.Begin); ok && p.term.stopped {
			begin.Stopped = election.ErrTermLost
			event = begin
		}
		p.judge.told(p, event)
		for _, action := range p.role.Step(p.clock(), event) {
			if p.trace != nil {
				p.logf("%s => %s, after %s", p.name, describe(action), describe(event))
			}
			p.judge.checkAction(p, action)
			p.act(action)
		}
	}
	p.busy = false
	p.roleTick.set(p, p.role.Wake(), func() { p.answer(role.Tick{}) })
}

// blocked reports whether an event must wait for a retry, which occupies a real runner.
func (p *process) blocked(event role.Event) bool {
	switch event.(type) {
	case role.Begin, role.Join:
		return p.retrying
	}
	return false
}

// answer is feed for what happens later. Like a real runner, it looks at the clock first.
func (p *process) answer(event role.Event) {
	p.whenAwake(func() {
		if p.term != nil && !p.term.expired && !p.valid() {
			p.step(election.Tick{})
		}
		if _, done := event.(role.Done); done && p.retrying {
			p.retrying, p.inbox = false, slices.Insert(p.inbox, 0, event)
			p.feed()
		} else {
			p.feed(event)
		}
	})
}

func (p *process) act(action role.Action) {
	switch t := p.term; action := action.(type) {
	case role.Fence:
		p.runHook(guard.Request{Kind: guard.RequestStart, Step: guard.StepFence})
	case role.Promote:
		if p.plan.steps.Promote {
			p.runHook(guard.Request{Kind: guard.RequestStart, Step: guard.StepActivate})
		} else {
			p.feed(role.Done{})
		}
	case role.Serve:
		if action.Announce {
			p.step(election.Started{})
		}
		t.held = p.happens(0.3)
		if p.guard != nil {
			p.request(guard.Request{Kind: guard.RequestStart, Step: guard.StepCommand})
		} else {
			t.working = true
		}
	case role.Drain:
		t.draining = true
		p.feed(t.holds())
	case role.Demote:
		if p.retrying = action.Retry; action.Retry {
			p.runHook(guard.Request{Kind: guard.RequestRetryStandby, Step: guard.StepStandby})
		} else {
			p.runHook(guard.Request{Kind: guard.RequestFinish, Step: guard.StepStandby, Activated: true})
		}
	case role.Finish:
		p.finish(action.Outcome)
	case role.End:
		t.expired = true
	case role.Report:
		for _, event := range action.Events {
			p.step(event)
			if _, ended := event.(election.WorkEnded); ended {
				p.term = nil
			}
		}
	}
}

func (p *process) runHook(request guard.Request) {
	if p.guard != nil {
		p.request(request)
		return
	}
	p.mend(p.drawHookTime(), func() {
		var result role.Done
		if p.happens(0.3) {
			result.Err = errHookFailed
		}
		p.judge.hookEnded(p, request.Step, result.Err == nil)
		p.answer(result)
	})
}

func (p *process) drawHookTime() time.Duration {
	if !p.faulty() {
		return 0
	}
	return p.upTo([]time.Duration{p.lease / 10, p.lease}[p.IntN(2)])
}

func (p *process) drawDrain() time.Duration {
	if !p.faulty() {
		return p.drain
	}
	return p.upTo([]time.Duration{0, p.lease / 10, p.lease, (stopTimeoutLeases + 2) * p.lease}[p.IntN(4)])
}

// stopWork tells the work, and the job under a hold, to stop.
func (p *process) stopWork(t *term) {
	p.mend(p.drawDrain(), func() {
		if t.held {
			t.held = false
			p.whenAwake(func() {
				if p.term == t && t.draining {
					p.answer(t.holds())
				}
			})
		}
		if p.guard == nil {
			p.endWork(t)
		}
	})
	if p.guard != nil && p.awaiting.Step == guard.StepCommand {
		p.guard.step(guard.Request{Kind: guard.RequestStop})
	}
}

// endWork makes the work end, if it is running.
func (p *process) endWork(t *term) {
	if p.guard != nil {
		p.guard.endCommand()
		return
	}
	p.whenAwake(func() {
		if t.working {
			t.working, t.finished = false, !p.happens(0.2)
			p.answer(role.Returned{Outcome: role.Outcome{Clean: t.finished, Backoff: !t.finished}})
		}
	})
}

func (t *term) holds() role.Holds {
	if t.held {
		return role.Holds{Open: 1}
	}
	return role.Holds{}
}

// inherit stands for the search of the history, which finds what the host's last process left.
func (p *process) inherit(last *process) {
	p.mend(p.upTo(p.lease), func() {
		if p.plan.handsOff && !p.dead && !p.machine.Status().Joined {
			p.after(p.lease/16, func() { p.inherit(last) })
		} else {
			p.answer(role.Inherit{Token: last.undemoted})
		}
	})
}
