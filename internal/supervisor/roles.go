//go:build linux || darwin

package supervisor

import (
	"context"
	"strings"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role"
	"github.com/baton-ha/baton/internal/role/shell"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

// Role is one that baton brings itself, beside the user's hooks.
type Role interface {
	role.Role[*baton.Term]
	// Attach is called once, before the member runs.
	Attach(shell.Runner) error
}

// setRole makes a role's steps the hooks of a member, which then treats them as it does a program's.
func setRole(config *baton.Config, r role.Role[*baton.Term]) {
	steps := r.Steps()
	if steps.Accept {
		config.Accept = r.Accept
	}
	if steps.Fence {
		config.Fence = r.Fence
	}
	if steps.Promote {
		config.OnActive = r.Promote
	}
	if steps.Demote {
		config.OnStandby = r.Demote
	}
	if steps.Follow {
		config.OnFollow = r.Follow
	}
	if steps.Progress {
		config.Progress = r.Progress
	}
	if config.Health.Check = nil; steps.Check {
		config.Health.Check = r.Check
	}
}

// userRole is the user's hooks, with the check that the member makes of the user's service.
type userRole struct {
	shell.Role
	// check is nil for a command, which is checked only while it runs.
	check func(context.Context) error
}

func (r userRole) Steps() role.Steps {
	steps := r.Role.Steps()
	steps.Check = r.check != nil
	return steps
}

func (r userRole) Check(ctx context.Context) error { return r.check(ctx) }

// withDemotion returns the guard's one on-standby script: a role's command, and then the user's hook in any case.
func withDemotion(demotion guard.Command, hook string) string {
	if demotion.Empty() {
		return hook
	}
	words := []string{quote(demotion.Path)}
	for _, arg := range demotion.Args[1:] {
		words = append(words, quote(arg))
	}
	if hook == "" {
		return "exec " + strings.Join(words, " ")
	}
	return strings.Join(words, " ") + "; code=$?; /bin/sh -c " + quote(hook) + " && exit $code"
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
