//go:build linux || darwin

package supervisor

import (
	"github.com/baton-ha/baton/internal/supervisor/guard"

	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/supervisor/proc"
)

var errKilled = errors.New("the command, or a process that it or a hook started, did not stop in time and was killed; raise --stop-timeout, or make it exit on TERM")

func (s *Supervisor) sidecar() bool { return s.config.Command.Empty() && s.jobs == nil }

func (s *Supervisor) identity() []string {
	return []string{"BATON_GROUP=" + s.config.Member.Group, "BATON_ID=" + s.self.ID}
}

func previous(holder format.Holder, clean bool) []string {
	return []string{"BATON_PREVIOUS_ID=" + holder.ID, "BATON_PREVIOUS_ADDRESS=" + holder.Address, "BATON_PREVIOUS_CLEAN=" + strconv.FormatBool(clean)}
}

func (s *Supervisor) variables(term *member.Term) []string {
	own := append(s.identity(), "BATON_TOKEN="+strconv.FormatInt(term.Token(), 10))
	return append(own, previous(term.Previous().Holder, term.Previous().Clean)...)
}

// announce gives the guard a term's deadlines.
func (s *Supervisor) announce(term *member.Term) {
	conn := s.guard.Load()
	o := guard.Request{Kind: guard.RequestTerm, Token: term.Token(), Deadlines: term.Deadlines(), Env: s.variables(term), Servers: s.store.Servers()}
	conn.Send(o)
}

func (s *Supervisor) hooks() member.Hooks {
	run := func(term *member.Term, step guard.Step, env []string) error {
		end, err := s.perform(term, guard.Request{Kind: guard.RequestStart, Step: step, Env: env}, nil)
		if err != nil {
			return member.Storable(err.Error())
		}
		return hookError(end, s.config.Hooks.Timeout)
	}
	hooks := member.Hooks{Finish: s.finish}
	if s.config.Hooks.OnStandby != "" {
		hooks.Retry = s.retryStandby
	}
	if s.config.Hooks.Fence != "" {
		hooks.Fence = func(_ context.Context, term *member.Term, holder format.Holder) error {
			s.log.Info("fencing", "previous", holder.ID)
			return run(term, guard.StepFence, previous(holder, false))
		}
	}
	if s.config.Hooks.OnActive != "" {
		hooks.Activate = func(_ context.Context, term *member.Term) error { return run(term, guard.StepActivate, nil) }
	}
	return hooks
}

// work has the guard run the command, and returns when nothing of it is left.
func (s *Supervisor) work(ctx context.Context, term *member.Term) member.Outcome {
	if s.jobs != nil {
		return s.workOnJobs(ctx, term, func(ctx context.Context) error { return s.jobs(ctx, term) })
	}
	sick, stopChecking := s.checkCommand(ctx)
	end, err := s.perform(term, guard.Request{Kind: guard.RequestStart, Step: guard.StepCommand}, sick)
	stopChecking()
	outcome := member.Outcome{}
	if err != nil {
		outcome.Reason = err.Error()
	} else {
		outcome = s.judge(ctx, term, end)
	}
	if errors.Is(context.Cause(ctx), election.ErrUnhealthy) {
		// A sidecar's service was not asked to stop: it failed. A command gets another try later.
		outcome.Clean, outcome.Rest = outcome.Clean && !s.config.Command.Empty(), !s.config.Command.Empty()
	}
	return outcome
}

// judge decides what the command's end means for the member.
func (s *Supervisor) judge(ctx context.Context, term tenure, end guard.ExitStatus) member.Outcome {
	var outcome member.Outcome
	switch {
	case end.Failure != "":
		s.log.Error("cannot start the command", "error", end.Failure)
		outcome.Reason = "the command could not be started"
	case end.Killed && errors.Is(context.Cause(ctx), election.ErrLeaving):
		s.failure = errKilled
		return member.Outcome{Reason: "the command was killed"}
	case end.Killed || term.Check() != nil && end.Code == guard.ExitKilled:
		// The member's own sweep may have come before the guard's.
		return member.Outcome{Reason: "the command was killed"}
	case end.Asked && ctx.Err() == nil:
		// The guard's deadline came a moment before the renewal that moved it.
		return member.Outcome{Clean: true, Reason: election.ErrNotRenewed.Error()}
	case end.Asked:
		return member.Outcome{Clean: true}
	default:
		outcome = member.Outcome{Clean: end.Code == 0, Reason: fmt.Sprintf("the command exited with code %d", end.Code)}
	}
	if outcome.Rest, outcome.Leave = s.config.Restart, !s.config.Restart; outcome.Leave {
		s.exitCode = end.Code
	}
	return outcome
}

// finish has a guard run the on-standby hook and kill what is left of the term.
func (s *Supervisor) finish(term *member.Term, activated bool, outcome member.Outcome) member.Outcome {
	due := activated && s.config.Hooks.OnStandby != ""
	if s.sidecar() && outcome.Clean && term.WasHeld() && !s.stillHealthy() {
		outcome.Clean, outcome.Reason = false, "the service failed as the term ended"
	}
	var end guard.ExitStatus
	var err error
	// The second try is for a guard that dies or freezes during the first.
	for try := 0; try == 0 || try == 1 && err != nil && due; try++ {
		if s.failure != nil && !errors.Is(s.failure, proc.ErrSurvivors) && due && s.guard.Load().Exited() {
			if err = s.replaceGuard(); err != nil {
				break
			}
		}
		s.announce(term)
		end, err = s.perform(term, guard.Request{Kind: guard.RequestFinish, Step: guard.StepStandby, Activated: activated}, nil)
	}
	if err == nil {
		if end.Killed {
			outcome.Clean, outcome.Reason = false, "a process that a hook had started was killed"
			if errors.Is(context.Cause(term.Context()), election.ErrLeaving) {
				s.failure = cmp.Or(s.failure, errKilled)
			}
		}
		err = hookError(end, s.config.Hooks.Timeout)
	} else if !due {
		outcome.Clean, outcome.Reason = false, err.Error()
	}
	if err != nil && due {
		outcome.Clean, outcome.Reason = false, s.member.HookFailed(member.HookStandby, err)
		// Nothing else says that a sidecar's service has stopped.
		outcome.Unsure, outcome.Owed = s.sidecar(), true
		if s.failure == nil && errors.Is(context.Cause(term.Context()), election.ErrLeaving) {
			s.failure = errors.New(outcome.Reason)
		}
	}
	outcome.Leave = outcome.Leave || s.failure != nil
	return outcome
}

// retryStandby runs the on-standby hook for a term that is over, or for an earlier process's.
func (s *Supervisor) retryStandby(_ context.Context, term *member.Term) error {
	variables := s.variables(term)
	if term.Inherited() {
		variables = s.identity()
	}
	end, err := s.perform(term, guard.Request{Kind: guard.RequestRetryStandby, Step: guard.StepStandby, Env: variables}, nil)
	if s.failure != nil {
		s.leave(s.failure)
	}
	if err != nil {
		return err
	}
	return hookError(end, s.config.Hooks.Timeout)
}
