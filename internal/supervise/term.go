//go:build linux || darwin

package supervise

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/store"
)

var errKilled = errors.New("the command did not stop in time and was killed; raise --stop-timeout, or make it exit on TERM")

// runTerm has the guard run the command, and returns when nothing of it is left.
func (s *Supervisor) runTerm(ctx context.Context, term *member.Term) member.Outcome {
	began := time.Now()
	defer func() { s.lastTerm = time.Since(began) }()
	guard := s.guard.Load()
	guard.command.Store(0)
	guard.send(order{Kind: orderStart, Token: term.Token(), Deadlines: term.Deadlines(), Env: []string{
		"BATON_GROUP=" + s.config.Member.Group,
		"BATON_ID=" + s.member.Self().ID,
		"BATON_TOKEN=" + strconv.FormatInt(term.Token(), 10),
		"BATON_PREVIOUS_ID=" + term.Previous().ID,
		"BATON_PREVIOUS_CLEAN=" + strconv.FormatBool(term.Previous().Clean),
	}})

	stop, over := ctx.Done(), term.Over()
	var impatience, abandon <-chan time.Time
	for {
		select {
		case <-term.Renewed():
			extension := order{Kind: orderExtend, Deadlines: term.Deadlines()}
			if moving, ok := s.store.(store.Moving); ok {
				extension.Servers = moving.Servers()
			}
			guard.send(extension)
		case <-stop:
			stop = nil
			guard.send(order{Kind: orderStop})
			if guard.silent.Load() {
				guard.process.SignalChild(int(guard.command.Load()), syscall.SIGTERM)
			}
			abandon = time.After(s.config.Member.StopTimeout + killTimeout)
		case <-over:
			// The guard may be frozen, so the member does not rely on it.
			over = nil
			guard.send(order{Kind: orderKill})
			s.reaper.Sweep(int(guard.command.Load()), guard.process)
			impatience = time.After(s.member.Self().Lease.Duration() / 40)
		case <-impatience:
			return s.overrule(guard, term)
		case <-abandon:
			return s.overrule(guard, term)
		case <-guard.process.Exited:
			if s.killAll(guard, term) {
				s.failure = errGuardDied
			}
			return member.Outcome{Reason: errGuardDied.Error(), Leave: true}
		case end := <-guard.endings:
			if end.Survivors {
				return s.overrule(guard, term)
			}
			return s.judge(ctx, term, end)
		}
	}
}

// overrule replaces a guard that has not reported the command's end in time.
func (s *Supervisor) overrule(guard *guardLink, term *member.Term) member.Outcome {
	guard.retired.Store(true)
	if s.killAll(guard, term) {
		s.log.Warn("the guard did not answer; killed it and the command, and started another guard")
		s.failure = s.replaceGuard()
	}
	return member.Outcome{Reason: errGuardSilent.Error(), Leave: s.failure != nil}
}

// killAll reports whether everything died. If not, the term is never released.
func (s *Supervisor) killAll(guard *guardLink, term *member.Term) bool {
	if s.failure = killAll(s.reaper, int(guard.command.Load())); s.failure != nil {
		// Renewals need the guard, so the term runs out.
		<-term.Over()
	}
	return s.failure == nil
}

// judge decides what the command's end means for the member.
func (s *Supervisor) judge(ctx context.Context, term *member.Term, end ending) member.Outcome {
	// Ctrl-C and some service managers signal the command and baton together, and
	// the command may be the quicker to act on it.
	if !end.Asked && (s.terminal || end.Code == exitInterrupted || end.Code == exitTerminated) {
		select {
		case <-ctx.Done():
			end.Asked = errors.Is(context.Cause(ctx), election.ErrLeaving)
		case <-time.After(50 * time.Millisecond):
		}
	}
	switch {
	case end.Failure != "":
		s.log.Error("cannot start the command", "error", end.Failure)
		s.exitCode = end.Code
		return member.Outcome{Reason: "the command could not be started", Leave: true}
	case end.Killed && errors.Is(context.Cause(ctx), election.ErrLeaving):
		s.failure = errKilled
		return member.Outcome{Reason: "the command was killed", Leave: true}
	case end.Killed || term.Check() != nil && end.Code == exitKilled:
		// The member's own sweep may have come before the guard's.
		return member.Outcome{Reason: "the command was killed"}
	case end.Asked && ctx.Err() == nil:
		// The guard's deadline came a moment before the renewal that moved it.
		return member.Outcome{Clean: true, Reason: election.ErrNotRenewed.Error()}
	case end.Asked:
		return member.Outcome{Clean: true}
	}
	s.exitCode = end.Code
	return member.Outcome{Clean: end.Code == 0, Reason: fmt.Sprintf("the command exited with code %d", end.Code), Leave: true}
}
