//go:build linux || darwin

// Package shell is the role that the hooks and the health check of baton's commands make up.
// It says what each is told. A guard runs the hooks, so that they do not depend on the member.
package shell

import (
	"context"
	"strconv"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role"
	"github.com/baton-ha/baton/internal/supervisor/guard"
	"github.com/baton-ha/baton/internal/supervisor/proc"
)

// Runner runs a role's processes.
type Runner interface {
	// Member is the one whose role it is.
	Member() *baton.Member
	// RunHook has a guard run a hook, with env added to the term's Variables.
	RunHook(term *baton.Term, step guard.Step, env []string) error
	// RunStep has a guard run a command as it does the on-active hook. So the guard demotes from then
	// on, and what the command leaves running does not outlast the term.
	RunStep(term *baton.Term, command guard.Command) error
	// StartChild starts a process of the member's own.
	StartChild(spec proc.Spec) (*proc.Child, error)
}

// Commands are the shell commands that the member runs, and not its guard. Any may be empty.
type Commands struct{ Accept, OnFollow, Health, Progress string }

// Role is a set of shell commands, of which any may be empty. Its hooks ignore their
// contexts: one that is cut short leaves things half done, so only the guard stops one.
type Role struct {
	Runner   Runner
	Hooks    guard.Hooks
	Commands Commands
	// Env is the environment of the Commands.
	Env []string
}

// Steps returns those that have a command.
func (r Role) Steps() role.Steps {
	return role.Steps{
		Accept: r.Commands.Accept != "", Fence: r.Hooks.Fence != "", Promote: r.Hooks.OnActive != "", Demote: r.Hooks.OnStandby != "",
		Follow: r.Commands.OnFollow != "", Check: r.Commands.Health != "", Progress: r.Commands.Progress != "",
	}
}

// Fence runs the fence hook, which finds the holder in the variables of the previous one.
func (r Role) Fence(_ context.Context, term *baton.Term, id, address string) error {
	r.Runner.Member().Logger().Info("fencing", "previous", id)
	return r.Runner.RunHook(term, guard.StepFence, previous(id, address, false))
}

// Promote runs the on-active hook.
func (r Role) Promote(_ context.Context, term *baton.Term) error {
	return r.Runner.RunHook(term, guard.StepActivate, nil)
}

// Demote runs the on-standby hook.
func (r Role) Demote(_ context.Context, term *baton.Term) error {
	return r.Runner.RunHook(term, guard.StepStandby, nil)
}

// Identity returns the variables that name a member.
func Identity(m *baton.Member) []string {
	return []string{"BATON_GROUP=" + m.Group().Name(), "BATON_ID=" + m.ID()}
}

// Variables returns what the hooks and the command are told of their term.
func Variables(m *baton.Member, term *baton.Term) []string {
	id, clean := term.Previous()
	own := append(Identity(m), "BATON_TOKEN="+strconv.FormatInt(term.Token(), 10))
	return append(own, previous(id, term.Takeover().PreviousAddress, clean)...)
}

func previous(id, address string, clean bool) []string {
	return []string{"BATON_PREVIOUS_ID=" + id, "BATON_PREVIOUS_ADDRESS=" + address, "BATON_PREVIOUS_CLEAN=" + strconv.FormatBool(clean)}
}
