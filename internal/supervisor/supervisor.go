//go:build linux || darwin

// Package supervisor runs a command and its hooks during each term, and makes sure
// that nothing of the command outlives the term.
//
// It takes two processes. The member talks to the store. The guard is the
// command's parent and holds the deadline. Each kills the command if the other
// dies or freezes. If both do, the kernel kills it, through the guard's watchdog.
package supervisor

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role"
	"github.com/baton-ha/baton/internal/role/health"
	"github.com/baton-ha/baton/internal/role/shell"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/supervisor/guard"
	"github.com/baton-ha/baton/internal/supervisor/proc"
	"github.com/baton-ha/baton/internal/support/retry"
)

// rejoinDelay keeps guards that die at once from being started in a tight loop.
const rejoinDelay = 500 * time.Millisecond

// Config describes what to supervise.
type Config struct {
	// Member's StopTimeout is the time from TERM to KILL. Its hooks are left to Hooks.
	Member baton.Config
	// Command is empty for a sidecar, and for a member that has jobs.
	Command guard.Command
	Hooks   guard.Hooks
	// The health command stands in for the check of Member's Health. A Command is
	// checked only once it has run for HealthGrace.
	Commands    shell.Commands
	HealthGrace time.Duration
	// Roles are switched on in order, before the on-active hook. Their checks apply at all times.
	Roles []Role
	// Demotion, if set, is what the guard runs for them before the on-standby hook.
	Demotion guard.Command
	// Env is the environment of the guard and the command.
	Env []string
	// Restart makes the member stand again when the command exits or the guard dies.
	Restart bool

	// The guard opens the store for itself if the member dies.
	Store     storeurl.Settings
	LogFormat string
}

// Supervisor is the member's half of the pair.
type Supervisor struct {
	config Config
	// Either recipe or member is set.
	recipe Recipe
	member *baton.Member
	health health.Check
	log    *slog.Logger
	reaper *proc.Reaper
	holds  guard.HoldCounter
	// terminal is set if the member has a controlling terminal.
	terminal bool

	guard   atomic.Pointer[guard.Conn]
	forking sync.Mutex

	// announced is the latest that a guard was told of a term.
	announced atomic.Pointer[guard.Request]
	// held is set once the present term has given a hold.
	held atomic.Bool
	// progress and promoted, the last ended term that got past its fence, belong to the goroutine of Run.
	progress termProgress
	promoted *baton.Term

	// jobs, if set, is the work in place of a command.
	jobs func(context.Context, *baton.Term) error
	// jobStep is the latest step that takes jobs.
	jobStep atomic.Pointer[jobStep]
	outputs sync.WaitGroup
	// reload, if set, answers HUP.
	reload func()

	// leave ends the present stay in the group.
	leave context.CancelCauseFunc
	// These describe the term that ended the last stay in the group.
	exitCode int
	failure  error
}

// New checks config. It starts nothing.
func New(group *baton.Group, config Config) (_ *Supervisor, err error) {
	config.Hooks.OnStandby = withDemotion(config.Demotion, config.Hooks.OnStandby)
	s := &Supervisor{config: config}
	s.announced.Store(new(guard.Request))
	settings, hooks := config.Member, config.Hooks
	settings.HookTimeout = hooks.Timeout
	user, check := userRole{Role: shell.Role{Runner: s, Hooks: hooks, Commands: config.Commands, Env: config.Env}}, settings.Health
	if config.Commands.Health != "" {
		check.Check = user.Role.Check
	}
	s.health = health.Check{Probe: check.Check, Interval: check.Interval, Timeout: check.Timeout, Rise: check.Rise, Fall: check.Fall}
	if config.Command.Empty() {
		user.check = check.Check
	}
	var chain role.Chain[*baton.Term]
	for _, r := range config.Roles {
		chain = append(chain, r)
	}
	setRole(&settings, append(chain, user))
	if s.member, err = group.NewMember(settings); err != nil {
		return nil, err
	}
	s.log = s.member.Logger()
	for _, r := range config.Roles {
		if err := r.Attach(s); err != nil {
			return nil, err
		}
	}

	overtime := guard.KillTimeout
	if hooks.Fence+hooks.OnActive+hooks.OnStandby != "" || len(config.Roles) > 0 {
		// A stop may find a hook running, and is followed by the stop of what the hooks
		// have started. The member itself allows for the on-standby hook.
		overtime += hooks.Timeout + settings.StopTimeout
	}
	return s, s.member.Extend(baton.Extension{
		Overtime: overtime, OnDeadlines: s.announce, OnEnd: s.endTerm,
		// A frozen guard could not stop the command if the member died too.
		BeforeRenew: func(ctx context.Context) error { return s.guard.Load().Ping(ctx) },
		OnHold: func(open bool) {
			s.holds.Count(open)
			if open {
				s.held.Store(true)
			}
		},
	})
}

