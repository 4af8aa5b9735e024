//go:build linux || darwin

package supervisor

import (
	"cmp"
	"context"
	"errors"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/role"
	"github.com/baton-ha/baton/internal/role/shell"
	"github.com/baton-ha/baton/internal/supervisor/guard"
	"github.com/baton-ha/baton/internal/supervisor/proc"
)

// termProgress is what the guard has done in the present term.
type termProgress struct {
	// activated is set once anything but a fence has run, and workClean if the work then ended clean.
	activated, workClean bool
	// finished is set once the guard was told to finish the term.
	finished, demotionFailed bool
	// unclean is what went wrong then, apart from the on-standby hook.
	unclean string
}

// RunHook has the guard run a hook, and waits for its end.
func (s *Supervisor) RunHook(term *baton.Term, step guard.Step, env []string) error {
	request := guard.Request{Kind: guard.RequestStart, Step: step, Env: env}
	switch {
	case step != guard.StepStandby:
		s.progress.activated = s.progress.activated || step == guard.StepActivate
	case term == s.promoted:
		request.Kind, request.Env = guard.RequestRetryStandby, shell.Variables(s.member, term)
	case term.Token() == s.announced.Load().Token:
		s.progress.activated = true
		return s.finish(term, true)
	default:
		// The term was an earlier process's, and only its token is known.
		request.Kind, request.Env = guard.RequestRetryStandby, shell.Identity(s.member)
	}
	return s.runHook(term, request)
}

// RunStep has the guard run a role's command as a part of the promotion.
func (s *Supervisor) RunStep(term *baton.Term, command guard.Command) error {
	s.progress.activated = true
	return s.runHook(term, guard.Request{Kind: guard.RequestStart, Step: guard.StepActivate, Command: command})
}

func (s *Supervisor) runHook(term *baton.Term, request guard.Request) error {
	end, err := s.perform(term, request)
	if s.failure != nil && request.Kind == guard.RequestRetryStandby {
		s.leave(s.failure)
	}
	if err != nil {
		return format.Storable(err.Error())
	}
	return end.HookError(s.config.Hooks.Timeout)
}

// finish has a guard run the on-standby hook, if that is due, and kill what is left
// of the term. It returns the hook's error.
func (s *Supervisor) finish(term *baton.Term, demote bool) error {
	p := &s.progress
	p.finished = true
	// The hook may stop the service, so this comes first.
	if s.held.Swap(false) && s.sidecar() && p.workClean && !s.stillHealthy() {
		p.unclean = "the service failed as the term ended"
	}
	due := demote && p.activated && s.config.Hooks.OnStandby != ""
	end, err := s.requestFinish(term, due)
	if err != nil && due {
		// The guard has died or frozen, and the hook must still run.
		end, err = s.requestFinish(term, due)
	}
	if err == nil && due && end.PutOff {
		// The guard ended the term by itself, while hands were still off.
		end, err = s.perform(term, guard.Request{Kind: guard.RequestRetryStandby, Step: guard.StepStandby, Env: shell.Variables(s.member, term)})
	}
	leaving := errors.Is(context.Cause(term.Context()), baton.ErrLeaving)
	switch {
	case err != nil:
		p.unclean = err.Error()
	case end.Killed:
		if p.unclean = "a process that a hook had started was killed"; leaving {
			s.failure = cmp.Or(s.failure, errKilled)
		}
	}
	err = cmp.Or(err, end.HookError(s.config.Hooks.Timeout))
	if p.demotionFailed = err != nil && due; p.demotionFailed && leaving {
		s.failure = cmp.Or(s.failure, errors.New(format.FailureReason(role.HookDemote, err)))
	}
	return err
}

func (s *Supervisor) requestFinish(term *baton.Term, hookDue bool) (guard.ExitStatus, error) {
	if hookDue && s.failure != nil && !errors.Is(s.failure, proc.ErrSurvivors) && s.guard.Load().Process.HasExited() {
		if err := s.replaceGuard(); err != nil {
			return guard.ExitStatus{}, err
		}
	}
	// A new guard has not heard of the term.
	s.guard.Load().Send(*s.announced.Load())
	return s.perform(term, guard.Request{Kind: guard.RequestFinish, Step: guard.StepStandby, Activated: s.progress.activated, HandsOff: !hookDue})
}

// endTerm adds what only the supervisor knows to a term's outcome.
func (s *Supervisor) endTerm(term *baton.Term, outcome baton.Outcome) baton.Outcome {
	if !s.progress.finished {
		_ = s.finish(term, false) // No hook is due.
	}
	// It may have died just after its last report, where no step would find it gone until the next term.
	if conn := s.guard.Load(); s.failure == nil && conn.Process.HasExited() && conn.TimedOut() {
		_ = s.replaceSilent(conn, term)
	}
	// That reason tells a later process of the demotion.
	if s.progress.unclean != "" && outcome.Reason != format.ReasonHandsOff {
		outcome.Clean, outcome.Reason = false, s.progress.unclean
	}
	// Nothing but its hook says that a sidecar's service has stopped.
	outcome.NoRelease = s.progress.demotionFailed && s.sidecar()
	outcome.Leave = outcome.Leave || s.failure != nil
	if s.progress.activated {
		s.promoted = term
	}
	s.progress = termProgress{}
	return outcome
}
