//go:build linux || darwin

// Package supervisor runs a command and its hooks during each term, and makes sure
// that nothing of the command outlives the term.
//
// It takes two processes. The member talks to the store. The guard is the
// command's parent and holds the deadline. Each kills the command if the other
// dies or freezes. If both do, the kernel kills it, through the guard's watchdog.
package supervisor

import (
	"github.com/baton-ha/baton/internal/supervisor/guard"

	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/supervisor/proc"
)

const (
	// rejoinDelay keeps guards that die at once from being started in a tight loop.
	rejoinDelay = 500 * time.Millisecond
)

// Config describes what to supervise.
type Config struct {
	// Member's StopTimeout is the time from TERM to KILL, and may be zero.
	Member member.Config
	// Command is empty for a sidecar, and for a member that has jobs.
	Command Command
	Hooks   Hooks
	// HealthCommand is a shell command that stands in for the probe of Member's
	// Health. A Command is checked only once it has run for HealthGrace.
	HealthCommand string
	HealthGrace   time.Duration
	// Env is the environment of the guard and the command.
	Env []string
	// Restart makes the member stand again when the command exits or the guard dies.
	Restart bool
	// Wait limits the wait of a member that runs once.
	Wait time.Duration

	// The guard opens the store for itself if the member dies.
	Store     storeurl.Settings
	LogFormat string
}

// Supervisor is the member's half of the pair.
type Supervisor struct {
	config Config
	store  *group.Client
	// member is nil under a recipe.
	recipe  Recipe
	member  *member.Member
	self    format.Member
	holding func() bool
	log     *slog.Logger
	reaper  *proc.Reaper
	holds   guard.HoldCounter
	// terminal is set if the member has a controlling terminal.
	terminal bool

	guard atomic.Pointer[guard.Conn]
	// guardDied receives a guard that has exited while it was still wanted.
	guardDied chan *guard.Conn
	forking   sync.Mutex

	// jobs, if set, is the work in place of a command.
	jobs JobsWork
	// jobStep is the latest step that takes jobs.
	jobStep atomic.Pointer[jobStep]

	// leave ends the present spell in the group.
	leave context.CancelCauseFunc
	// These describe the term that ended the last spell in the group.
	exitCode int
	failure  error
}

// New checks config. It starts nothing.
func New(s *group.Client, config Config) (*Supervisor, error) {
	sup := &Supervisor{config: config, store: s, guardDied: make(chan *guard.Conn)}
	if config.HealthCommand != "" {
		sup.config.Member.Health.Probe = sup.probeByCommand
	}
	settings := sup.config.Member
	if !config.Command.Empty() {
		settings.Health.Probe = nil
	}
	settings.Overtime = guard.KillTimeout
	if config.Hooks.Fence+config.Hooks.OnActive+config.Hooks.OnStandby != "" {
		// A stop may find one hook running, and is followed by another, and by the stop of what they have started.
		settings.Overtime += 2*config.Hooks.Timeout + config.Member.StopTimeout
	}
	settings.Hooks, settings.OnDeadlines = sup.hooks(), sup.announce
	settings.OnHold = func(open bool) { sup.holds.Count(open) }
	// A frozen guard could not stop the command if the member died too.
	settings.BeforeRenew = func(ctx context.Context) error { return sup.guard.Load().Ping(ctx) }
	var err error
	if sup.member, err = member.New(s, settings); err != nil {
		return nil, err
	}
	sup.log, sup.self = sup.member.Logger(), sup.member.Self()
	sup.holding = func() bool { return sup.member.State().Holding }
	return sup, nil
}

// Member returns the member that Run runs.
func (s *Supervisor) Member() *member.Member { return s.member }

// Run takes part in the election until the command exits or a signal ends it,
// and returns the exit code. It takes over the process's signals and children.
func (s *Supervisor) Run(ctx context.Context) (int, error) {
	if s.config.Member.Once {
		return s.run(ctx, s.runOnce)
	}
	return s.run(ctx, func(ctx context.Context) error { return s.member.Run(ctx, s.work) })
}

func (s *Supervisor) run(ctx context.Context, takePart func(context.Context) error) (int, error) {
	s.terminal = hasTerminal()
	ctx = s.handleSignals(ctx)
	var err error
	if s.reaper, err = proc.NewReaper(); err != nil {
		return 0, err
	}
	if s.holds, err = guard.NewHoldCounter(); err != nil {
		return 0, err
	}
	if err := s.replaceGuard(); err != nil {
		return 0, err
	}
	defer func() { s.guard.Load().Shutdown() }()

	for {
		err := s.stand(ctx, takePart)
		if !s.config.Restart || ctx.Err() != nil || !errors.Is(err, guard.ErrDied) {
			return s.exitCode, err
		}
		s.log.Info("rejoining at the back of the line", "after", rejoinDelay)
		select {
		case <-ctx.Done():
			return 0, nil
		case <-time.After(rejoinDelay):
		}
		if s.guard.Load().Exited() {
			if err := s.replaceGuard(); err != nil {
				return 0, err
			}
		}
	}
}

// stand is one spell in the group.
func (s *Supervisor) stand(ctx context.Context, takePart func(context.Context) error) error {
	s.exitCode, s.failure = 0, nil
	ctx, cancel := context.WithCancelCause(ctx)
	s.leave = cancel
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		for ctx.Err() == nil {
			select {
			case conn := <-s.guardDied:
				if conn == s.guard.Load() {
					cancel(guard.ErrDied)
				}
			case <-ctx.Done():
			}
		}
	}()
	err := takePart(ctx)
	cancel(nil)
	<-watched
	switch {
	case s.failure != nil:
		return s.failure
	case errors.Is(context.Cause(ctx), guard.ErrDied):
		return guard.ErrDied
	case errors.Is(err, member.ErrDemotionOwed) && s.exitCode != 0:
		// The command's own code says more.
		s.log.Error(err.Error())
		return nil
	}
	return err
}

func (s *Supervisor) replaceGuard() error {
	brief := guard.Config{
		Store: s.config.Store, LogFormat: s.config.LogFormat,
		Group: s.config.Member.Group, ID: s.self.ID, Process: s.self.Process,
		Command: s.config.Command, Hooks: s.config.Hooks, StopTimeout: s.config.Member.StopTimeout, Terminal: s.terminal,
	}
	if s.jobs != nil || s.recipe.Jobs != nil {
		brief.Jobs, brief.StopTimeout = true, guard.JobGrace
	}
	// Only the terminal's foreground group may read from it.
	if s.terminal && proc.CanFindDescendants {
		brief.ProcessGroup = syscall.Getpgrp()
	}
	s.forking.Lock()
	conn, err := guard.Start(s.reaper, s.config.Env, brief, s.holds)
	s.forking.Unlock()
	if err != nil {
		return err
	}
	s.guard.Store(conn)
	go func() {
		// One that has timed out is replaced by the step that finds it gone.
		if <-conn.Process.Exited; !conn.Retired() && !conn.TimedOut() {
			s.guardDied <- conn
		}
	}()
	return nil
}