// Member returns the member that Run runs.
func (s *Supervisor) Member() *baton.Member { return s.member }

// Run takes part in the election until the command exits or a signal ends it,
// and returns the exit code. It takes over the process's signals and children.
func (s *Supervisor) Run(ctx context.Context) (int, error) {
	if s.config.Member.Once {
		return s.run(ctx, s.runOnce)
	}
	return s.run(ctx, func(ctx context.Context) error {
		return s.member.Run(ctx, func(ctx context.Context, term *baton.Term) error { return s.work(ctx, term) })
	})
}

func (s *Supervisor) run(ctx context.Context, takePart func(context.Context) error) (int, error) {
	s.terminal = hasTerminal()
	ctx = s.handleSignals(ctx)
	defer s.flushOutputs()
	var err error
	if s.reaper, err = proc.NewReaper(); err != nil {
		return 0, err
	}
	if s.holds, err = guard.NewHoldCounter(); err != nil {
		return 0, err
	}
	for {
		var stay context.Context
		stay, s.leave = context.WithCancelCause(ctx)
		if err := s.replaceGuard(); err != nil {
			return 0, err
		}
		err := s.stand(stay, takePart)
		if !s.config.Restart || ctx.Err() != nil || !errors.Is(err, guard.ErrDied) {
			return s.exitCode, err
		}
		s.log.Info("rejoining at the back of the line", "after", rejoinDelay)
		if !retry.Sleep(ctx, rejoinDelay) {
			return 0, nil
		}
	}
}

// stand is one stay in the group. No guard outlasts it.
func (s *Supervisor) stand(ctx context.Context, takePart func(context.Context) error) error {
	s.exitCode, s.failure = 0, nil
	err := takePart(ctx)
	s.leave(nil)
	s.guard.Load().Shutdown()
	switch {
	case s.failure != nil:
		return s.failure
	case errors.Is(context.Cause(ctx), guard.ErrDied):
		return guard.ErrDied
	case errors.Is(err, baton.ErrDemotionPending) && s.exitCode != 0:
		// The command's own code says more.
		s.log.Error(err.Error())
		return nil
	}
	return err
}

func (s *Supervisor) replaceGuard() error {
	config := guard.Config{
		Store: s.config.Store, LogFormat: s.config.LogFormat, ID: s.config.Member.ID,
		Command: s.config.Command, Hooks: s.config.Hooks, StopTimeout: s.config.Member.StopTimeout, Terminal: s.terminal,
	}
	if m := s.member; m != nil {
		config.Group, config.ID, config.Process = m.Group().Name(), m.ID(), m.Process()
	}
	if s.jobs != nil || s.recipe.Jobs != nil {
		config.Jobs, config.StopTimeout = true, guard.JobGrace
	}
	// Only the terminal's foreground group may read from it.
	if s.terminal && proc.CanFindDescendants {
		config.ProcessGroup = syscall.Getpgrp()
	}
	s.forking.Lock()
	conn, err := guard.Start(s.reaper, s.config.Env, config, s.holds)
	s.forking.Unlock()
	if err != nil {
		return err
	}
	s.guard.Store(conn)
	go func(leave context.CancelCauseFunc) {
		// One that has timed out is replaced by the step that finds it gone.
		if <-conn.Process.Exited; !conn.Retired() && !conn.TimedOut() {
			leave(guard.ErrDied)
		}
	}(s.leave)
	return nil
}

// StartChild starts a process of the member's own, which must not inherit a new guard's socket.
func (s *Supervisor) StartChild(spec proc.Spec) (*proc.Child, error) {
	s.forking.Lock()
	defer s.forking.Unlock()
	return s.reaper.Start(spec)
}
