package sim

// These are the mutants of a term's machine, numbered by its promises, and of the guard's.
func init() {
	const life, guard, steps = "role/machine.go", "supervisor/guard/machine.go", "supervisor/guard/steps.go"
	mutants = append(mutants, []mutant{
		{"term 1: fencing only the first holder", life, "t.toFence = t.toFence[1:]", "t.toFence = nil", "before its fences"},
		{"term 1: going on after a failed hook", life, "case result.Err == nil:", "case result.Err == nil || cause == nil:", "before its promotion"},
		{"term 2: going on after a stop", life, "case t.Stopped != nil:", "case t.Stopped != nil && m.stage == delaying:", "after it was told to stop"},
		{"term 3: not undoing a failed promotion", life, "m.Demote && t.reached >= promoting", "m.Demote && t.reached == serving", "without a demotion"},
		{"term 4: not waiting for the holds", life, "if open && !t.expired {", "if false {", "under a hold"},
		{"term 4: not waiting for the work", life, "m.term.Stopped = event.Cause", "if m.term.Stopped = event.Cause; m.stage == serving {\nm.windUp(Outcome{})\n}", "while its work was running"},
		{"term 4: releasing what may go on", life, "if outcome.NoRelease {", "if false {", "released a service"},
		{"term 5: standing after a failed demotion", life, "[]election.Event{election.Suspend{Suspended: m.Pending()}}", "[]election.Event{}", "demotion was pending"},
		{"term 5: forgetting a demotion on leaving", life, "election.Join{}, election.Suspend{Suspended: m.Pending()}", "election.Join{}", "demotion was pending"},
		{"term 5: standing beside an inherited demotion", life, "m.emit(Inherited{token})\n\t\tm.report(election.Suspend{Suspended: m.Pending()})", "", "demotion was pending"},
		{"term 5: staying out after a successful retry", life, "m.report(election.Suspend{})", "", "no leader"},

		{"guard: releasing under a hold", guard, " && m.member != memberDeadUnderHold", "", "guard released under a hold"},
		{"guard: releasing a lapsed term", guard, " && now < c.Expire", "", "guard released a lapsed term"},
		{"guard: releasing a sidecar that is not demoted", guard, "stopped := t.demoted ||", "stopped := true ||", "guard released a service"},
		{"guard: releasing what the member may have released", guard, "if t.state == termClosed {", "if false {", "its member had ended"},
		{"guard: releasing before the command is dead", guard, "if m.step.state == stepIdle {", "if m.step.state == stepIdle || m.member >= memberDead {", "before the work had stopped"},
		{"guard: leaving the deadline to the member", steps, "return min(s.timeout, t.deadlines.Stop)", "return s.timeout", "outlived its term"},
		{"guard: granting the stop timeout past the lease", steps, "min(s.timeout, s.killAt, lastMoment)", "min(s.timeout, s.killAt)", "outlived its term"},
	}...)
}
