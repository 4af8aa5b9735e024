//go:build linux || darwin

package supervisor

import (
	"cmp"
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/supervisor/guard"
	"github.com/baton-ha/baton/internal/supervisor/proc"
)

// lease is what the guard's deadlines come from: a term, or a hold of a recipe.
type lease interface {
	Token() int64
	Context() context.Context
	Done() <-chan struct{}
	Check() error
	Left() (untilStop, untilLost time.Duration)
}

// perform requests a step and waits for its end. If the guard fails at it, the
// member kills all that the guard ran, and returns an error.
func (s *Supervisor) perform(term lease, request guard.Request) (guard.ExitStatus, error) {
	conn := s.guard.Load()
	conn.Send(request)
	return s.wait(conn, term, request.Step, term.Context().Done())
}

// wait is the waiting half of perform. The step is told to end when stop is closed.
func (s *Supervisor) wait(conn *guard.Conn, term lease, step guard.Step, stop <-chan struct{}) (guard.ExitStatus, error) {
	over := term.Done()
	asked := false
	waiting, stopWaiting := context.WithCancel(context.Background())
	defer stopWaiting()
	var overdue, timeout <-chan time.Time
	if step != guard.StepCommand {
		// A hook that is cut short leaves things half done, so only the lease stops one.
		stop, timeout = nil, time.After(s.config.Hooks.Timeout+s.config.Member.StopTimeout+guard.KillTimeout)
	}
	for {
		select {
		case <-stop:
			stop = nil
			conn.Send(guard.Request{Kind: guard.RequestStop})
			if conn.Silent() {
				if s.config.Command.Empty() {
					return guard.ExitStatus{}, s.replaceSilent(conn, term)
				}
				command := conn.StepPID()
				asked = conn.Process.SignalChild(command, syscall.SIGTERM)
				go conn.Process.TerminateChildren(waiting, command)
			}
			timeout = time.After(s.config.Member.StopTimeout + guard.KillTimeout)
		case <-over:
			over = nil
			if step == guard.StepStandby && !conn.Silent() {
				continue
			}
			// The guard may be frozen, so the member does not rely on it. One that
			// is not may have gone on to the on-standby hook, which must be spared.
			conn.Send(guard.Request{Kind: guard.RequestKill})
			if s.config.Hooks.OnStandby == "" || conn.Silent() {
				s.reaper.Sweep(conn.StepPID(), conn.Process)
			}
			overdue = time.After(s.config.Member.Lease / 40)
		case <-overdue:
			if len(conn.Ended) == 0 {
				return guard.ExitStatus{}, s.replaceSilent(conn, term)
			}
		case <-timeout:
			return guard.ExitStatus{}, s.replaceSilent(conn, term)
		case <-conn.Process.Exited:
			switch {
			case errors.Is(s.failure, proc.ErrSurvivors):
			case conn.TimedOut():
				return guard.ExitStatus{}, s.replaceSilent(conn, term)
			case s.killAll(conn, term):
				s.failure = cmp.Or(s.failure, guard.ErrDied)
			}
			return guard.ExitStatus{}, guard.ErrDied
		case end := <-conn.Ended:
			if end.Survivors {
				return guard.ExitStatus{}, s.replaceSilent(conn, term)
			}
			// A guard that thaws may see the exit before it learns why.
			end.Asked = end.Asked || asked
			return end, nil
		}
	}
}

// replaceSilent replaces a guard that has not reported a step's end in time.
func (s *Supervisor) replaceSilent(conn *guard.Conn, term lease) error {
	conn.Retire()
	if s.killAll(conn, term) {
		s.log.Warn("the guard did not answer; killed it and all that it ran, and started another guard")
		if err := s.replaceGuard(); err != nil {
			s.failure = err
		}
	}
	return guard.ErrSilent
}

// killAll reports whether everything died. If not, the term is never released.
func (s *Supervisor) killAll(conn *guard.Conn, term lease) bool {
	err := guard.KillAll(s.reaper, conn.StepPID())
	if err != nil {
		s.failure = err
		// Renewals need the guard, so a term runs out. A recipe is held for as long as the survivor lives.
		s.log.Error("not releasing", "error", err)
		if s.member == nil {
			_ = s.reaper.KillAll(context.Background(), 0)
			return false
		}
		<-term.Done()
	}
	return err == nil
}
