//go:build linux || darwin

// Package supervisor runs a command and its hooks during each term, and makes sure
// that nothing of the command outlives the term.
//
// It takes two processes. The member talks to the store. The guard is the
// command's parent and holds the deadline. Each kills the command if the other
// dies or freezes. If both do, the kernel kills it, through the guard's watchdog.
package supervisor

import (
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/store/storeurl"
)

// GuardArgument is the first argument that makes the binary a guard. The second
// is the file descriptor of its socket. Messages are in gob, which keeps
// arguments that are not UTF-8 intact.
const GuardArgument = "guard"

// briefing is the member's first message. It travels over the socket because the
// store's settings may hold secrets.
type briefing struct {
	Store     storeurl.Settings
	LogFormat string
	Group, ID string
	Process   string
	Command   Command
	// Jobs is set if the member has jobs in place of a command.
	Jobs        bool
	Hooks       Hooks
	StopTimeout time.Duration
	// Terminal is set if the member has a controlling terminal.
	Terminal bool
	// ProcessGroup is the one that the command joins, or zero for its own.
	ProcessGroup int
	// Holds is the guard's descriptor of the member's holdCounter.
	Holds int
}

// Hooks are shell commands. Any may be empty.
type Hooks struct {
	Fence, OnActive, OnStandby string
	// Timeout is the time limit of each.
	Timeout time.Duration
}

// step is one of the things that a guard runs in a term, one at a time.
type step string

const (
	stepFence    step = "fence"
	stepActivate step = "on-active"
	// Without a command, stepCommand lasts until it is stopped. Jobs run during it.
	stepCommand step = "command"
	stepStandby step = member.HookStandby
)

func (h Hooks) script(s step) string {
	return map[step]string{stepFence: h.Fence, stepActivate: h.OnActive, stepStandby: h.OnStandby}[s]
}

type orderKind int

const (
	// orderTerm announces a term, and each of its renewals.
	orderTerm orderKind = iota + 1
	// orderStart, orderFinish and orderRepeat are each answered by one ending.
	orderStart
	orderFinish
	// orderRepeat runs the on-standby hook between terms.
	orderRepeat
	orderPing
	orderStop
	orderKill
	// orderSweep answers an Interrupted: no stop is coming.
	orderSweep
	orderSignal
	// orderJob and orderStopJob are each answered by an Obeyed. A job's end follows later.
	orderJob
	orderStopJob
	// orderDismiss says that the member is leaving in good order.
	orderDismiss
)

// order is a message to the guard. Deadlines are on the host's clock, so that
// time spent in the socket counts.
type order struct {
	Kind      orderKind
	Token     int64
	Deadlines election.Deadlines
	// Env is the term's variables or, with a start, those that differ for the step.
	Env []string
	// Servers, with a term, are where the store is now.
	Servers []string
	// Node, with a term, is the one that holds a recipe.
	Node string
	Step step
	// Activated, with a finish, tells a new guard that the on-standby hook is due.
	Activated bool
	Ping      uint64
	Signal    syscall.Signal
	// JobID numbers a member's jobs, and Job comes with the order to start one.
	JobID uint64
	Job   *Job
}

// report is a message to the member. One field is set.
type report struct {
	Pong     uint64
	Started  int
	Ended    *ending
	Obeyed   bool
	JobEnded *jobEnding
	// Interrupted says that the command has exited, perhaps of a signal that the member got too.
	Interrupted bool
}

// jobEnding says that a job has exited, or was not started.
type jobEnding struct {
	ID             uint64
	Ending         ending
	Stdout, Stderr []byte
}

// ending says that a step and all its descendants are gone. Those of a hook that
// succeeded last until the command ends.
type ending struct {
	Code int
	// Asked is set if the command was told to stop, and Killed if it or a descendant then did not.
	Asked, Killed bool
	// TimedOut is set if a hook was killed at its time limit.
	TimedOut bool
	// Survivors is set if that is not so, because KILL has failed.
	Survivors bool
	// Failure is why the command could not be started, or why a job was given up.
	Failure string
}
