//go:build linux || darwin

package guard

import (
	"context"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/supervisor/proc"
	"github.com/baton-ha/baton/internal/support/clock"
)

// running is the step that a guard is in.
type running struct {
	step Step
	// process is nil if the step has none.
	process *proc.Child
	// jobs are those under way, by ID. It is nil in a step that takes none.
	jobs   map[uint64]*guardedJob
	ending ExitStatus
	// killAt follows a TERM, and limit is a hook's time limit.
	killAt, limit time.Duration
	// awaited is closed when the process has exited or, after a stop, all its descendants too.
	awaited <-chan struct{}
	// stopAwaiting ends the wait for those descendants.
	stopAwaiting context.CancelFunc
	// earlier are the processes that hooks had left running when the step began.
	earlier []int
	// alone is set once all that is not of this step has been killed.
	alone bool
	// repeated is set for an on-standby hook between terms.
	repeated bool
	// gone is set once the killing has begun, and tells whether it succeeded.
	gone chan bool
}

// WithVariables returns env with the given variables added or replaced.
func WithVariables(env []string, variables ...string) []string {
	kept := slices.DeleteFunc(slices.Clone(env), func(inherited string) bool {
		name, _, _ := strings.Cut(inherited, "=")
		return slices.ContainsFunc(variables, func(v string) bool { return strings.HasPrefix(v, name+"=") })
	})
	return append(kept, variables...)
}

func (g *guard) start(step Step, variables []string) {
	g.launch(&running{step: step}, WithVariables(g.term.env, variables...))
}

func (g *guard) repeatStandby(variables []string) {
	g.launch(&running{step: StepStandby, alone: true, repeated: true}, variables)
}

func (g *guard) launch(r *running, variables []string) {
	g.running, r.killAt, r.limit = r, election.Never, election.Never
	spec := proc.Spec{Env: WithVariables(os.Environ(), variables...), ParentDeath: syscall.SIGKILL}
	step, command := r.step, g.Command
	if step == StepCommand {
		if r.earlier = g.reaper.Orphans(); g.Jobs {
			r.jobs = make(map[uint64]*guardedJob)
		}
		if spec.Group = g.ProcessGroup; command.Empty() {
			return
		}
	} else {
		script := g.Hooks.script(step)
		if step == StepStandby && (script == "" || !g.term.activated && !r.repeated) {
			g.stopLeftovers()
			return
		}
		command, r.limit = Shell(script), clock.Now()+g.Hooks.Timeout
		// Stdin and stdout are the command's.
		spec.Files = []*os.File{g.null, os.Stderr, os.Stderr}
	}
	spec.Path, spec.Args = command.Path, command.Args
	start := g.watchdog.Start
	if step == StepStandby {
		start = g.reaper.Start
	}
	var err error
	if r.process, err = start(spec); err != nil {
		r.ending = ExitStatus{Code: ExitCannotRun, Failure: err.Error()}
		g.killAll()
		return
	}
	r.awaited = r.process.Exited
	g.report(Event{Started: r.process.PID})
}

func (g *guard) nextDeadline() time.Duration {
	switch r, t := g.running, g.term; {
	case r == nil && t.open && t.activated && t.last == nil:
		return t.deadlines.Stop
	case r == nil || r.gone != nil:
		return election.Never
	case r.step == StepStandby && r.alone:
		return r.limit
	case r.step == StepStandby || r.ending.Asked:
		return min(r.limit, r.killAt, t.deadlines.Expire-t.lead)
	default:
		return min(r.limit, t.deadlines.Stop)
	}
}

func (g *guard) enforceDeadlines() {
	switch r, now := g.running, clock.Now(); {
	case r == nil || now < g.nextDeadline():
	case now >= r.limit:
		r.ending.TimedOut = true
		g.killAll()
	case r.step == StepStandby && r.stopAwaiting == nil:
		// This hook must run even after the term, but nothing else may.
		r.alone = true
		g.watchdog.Sweep()
	case r.ending.Asked || r.step == StepStandby:
		g.killLate()
	default:
		g.askToStop()
	}
}

// stoppable returns the running step, unless it is the last one or already being killed.
func (g *guard) stoppable() *running {
	if r := g.running; r != nil && r.gone == nil && r.step != StepStandby {
		return r
	}
	return nil
}

