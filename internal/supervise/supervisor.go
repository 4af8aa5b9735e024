//go:build linux || darwin

package supervise

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/proc"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/stores"
)

const (
	// killTimeout is how long processes get to die of SIGKILL.
	killTimeout = 5 * time.Second

	firstBackoff = 500 * time.Millisecond
	maxBackoff   = 30 * time.Second
)

// Config describes what to supervise.
type Config struct {
	// Member's StopTimeout is the time from TERM to KILL, and may be zero.
	Member  member.Config
	Command Command
	// Env is the environment of the guard and the command.
	Env []string
	// Restart makes the member rejoin when the command exits or the guard dies.
	Restart bool

	// The guard opens the store for itself if the member dies.
	Store     stores.Settings
	LogFormat string
}

// Supervisor is the member's half of the pair.
type Supervisor struct {
	config Config
	store  store.Store
	member *member.Member
	log    *slog.Logger
	reaper *proc.Reaper
	// terminal is set if the member has a controlling terminal.
	terminal bool

	guard atomic.Pointer[guardLink]
	// guardDied receives when a guard that is still wanted has exited.
	guardDied chan struct{}

	// These describe the term that ended the last spell in the group.
	exitCode int
	failure  error
	lastTerm time.Duration
}

// New checks config. It starts nothing.
func New(s store.Store, config Config) (*Supervisor, error) {
	sup := &Supervisor{config: config, store: s, guardDied: make(chan struct{}, 1)}
	settings := config.Member
	settings.StopTimeout += killTimeout
	// A frozen guard could not stop the command if the member died too.
	settings.BeforeRenew = func(ctx context.Context) error { return sup.guard.Load().ping(ctx) }
	var err error
	if sup.member, err = member.New(s, settings); err != nil {
		return nil, err
	}
	sup.log = sup.member.Logger()
	return sup, nil
}

// Run takes part in the election until the command exits or a signal ends it,
// and returns the exit code. It takes over the process's signals and children.
func (s *Supervisor) Run(ctx context.Context) (int, error) {
	s.terminal = hasTerminal()
	ctx = s.handleSignals(ctx)
	var err error
	if s.reaper, err = proc.NewReaper(); err != nil {
		return 0, err
	}
	if err := s.replaceGuard(); err != nil {
		return 0, err
	}
	defer func() { s.guard.Load().dismiss() }()

	for backoff := firstBackoff; ; backoff = min(2*backoff, maxBackoff) {
		err := s.stand(ctx)
		if !s.config.Restart || ctx.Err() != nil || err != nil && !errors.Is(err, errGuardDied) {
			return s.exitCode, err
		}
		if s.lastTerm > maxBackoff {
			backoff = firstBackoff
		}
		s.log.Info("rejoining at the back of the line", "after", backoff)
		select {
		case <-ctx.Done():
			return 0, nil
		case <-time.After(backoff):
		}
		if err != nil {
			if err := s.replaceGuard(); err != nil {
				return 0, err
			}
		}
	}
}

// stand is one spell in the group.
func (s *Supervisor) stand(ctx context.Context) error {
	s.exitCode, s.failure, s.lastTerm = 0, nil, 0
	ctx, cancel := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		select {
		case <-s.guardDied:
			cancel(errGuardDied)
		case <-ctx.Done():
		}
	}()
	err := s.member.Run(ctx, s.runTerm)
	cancel(nil)
	<-watched
	switch {
	case s.failure != nil:
		return s.failure
	case errors.Is(context.Cause(ctx), errGuardDied):
		return errGuardDied
	}
	return err
}

func (s *Supervisor) replaceGuard() error {
	brief := briefing{
		Store: s.config.Store, LogFormat: s.config.LogFormat,
		Group: s.config.Member.Group, ID: s.member.Self().ID, Process: s.member.Self().Process,
		Command: s.config.Command, StopTimeout: s.config.Member.StopTimeout,
	}
	// Only the terminal's foreground group may read from it.
	if s.terminal && proc.CanFindDescendants {
		brief.ProcessGroup = syscall.Getpgrp()
	}
	guard, err := startGuard(s.reaper, s.config.Env, brief)
	if err != nil {
		return err
	}
	select {
	case <-s.guardDied:
	default:
	}
	s.guard.Store(guard)
	go func() {
		if <-guard.process.Exited; !guard.retired.Load() {
			s.guardDied <- struct{}{}
		}
	}()
	return nil
}
