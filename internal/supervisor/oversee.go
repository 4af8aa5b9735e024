//go:build linux || darwin

package supervisor

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/supervisor/proc"
)

// signalLag is how long after the command the member may notice a signal that both were sent.
const signalLag = 50 * time.Millisecond

// tenure is what the guard's deadlines come from: a term, or a hold of a recipe.
type tenure interface {
	Token() int64
	Context() context.Context
	Over() <-chan struct{}
	Check() error
	Resign(cause error)
}

// perform orders a step and waits for its end. If the guard fails at it, the
// member kills all that the guard ran, and returns an error. The term is given up
// when sick is closed.
func (s *Supervisor) perform(term tenure, o order, sick <-chan struct{}) (ending, error) {
	guard := s.begin(o)
	end, err := s.oversee(guard, term, o.Step, term.Context().Done(), sick)
	if o.Kind == orderFinish {
		guard.deadline.lift()
	}
	return end, err
}

func (s *Supervisor) begin(o order) *guardLink {
	guard := s.guard.Load()
	guard.command.Store(0)
	guard.send(o)
	return guard
}

// oversee is the waiting half of perform. The step is told to end when stop is closed.
func (s *Supervisor) oversee(guard *guardLink, term tenure, step step, stop, sick <-chan struct{}) (ending, error) {
	over := term.Over()
	asked := false
	waiting, stopWaiting := context.WithCancel(context.Background())
	defer stopWaiting()
	var impatience, abandon, unasked <-chan time.Time
	if step != stepCommand {
		// A hook that is cut short leaves things half done, so only the lease stops one.
		stop, abandon = nil, time.After(s.config.Hooks.Timeout+s.config.Member.StopTimeout+killTimeout)
	}
	for {
		select {
		case <-sick:
			sick = nil
			term.Resign(election.ErrUnhealthy)
		case <-guard.interrupted:
			unasked = time.After(signalLag)
		case <-unasked:
			guard.send(order{Kind: orderSweep})
		case <-stop:
			stop = nil
			guard.send(order{Kind: orderStop})
			if guard.silent.Load() {
				if s.config.Command.none() {
					return ending{}, s.overrule(guard, term)
				}
				command := int(guard.command.Load())
				asked = guard.process.SignalChild(command, syscall.SIGTERM)
				go guard.process.TerminateChildren(waiting, command)
			}
			abandon = time.After(s.config.Member.StopTimeout + killTimeout)
		case <-over:
			over = nil
			if step == stepStandby && !guard.silent.Load() {
				continue
			}
			// The guard may be frozen, so the member does not rely on it. One that
			// is not may have gone on to the on-standby hook, which must be spared.
			guard.send(order{Kind: orderKill})
			if s.config.Hooks.OnStandby == "" || guard.silent.Load() {
				s.reaper.Sweep(int(guard.command.Load()), guard.process)
			}
			impatience = time.After(s.self.Lease.Duration() / 40)
		case <-impatience:
			if len(guard.endings) == 0 {
				return ending{}, s.overrule(guard, term)
			}
		case <-abandon:
			return ending{}, s.overrule(guard, term)
		case <-guard.process.Exited:
			switch {
			case errors.Is(s.failure, proc.ErrSurvivors):
			case guard.timedOut():
				return ending{}, s.overrule(guard, term)
			case s.killAll(guard, term):
				s.failure = cmp.Or(s.failure, errGuardDied)
			}
			return ending{}, errGuardDied
		case end := <-guard.endings:
			if end.Survivors {
				return ending{}, s.overrule(guard, term)
			}
			// A guard that thaws may see the exit before it learns why.
			end.Asked = end.Asked || asked
			return end, nil
		}
	}
}

// overrule replaces a guard that has not reported a step's end in time.
func (s *Supervisor) overrule(guard *guardLink, term tenure) error {
	guard.retired.Store(true)
	if s.killAll(guard, term) {
		s.log.Warn("the guard did not answer; killed it and all that it ran, and started another guard")
		if err := s.replaceGuard(); err != nil {
			s.failure = err
		}
	}
	return errGuardSilent
}

// killAll reports whether everything died. If not, the term is never released.
func (s *Supervisor) killAll(guard *guardLink, term tenure) bool {
	err := killAll(s.reaper, int(guard.command.Load()))
	if err != nil {
		s.failure = err
		// Renewals need the guard, so a term runs out. A recipe is held for as long as the survivor lives.
		s.log.Error("not releasing", "error", err)
		if s.member == nil {
			_ = s.reaper.KillAll(context.Background(), 0)
			return false
		}
		<-term.Over()
	}
	return err == nil
}