func (g *guard) askToStop() {
	r := g.stoppable()
	if r == nil || r.ending.Asked {
		return
	}
	r.ending.Asked, r.killAt = true, clock.Now()+g.StopTimeout
	switch {
	case r.jobs != nil:
		g.stopJobs()
	case r.process == nil:
		g.stepEnded()
	case r.step == StepCommand:
		r.process.Signal(syscall.SIGTERM)
		// A command stopped by Ctrl-Z cannot act on TERM.
		r.process.Signal(syscall.SIGCONT)
		g.terminateOrphans()
	default:
		r.process.SignalGroup(syscall.SIGTERM)
	}
}

// terminateOrphans gives the step's descendants their TERM, and what is left of its time.
func (g *guard) terminateOrphans() {
	r, ended := g.running, make(chan struct{})
	ctx, cancel := context.WithCancel(context.Background())
	r.awaited, r.stopAwaiting = ended, cancel
	group, earlier := r.group(), r.earlier
	go func() {
		defer close(ended)
		if len(earlier) > 0 {
			// The command may need what a hook has started, to its very end.
			g.reaper.TerminateOrphans(ctx, group, func(pid int) proc.Treatment {
				if slices.Contains(earlier, pid) {
					return proc.Ignore
				}
				return proc.Terminate
			})
		}
		g.reaper.TerminateOrphans(ctx, group, func(int) proc.Treatment { return proc.Terminate })
	}()
}

// stopLeftovers ends a term's last step. What hooks have left running gets TERM, if there is time.
func (g *guard) stopLeftovers() {
	r := g.running
	if r.alone || g.orphaned || g.reaper.Idle() {
		g.killAll()
		return
	}
	r.limit, r.killAt = election.Never, clock.Now()+g.StopTimeout
	g.terminateOrphans()
}

func (r *running) group() int {
	if r.process == nil {
		return 0
	}
	return r.process.PID
}

func (g *guard) killLate() {
	switch r := g.running; {
	case r == nil || r.gone != nil:
	case r.step == StepStandby && r.stopAwaiting != nil:
		// The hook itself has ended, and keeps its outcome.
		r.ending.Killed = true
		g.killAll()
	case r.step == StepStandby:
	case r.process == nil && r.jobs == nil:
		g.askToStop()
	default:
		r.ending.Asked, r.ending.Killed = true, true
		g.killAll()
	}
}

func (g *guard) processExited() {
	switch r := g.running; {
	case r.ending.Asked || r.stopAwaiting != nil:
		g.killAll()
	case r.step == StepStandby:
		g.stopLeftovers()
	case r.step != StepCommand && r.process.ExitCode() == 0:
		g.stepEnded()
		g.liftIdleDeadline()
	case r.step != StepCommand:
		g.killAll()
	case clock.Now() >= g.term.deadlines.Stop:
		// The member has sent the TERM while this process was frozen.
		g.askToStop()
	case g.Terminal || r.process.ExitCode() == exitInterrupted || r.process.ExitCode() == exitTerminated:
		// Ctrl-C and some service managers signal the command and baton together, and the
		// command may be the quicker to act on it. Its descendants must still get their time.
		r.awaited = nil
		g.report(Event{Interrupted: true})
	default:
		g.killAll()
	}
}

// liftIdleDeadline keeps the kernel from killing a guard that has nothing left to kill.
func (g *guard) liftIdleDeadline() {
	if g.reaper.Idle() {
		g.watchdog.Fire()
	}
}

// killAll works in the background, so that pings are answered meanwhile.
func (g *guard) killAll() {
	r, gone := g.running, make(chan bool)
	if r.gone = gone; r.stopAwaiting != nil {
		r.stopAwaiting()
	}
	g.watchdog.Fire()
	group := r.group()
	go func() { gone <- KillAll(g.reaper, group) == nil }()
}

// KillAll is the reaper's, within KillTimeout.
func KillAll(reaper *proc.Reaper, group int) error {
	ctx, cancel := context.WithTimeout(context.Background(), KillTimeout)
	defer cancel()
	return reaper.KillAll(ctx, group)
}

func (g *guard) stepEnded() {
	r := g.running
	if g.running = nil; r.process != nil {
		r.ending.Code = r.process.ExitCode()
	}
	if r.step == StepStandby && !r.repeated {
		*g.term.last = r.ending
	} else {
		g.report(Event{Ended: &r.ending})
	}
}
