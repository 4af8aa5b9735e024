package guard

import (
	"syscall"
	"time"
)

// Input is what a Machine is told: a Request, a JobExit, or one of the types below.
type Input any

type (
	// Tick says that the time of Machine.Wake may have come.
	Tick struct{}
	// MemberDied follows the member's last request.
	MemberDied struct{ HoldOpen bool }
	// Exited says that the step's own process has exited or, with a failure, could not be started.
	Exited struct {
		Code    int
		Failure string
	}
	// OrphansGone answers a TerminateOrphans. If there are none, it is the next input.
	OrphansGone struct{}
	// Killed answers a Kill, after the Exited of a process that died of it.
	Killed struct{ Survivors bool }
)

// Action is what a Machine wants done: an Event to send, or one of the types below.
type Action any

type (
	// StartStep begins a step, and runs its command unless that is empty. The kernel's
	// deadline applies from the start of any process but the on-standby hook.
	StartStep struct {
		Step    Step
		Command Command
		Env     []string
	}
	// StartJob is answered by a JobExit, which has Asked set if a StopJob found it running.
	StartJob struct {
		ID  uint64
		Job *Job
		Env []string
	}
	// StopJob sends a job TERM.
	StopJob struct{ ID uint64 }
	// Signal signals the step's own process.
	Signal struct{ Signal syscall.Signal }
	// Terminate sends TERM to the command, or to a hook's process group.
	Terminate struct{}
	// TerminateOrphans sends TERM to each descendant once its parent has exited.
	TerminateOrphans struct{}
	// Kill kills every descendant, lifts the kernel's deadline, and cancels a TerminateOrphans.
	Kill struct{}
	// KillOthers is a Kill that spares the on-standby hook, and has no answer.
	KillOthers struct{}
	// SetDeadline sets the time at which the kernel kills the guard and all that it runs.
	SetDeadline struct{ At time.Duration }
	// LiftIdleDeadline keeps the kernel from killing a guard that has nothing left to kill.
	LiftIdleDeadline struct{}
	// Exit ends the guard.
	Exit struct{ Survivors bool }
	// CleanUp ends the guard of a dead member, of which nothing runs any more. The guard
	// first removes the member's registration, or the node of its recipe.
	CleanUp struct {
		// Release is set if the term of Token may be released for Reason, until Expire.
		Release bool
		Token   int64
		Expire  time.Duration
		Reason  string
		// Node is the recipe's.
		Node string
		// HookError is the failure of the on-standby hook.
		HookError error
	}
)
