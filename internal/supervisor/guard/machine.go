package guard

import (
	"fmt"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
)

// Machine makes all of a guard's decisions. It has no clock, process or I/O of its own.
type Machine struct {
	config  Config
	member  memberState
	term    term
	step    step
	actions []Action
}

type memberState int

const (
	memberWorking memberState = iota
	// memberFinishing waits to hear that it may release.
	memberFinishing
	memberDead
	// memberDeadUnderHold has promised a job time, which may last as long as the lease.
	memberDeadUnderHold
)

// termState only rises within a term, so the on-standby hook runs at most once.
type termState int

const (
	// termAnnounced has had no step here. It may have had some under an earlier guard.
	termAnnounced termState = iota
	// termFencing is known to have had no step but fences.
	termFencing
	// termActive makes the on-standby hook due, at the finish or when the lease runs low.
	termActive
	// termEnding is in its last step, and termEnded is past it.
	termEnding
	termEnded
	// termClosed is the member's to release.
	termClosed
)

// term is the latest that the guard was told of.
type term struct {
	state     termState
	token     int64
	node      string
	env       []string
	deadlines election.Deadlines
	// lead is how long before the expiry, at which the kernel steps in, the guard kills.
	lead time.Duration
	// status is that of the last step.
	status ExitStatus
	// demoted is set if the service is known to be off: it was never promoted, or its hook says so.
	demoted  bool
	handsOff bool
}

// NewMachine returns the machine of a guard that has no term yet.
func NewMachine(config Config) *Machine {
	return &Machine{config: config, term: term{state: termClosed}}
}

// Step returns what to do about an input, in order. After an Exit or a CleanUp it is not called again.
func (m *Machine) Step(now time.Duration, input Input) []Action {
	m.actions = nil
	switch in := input.(type) {
	case Request:
		m.request(now, in)
	case Tick:
		m.tick(now)
	case MemberDied:
		if m.member = memberDead; in.HoldOpen {
			m.member = memberDeadUnderHold
		}
		m.cutShort(now)
	case Exited:
		m.exited(now, in)
	case OrphansGone:
		m.kill()
	case Killed:
		m.killed(in.Survivors)
	case JobExit:
		m.jobExited(now, in)
	default:
		panic(fmt.Sprintf("guard: unknown input %T", input))
	}
	if m.step.state == stepIdle {
		m.advance(now)
	}
	return m.actions
}

func (m *Machine) do(actions ...Action) { m.actions = append(m.actions, actions...) }

func (m *Machine) request(now time.Duration, r Request) {
	switch r.Kind {
	case RequestTerm:
		m.announce(r)
	case RequestStart:
		// The request may have waited in the socket while the guard was frozen.
		if now >= m.term.deadlines.Stop || m.term.state >= termEnding {
			m.do(Event{Ended: &ExitStatus{Asked: true, Killed: true}})
			return
		}
		if m.term.state = max(m.term.state, termFencing); r.Step != StepFence {
			m.term.state = termActive
		}
		m.start(now, r.Step, r.Command, WithVariables(m.term.env, r.Env...))
	case RequestFinish:
		if m.member, m.term.handsOff = memberFinishing, r.HandsOff; r.Activated {
			m.term.state = max(m.term.state, termActive)
		}
	case RequestRetryStandby:
		m.start(now, StepStandby, Command{}, r.Env)
		m.step.state = stepAlone
	case RequestPing:
		m.do(Event{Acked: true})
	case RequestStop:
		m.stop(now)
	case RequestKill:
		m.cutShort(now)
	case RequestSweep:
		if m.step.state == stepInterrupted {
			m.kill()
		}
	case RequestSignal:
		if m.step.name == StepCommand {
			m.do(Signal{r.Signal})
		}
	case RequestJob:
		m.startJob(now, r)
		m.do(Event{Acked: true})
	case RequestStopJob:
		m.do(StopJob{r.JobID}, Event{Acked: true})
	case RequestShutdown:
		m.do(Exit{})
	}
}

func (m *Machine) announce(r Request) {
	t := &m.term
	if r.Token != t.token || r.Node != t.node {
		*t, m.member = term{state: termAnnounced, token: r.Token, node: r.Node, env: r.Env}, memberWorking
		if r.First {
			t.state = termFencing
		}
	}
	// Two goroutines of the member tell a new guard of the term, so the older deadlines may come last.
	if r.Deadlines.Expire >= t.deadlines.Expire {
		t.handsOff = r.HandsOff
	}
	if r.Deadlines.Expire > t.deadlines.Expire {
		t.deadlines = r.Deadlines
		// A fortieth of the lease lets the guard act first, and live to run the on-standby hook.
		t.lead = max(t.lead, (t.deadlines.Expire-t.deadlines.Stop)/6)
		m.do(SetDeadline{t.deadlines.Expire})
	}
}

// advance ends a term between two steps. It must not depend on the member, which may be frozen.
func (m *Machine) advance(now time.Duration) {
	switch t := &m.term; {
	case t.state < termEnding && m.member != memberWorking, t.state == termActive && now >= t.deadlines.Stop:
		due := t.state == termActive && m.config.Hooks.OnStandby != ""
		if t.state, t.demoted = termEnding, t.state == termFencing; due && !t.handsOff {
			m.start(now, StepStandby, Command{}, t.env)
		} else {
			m.step = step{name: StepStandby, status: ExitStatus{PutOff: due}}
			m.do(StartStep{Step: StepStandby})
			m.stopLeftovers(now)
		}
	case m.member >= memberDead:
		m.do(m.cleanUp(now))
	case t.state == termEnded && m.member == memberFinishing:
		t.state = termClosed
		m.do(Event{Ended: new(t.status)})
	}
}

func (m *Machine) cleanUp(now time.Duration) CleanUp {
	t := m.term
	c := CleanUp{Token: t.token, Expire: t.deadlines.Expire, Node: t.node, Reason: "the member was killed"}
	if t.state == termClosed {
		// The member may have sent a release of its own.
		return c
	}
	if c.HookError = t.status.HookError(m.config.Hooks.Timeout); c.HookError != nil {
		c.Reason = format.FailureReason(format.HookStandby, c.HookError)
	}
	// A sidecar's service is not the guard's descendant, so killing does not stop it.
	stopped := t.demoted || !m.config.Command.Empty() || m.config.Jobs
	c.Release = stopped && m.member != memberDeadUnderHold && now < c.Expire
	return c
}
