//go:build linux || darwin

package guard

import (
	"context"
	"encoding/gob"
	"os"
	"slices"
	"syscall"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/supervisor/proc"
	"github.com/baton-ha/baton/internal/support/clock"
)

// loop gives a Machine its inputs, and carries out its actions. It writes no log while
// a command runs, because a full pipe must not delay a kill.
type loop struct {
	config Config
	reaper *proc.Reaper
	// watchdog starts all that must end with the term, which is all but the on-standby hook.
	watchdog *proc.Watchdog
	null     *os.File

	inputs chan Input
	// answers were known at once, and come before any other input.
	answers []Input
	// outbox keeps a frozen member, which reads nothing, from delaying a kill.
	outbox []Event
	jobs   map[uint64]*job
	step   stepProcesses
	// cleaner is set before the MemberDied.
	cleaner *cleaner
}

// stepProcesses are those of the latest step.
type stepProcesses struct {
	name Step
	// child is nil, and group zero, if the step has no process of its own.
	child *proc.Child
	group int
	// earlier are the processes that hooks had left running when the command began.
	earlier []int
	// exited and orphansGone are nil unless the machine is waiting for them.
	exited, orphansGone <-chan struct{}
	stopTerminating     context.CancelFunc
}

func (l *loop) receive(decoder *gob.Decoder, socket *socket) {
	for config := l.config; ; {
		var r Request
		if decoder.Decode(&r) != nil {
			l.cleaner = newCleaner(config)
			l.inputs <- MemberDied{HoldOpen: holdWasOpen(config.Holds)}
			return
		}
		if r.Kind == RequestTerm {
			config.Store.Servers = r.Servers
		}
		if r.HasOutput {
			r.Job.output = socket.takeFile()
		}
		l.inputs <- r
	}
}

func (l *loop) run(events chan<- Event) error {
	machine, alarm := NewMachine(l.config), clock.NewAlarm()
	for {
		input := l.next(events, alarm)
		if exit, ok := input.(JobExit); ok {
			delete(l.jobs, exit.ID)
		}
		for _, action := range machine.Step(clock.Now(), input) {
			switch a := action.(type) {
			case Exit:
				if a.Survivors {
					return proc.ErrSurvivors
				}
				return nil
			case CleanUp:
				l.cleaner.run(a)
				return nil
			}
			l.perform(action)
		}
		if r, ok := input.(Request); ok {
			// The job has its own copy, or was refused.
			r.Job.closeOutput()
		}
		if at := machine.Wake(); at != election.Never {
			alarm.Set(at)
		}
	}
}

// next waits for an input, and sends events meanwhile.
func (l *loop) next(events chan<- Event, alarm *clock.Alarm) (input Input) {
	for s := &l.step; len(l.answers) == 0; {
		var oldest Event
		var out chan<- Event
		if len(l.outbox) > 0 {
			oldest, out = l.outbox[0], events
		}
		select {
		case out <- oldest:
			l.outbox = l.outbox[1:]
		case <-alarm.C:
			return Tick{}
		case <-s.exited:
			l.noteExit()
		case <-s.orphansGone:
			s.orphansGone = nil
			return OrphansGone{}
		case input := <-l.inputs:
			if _, ok := input.(Killed); !ok {
				return input
			}
			l.noteExit()
			l.answers = append(l.answers, input)
		}
	}
	input, l.answers = l.answers[0], l.answers[1:]
	return input
}

func (l *loop) noteExit() {
	if l.step.exited != nil && l.step.child.HasExited() {
		l.step.exited = nil
		l.answers = append(l.answers, Exited{Code: l.step.child.Code})
	}
}

func (l *loop) perform(action Action) {
	switch s := &l.step; a := action.(type) {
	case Event:
		l.outbox = append(l.outbox, a)
	case StartStep:
		l.startStep(a)
	case StartJob:
		l.startJob(a)
	case StopJob:
		if job := l.jobs[a.ID]; job != nil {
			job.stop()
		}
	case Signal:
		if s.child != nil {
			s.child.Signal(a.Signal)
		}
	case Terminate:
		if s.name != StepCommand {
			s.child.SignalGroup(syscall.SIGTERM)
		} else {
			s.child.Terminate()
		}
	case TerminateOrphans:
		l.terminateOrphans()
	case Kill:
		l.kill()
	case KillOthers:
		l.watchdog.Sweep()
	case SetDeadline:
		l.watchdog.SetDeadline(a.At)
	case LiftIdleDeadline:
		if l.reaper.Idle() {
			l.watchdog.Fire()
		}
	}
}

func (l *loop) startStep(a StartStep) {
	l.step = stepProcesses{name: a.Step, stopTerminating: func() {}}
	spec := proc.Spec{Path: a.Command.Path, Args: a.Command.Args, Env: WithVariables(os.Environ(), a.Env...), ParentDeath: syscall.SIGKILL}
	if a.Step == StepCommand {
		l.step.earlier, spec.Group = l.reaper.Orphans(), l.config.ProcessGroup
	} else {
		// Stdin and stdout are the command's.
		spec.Files = []*os.File{l.null, os.Stderr, os.Stderr}
	}
	if a.Command.Empty() {
		return
	}
	start := l.watchdog.Start
	if a.Step == StepStandby {
		start = l.reaper.Start
	}
	child, err := start(spec)
	if err != nil {
		l.answers = append(l.answers, Exited{Code: ExitCannotRun, Failure: err.Error()})
		return
	}
	l.step.child, l.step.group, l.step.exited = child, child.PID, child.Exited
	l.outbox = append(l.outbox, Event{Started: child.PID})
}

// nothingRuns is false if it cannot be known. Without orphans to adopt, only a step's process group shows them.
func (l *loop) nothingRuns() bool {
	return l.reaper.Idle() && (proc.CanFindDescendants || l.step.group == 0)
}

func (l *loop) terminateOrphans() {
	if l.nothingRuns() || l.step.name == StepStandby && l.reaper.Idle() {
		l.answers = append(l.answers, OrphansGone{})
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	gone, group, earlier := make(chan struct{}), l.step.group, l.step.earlier
	l.step.orphansGone, l.step.stopTerminating = gone, cancel
	go func() {
		defer close(gone)
		if len(earlier) > 0 {
			// The command may need what a hook has started, to its very end.
			l.reaper.TerminateOrphans(ctx, group, func(pid int) proc.Treatment {
				if slices.Contains(earlier, pid) {
					return proc.Ignore
				}
				return proc.Terminate
			})
		}
		l.reaper.TerminateOrphans(ctx, group, func(int) proc.Treatment { return proc.Terminate })
	}()
}

// kill works in the background, so that pings are answered meanwhile.
func (l *loop) kill() {
	l.step.stopTerminating()
	l.step.orphansGone = nil
	if l.watchdog.Fire(); l.nothingRuns() {
		l.noteExit()
		l.answers = append(l.answers, Killed{})
		return
	}
	go func(group int) { l.inputs <- Killed{Survivors: KillAll(l.reaper, group) != nil} }(l.step.group)
}

// KillAll is the reaper's, within KillTimeout.
func KillAll(reaper *proc.Reaper, group int) error {
	ctx, cancel := context.WithTimeout(context.Background(), KillTimeout)
	defer cancel()
	return reaper.KillAll(ctx, group)
}
