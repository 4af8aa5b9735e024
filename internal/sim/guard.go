package sim

import (
	"context"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/role"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

// supervision is the member's side of a guard, as in package supervisor.
type supervision struct {
	// guard is nil in a program that uses the library.
	guard *guardProcess
	// awaiting is the request whose end has yet to come.
	awaiting guard.Request
	// finished is set once the guard has finished the present term, and demoted if that went well.
	finished, demoted bool
	// outcome waits for that.
	outcome *role.Outcome
}

func (p *process) request(request guard.Request) {
	p.awaiting = request
	p.guard.step(request)
}

// stepEnded turns the guard's answer into the one that the term's machine waits for.
func (p *process) stepEnded(status guard.ExitStatus) {
	request, err := p.awaiting, status.HookError(0)
	p.awaiting = guard.Request{}
	if status.PutOff && !request.HandsOff {
		p.request(guard.Request{Kind: guard.RequestRetryStandby, Step: guard.StepStandby, Activated: true})
		return
	}
	if request.Kind == guard.RequestFinish || request.Activated {
		p.finished, p.demoted = true, err == nil
	}
	switch {
	case request.Step == guard.StepCommand:
		p.term.finished = !status.Killed && status.Code == 0
		p.answer(role.Returned{Outcome: role.Outcome{Clean: p.term.finished, Backoff: !status.Asked}})
	case p.outcome != nil:
		p.finish(*p.outcome)
	default:
		p.answer(role.Done{Err: err})
	}
}

func (p *process) finish(outcome role.Outcome) {
	if !p.finished {
		p.outcome = &outcome
		p.request(guard.Request{Kind: guard.RequestFinish, Step: guard.StepStandby, HandsOff: true})
		return
	}
	outcome.NoRelease = p.plan.kind == sidecar && !p.demoted
	p.finished, p.outcome = false, nil
	p.answer(role.Returned{Outcome: outcome})
}

// guardProcess drives the real machine of package guard, and plays the processes
// that it starts. It goes on while its member is frozen or dead.
type guardProcess struct {
	member  *process
	machine *guard.Machine
	tick    timer
	gone    bool
	// child is the process of the present step, or nil.
	child *child
	// terminating is set while the machine wants to hear that no orphan is left.
	terminating bool
}

type child struct {
	step guard.Step
	// term is the member's when it started.
	term *term
}

func (p *process) newGuard() *guardProcess {
	config := guard.Config{StopTimeout: stopTimeoutLeases * p.lease, Hooks: guard.Hooks{Fence: "hook", OnActive: "hook", Timeout: 2 * p.lease}}
	if p.plan.steps.Demote {
		config.Hooks.OnStandby = "hook"
	}
	if p.plan.kind == command {
		config.Command = guard.Shell("work")
	}
	return &guardProcess{member: p, machine: guard.NewMachine(config)}
}

func (g *guardProcess) step(input guard.Input) {
	p := g.member
	if g.gone {
		return
	}
	for _, action := range g.machine.Step(p.clock(), input) {
		if p.trace != nil {
			p.logf("%s's guard -> %s, after %s", p.name, describe(action), describe(input))
		}
		g.perform(action)
	}
	g.tick.set(p, g.machine.Wake(), func() { g.step(guard.Tick{}) })
}

func (g *guardProcess) perform(action guard.Action) {
	switch p, c := g.member, g.child; action := action.(type) {
	case guard.Event:
		if action.Ended != nil {
			p.after(0, func() { p.whenAwake(func() { p.stepEnded(*action.Ended) }) })
		}
	case guard.StartStep:
		if !action.Command.Empty() {
			g.start(action.Step)
		} else if t := p.term; action.Step == guard.StepStandby && p.plan.handsOff && t != nil && t.started {
			p.judge.checkPutOff(p)
		}
	case guard.Terminate:
		p.mend(p.drawDrain(), func() { g.exit(c, g.drawCode(0.2)) })
	case guard.TerminateOrphans:
		g.terminating = true
		p.after(0, g.checkOrphans)
	case guard.Kill:
		g.terminating = false
		p.after(p.upTo(p.lease/1000), func() {
			if c != nil {
				g.exit(c, guard.ExitKilled)
			}
			g.step(guard.Killed{})
		})
	case guard.CleanUp:
		if g.gone = true; action.Release {
			g.release(action)
		}
	}
}

func (g *guardProcess) start(step guard.Step) {
	p := g.member
	c := &child{step: step, term: p.term}
	if g.child = c; step == guard.StepCommand {
		c.term.working = true
	} else {
		p.mend(p.drawHookTime(), func() { g.exit(c, g.drawCode(0.3)) })
	}
}

func (g *guardProcess) drawCode(failures float64) int {
	if g.member.happens(failures) {
		return 1
	}
	return 0
}

func (g *guardProcess) endCommand() {
	if c := g.child; c != nil && c.step == guard.StepCommand {
		g.exit(c, g.drawCode(0.2))
	}
}

func (g *guardProcess) exit(c *child, code int) {
	if g.child != c || g.gone {
		return
	}
	if g.child = nil; c.step == guard.StepCommand {
		c.term.working = false
	} else {
		g.member.judge.hookEnded(g.member, c.step, code == 0)
	}
	g.step(guard.Exited{Code: code})
	g.checkOrphans()
}

func (g *guardProcess) checkOrphans() {
	if g.terminating && g.child == nil {
		g.terminating = false
		g.step(guard.OrphansGone{})
	}
}

// release is that of a guard whose member has died.
func (g *guardProcess) release(c guard.CleanUp) {
	p, ctx := g.member, context.Background()
	p.judge.checkGuardsRelease(p)
	if seen := p.current(); seen.Record != nil && seen.Record.HeldBy(p.name, c.Token) {
		release := format.Swap{From: seen, To: seen.Record.Release(p.wall(), false, c.Reason)}
		if _, err := p.admin.Swap(ctx, release); err == nil {
			p.judge.era().noteSwap(p, release)
		}
	}
}

// die ends the member. Its guard may survive that.
func (p *process) die(guardSurvives bool) {
	p.dead = true
	if p.guard != nil {
		p.guard.gone = !guardSurvives
		p.guard.step(guard.MemberDied{HoldOpen: p.term != nil && p.term.held})
	}
	// Its registration stays, and what it has sent may still arrive, until its session expires.
	p.mend(p.upTo(2*p.lease), func() {
		_ = p.client.Close()
		p.group.Close()
	})
}
