//go:build linux || darwin

package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role/shell"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/supervisor/guard"
	"github.com/baton-ha/baton/internal/support/clock"
)

// ErrStopped keeps a script from taking a command that was cut short for one that has done its work.
var ErrStopped = errors.New("told to stop before the command had finished")

var errKilled = errors.New("the command, or a process that it or a hook started, did not stop in time and was killed; raise --stop-timeout, or make it exit on TERM")

// StoreVariable has the store for baton checkpoint. As BATON_STORE, it would overrule the config file of any baton below this one.
const StoreVariable = "BATON_MEMBER_STORE"

var startCommand = guard.Request{Kind: guard.RequestStart, Step: guard.StepCommand}

func (s *Supervisor) sidecar() bool { return s.config.Command.Empty() && s.jobs == nil }

// announce gives the guard a term's deadlines.
func (s *Supervisor) announce(term *baton.Term) {
	request := termRequest(term, append(shell.Variables(s.member, term), StoreVariable+"="+storeurl.WithoutSecrets(s.config.Store.URL)))
	request.HandsOff = s.member.State().HandsOff
	request.Servers = guard.Servers(s.member.Group().Driver())
	// A renewal that came after the term's end must not move the guard's deadline.
	if first := request.Token != s.announced.Load().Token; first || term.Check() == nil {
		// The stored copy is for a later guard.
		s.announced.Store(new(request))
		request.First = first
		s.guard.Load().Send(request)
	}
}

// termRequest reads the clock first, so that a pause here makes the deadlines early and not late.
func termRequest(term lease, env []string) guard.Request {
	request, now := guard.Request{Kind: guard.RequestTerm, Token: term.Token(), Env: env}, clock.Now()
	untilStop, untilLost := term.Left()
	request.Deadlines.Stop, request.Deadlines.Expire = now+untilStop, now+untilLost
	return request
}

// runOnce runs the command for one term.
func (s *Supervisor) runOnce(ctx context.Context) error {
	var cutShort error
	err := s.member.Run(ctx, func(ctx context.Context, term *baton.Term) error {
		outcome := s.work(ctx, term)
		switch cause := cmp.Or(context.Cause(ctx), term.Check(), errors.New(outcome.Reason)); {
		case outcome.Leave:
			// The command has ended by itself.
		case errors.Is(cause, baton.ErrLeaving):
			cutShort = ErrStopped
		default:
			cutShort = fmt.Errorf("the lock was lost before the command had finished: %w", cause)
		}
		return outcome
	})
	if err != nil && ctx.Err() != nil {
		return ErrStopped
	}
	return cmp.Or(cutShort, err)
}

// work has the guard run the command, and returns when nothing of it is left.
func (s *Supervisor) work(ctx context.Context, term *baton.Term) baton.Outcome {
	s.progress.activated = true
	if s.jobs != nil {
		return s.workOnJobs(ctx, term, func(ctx context.Context) error { return s.jobs(ctx, term) })
	}
	checking, stopChecking := context.WithCancel(ctx)
	go s.checkCommand(checking, term)
	outcome := s.runCommand(ctx, term)
	stopChecking()
	if errors.Is(context.Cause(ctx), baton.ErrUnhealthy) {
		// A sidecar's service was not asked to stop: it failed. A command gets another try later.
		outcome.Clean, outcome.Backoff = outcome.Clean && !s.config.Command.Empty(), !s.config.Command.Empty()
	}
	s.progress.workClean = outcome.Clean
	return outcome
}

// runCommand runs the command, and decides what its end means for the member.
func (s *Supervisor) runCommand(ctx context.Context, term lease) (outcome baton.Outcome) {
	end, err := s.perform(term, startCommand)
	switch {
	case err != nil:
		return baton.Outcome{Reason: err.Error()}
	case end.Failure != "":
		s.log.Error("cannot start the command", "error", end.Failure)
		outcome.Reason = "the command could not be started"
	case end.Killed && errors.Is(context.Cause(ctx), baton.ErrLeaving):
		s.failure = errKilled
		return baton.Outcome{Reason: "the command was killed"}
	case end.Killed || term.Check() != nil && end.Code == guard.ExitKilled:
		// The member's own sweep may have come before the guard's.
		return baton.Outcome{Reason: "the command was killed"}
	case end.Asked && ctx.Err() == nil:
		// The guard's deadline came a moment before the renewal that moved it.
		return baton.Outcome{Clean: true, Reason: errDeadline.Error()}
	case end.Asked:
		return baton.Outcome{Clean: true}
	default:
		outcome = baton.Outcome{Clean: end.Code == 0, Reason: fmt.Sprintf("the command exited with code %d", end.Code)}
	}
	if outcome.Backoff, outcome.Leave = s.config.Restart, !s.config.Restart; outcome.Leave {
		s.exitCode = end.Code
	}
	return outcome
}
