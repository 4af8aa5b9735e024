package guard

import (
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/election"
)

type stepState int

const (
	stepIdle stepState = iota
	stepRunning
	// stepAlone is an on-standby hook beside which nothing runs, so the term's expiry does not concern it.
	stepAlone
	// stepInterrupted is a command that has exited. The member will say whether it was told to stop.
	stepInterrupted
	// stepStopping waits for a hook, or for the jobs, to act on TERM.
	stepStopping
	// stepDraining waits for all descendants to act on TERM.
	stepDraining
	stepKilling
)

// step is the one that the guard is in. It is zero between steps.
type step struct {
	state  stepState
	name   Step
	status ExitStatus
	// timeout is when a hook has had its time, and killAt when a TERM has.
	timeout, killAt time.Duration
	// jobs are the IDs of those under way. It is nil in a step that takes none.
	jobs map[uint64]bool
	// process is set if the step has one of its own.
	process bool
}

func (m *Machine) start(now time.Duration, name Step, command Command, env []string) {
	s := step{state: stepRunning, name: name, timeout: election.Never}
	if name != StepCommand {
		if s.timeout = now + m.config.Hooks.Timeout; command.Empty() {
			command = Shell(m.config.Hooks.script(name))
		}
	} else if command = m.config.Command; m.config.Jobs {
		s.jobs = make(map[uint64]bool)
	}
	s.process = !command.Empty()
	m.step = s
	m.do(StartStep{name, command, env})
}

// Wake returns when the machine next needs a Tick, or election.Never.
func (m *Machine) Wake() time.Duration {
	s, t := m.step, m.term
	switch lastMoment := t.deadlines.Expire - t.lead; {
	case s.state == stepIdle && t.state == termActive:
		return t.deadlines.Stop
	case s.state == stepIdle, s.state == stepKilling:
		return election.Never
	case s.state == stepAlone:
		return s.timeout
	case s.state >= stepStopping:
		return min(s.timeout, s.killAt, lastMoment)
	case s.name == StepStandby:
		return min(s.timeout, lastMoment)
	}
	return min(s.timeout, t.deadlines.Stop)
}

func (m *Machine) tick(now time.Duration) {
	switch s := &m.step; {
	case s.state == stepIdle || now < m.Wake():
	case now >= s.timeout:
		s.status.TimedOut = true
		m.kill()
	case s.state >= stepStopping:
		m.cutShort(now)
	case s.name == StepStandby:
		// This hook must run even after the term, but nothing else may.
		s.state = stepAlone
		m.do(KillOthers{})
	default:
		m.stop(now)
	}
}

// stop asks any step but the last to end.
func (m *Machine) stop(now time.Duration) {
	s := &m.step
	if s.name == StepStandby || s.state != stepRunning && s.state != stepInterrupted {
		return
	}
	s.state, s.status.Asked, s.killAt = stepStopping, true, now+m.config.StopTimeout
	switch {
	case s.jobs != nil:
		for _, id := range slices.Sorted(maps.Keys(s.jobs)) {
			m.do(StopJob{id})
		}
		m.drainAfterJobs()
	case !s.process:
		m.endStep()
	case s.name == StepCommand:
		s.state = stepDraining
		m.do(Terminate{}, TerminateOrphans{})
	default:
		m.do(Terminate{})
	}
}

// cutShort kills a step that has had its time, but lets the on-standby hook run on.
func (m *Machine) cutShort(now time.Duration) {
	switch s := &m.step; {
	case s.state == stepIdle, s.state == stepKilling:
	case s.name == StepStandby:
		if s.state == stepDraining {
			// The hook itself has ended, and keeps its outcome.
			s.status.Killed = true
			m.kill()
		}
	case !s.process && s.jobs == nil:
		m.stop(now)
	default:
		s.status.Asked, s.status.Killed = true, true
		m.kill()
	}
}

func (m *Machine) exited(now time.Duration, exit Exited) {
	s := &m.step
	switch s.status.Code, s.status.Failure = exit.Code, exit.Failure; {
	case s.state >= stepDraining:
	case s.state != stepRunning || exit.Failure != "":
		m.kill()
	case s.name == StepStandby:
		m.stopLeftovers(now)
	case s.name != StepCommand && exit.Code == 0:
		// What a hook has started lasts until the command ends.
		m.do(LiftIdleDeadline{})
		m.endStep()
	case s.name != StepCommand:
		m.kill()
	case now >= m.term.deadlines.Stop:
		// The member has sent the TERM while the guard was frozen.
		m.stop(now)
	case m.config.Terminal || exit.Code == exitInterrupted || exit.Code == exitTerminated:
		// Ctrl-C and some service managers signal the command and baton together, and the
		// command may be the quicker to act on it. Its descendants must still get their time.
		s.state = stepInterrupted
		m.do(Event{Interrupted: true})
	default:
		m.kill()
	}
}

// stopLeftovers ends a term's last step. What hooks have left running gets TERM, unless the member is dead.
func (m *Machine) stopLeftovers(now time.Duration) {
	if m.member >= memberDead {
		m.kill()
		return
	}
	m.step.state, m.step.timeout, m.step.killAt = stepDraining, election.Never, now+m.config.StopTimeout
	m.do(TerminateOrphans{})
}

func (m *Machine) kill() {
	m.step.state = stepKilling
	m.do(Kill{})
}

func (m *Machine) killed(survivors bool) {
	switch {
	case !survivors:
		m.endStep()
	case m.member >= memberDead:
		m.do(Exit{Survivors: true})
	default:
		m.do(Event{Ended: &ExitStatus{Survivors: true}}, Kill{})
	}
}

func (m *Machine) endStep() {
	s, t := m.step, &m.term
	if m.step = (step{}); t.state != termEnding {
		m.do(Event{Ended: &s.status})
		return
	}
	t.state, t.status = termEnded, s.status
	t.demoted = t.demoted || s.process && s.status.HookError(0) == nil
}

func (m *Machine) startJob(now time.Duration, r Request) {
	ours := m.step.jobs != nil && r.Token == m.term.token
	// The request may have waited in the socket while the guard was frozen.
	if ours && m.step.state == stepRunning && now < m.term.deadlines.Stop {
		m.step.jobs[r.JobID] = true
		m.do(StartJob{r.JobID, r.Job, m.term.env})
		return
	}
	m.do(Event{JobEnded: &JobExit{ID: r.JobID, ExitStatus: ExitStatus{Asked: true}}})
	if ours {
		// The member takes a refusal to mean that the step is ending.
		m.stop(now)
	}
}

func (m *Machine) jobExited(now time.Duration, exit JobExit) {
	if !m.step.jobs[exit.ID] {
		return // The end of its step has spoken for it.
	}
	delete(m.step.jobs, exit.ID)
	// Past the expiry, the member may have killed it while the guard was frozen.
	if exit.Code == ExitKilled && (m.step.state == stepKilling || now >= m.term.deadlines.Expire) {
		exit.Asked = true
	}
	m.do(Event{JobEnded: &exit}, LiftIdleDeadline{})
	m.drainAfterJobs()
}

// drainAfterJobs stops what finished jobs have left behind.
func (m *Machine) drainAfterJobs() {
	if m.step.state == stepStopping && len(m.step.jobs) == 0 {
		m.step.state = stepDraining
		m.do(TerminateOrphans{})
	}
}
