// Package guard is the process that is the parent of a member's command, hooks and
// jobs, and that holds their deadline. It stops them if the member dies or freezes.
// If the guard freezes too, the kernel kills them, through a proc.Watchdog.
//
// The member sends requests over a Conn, and the guard answers with events.
package guard

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store/storeurl"
)

const (
	// KillTimeout is how long processes get to die of SIGKILL.
	KillTimeout = 5 * time.Second
	// JobGrace is how long a job gets to end after its TERM.
	JobGrace = 5 * time.Second
)

// Exit codes, as a shell reports them.
const (
	ExitCannotRun   = 126
	ExitKilled      = 128 + int(syscall.SIGKILL)
	exitInterrupted = 128 + int(syscall.SIGINT)
	exitTerminated  = 128 + int(syscall.SIGTERM)
)

// Config is the member's first message. It travels over the socket because the
// store's settings may hold secrets.
type Config struct {
	// The guard opens the store for itself if the member dies.
	Store     storeurl.Settings
	LogFormat string
	// Group is empty under a ZooKeeper recipe.
	Group, ID, Process string
	// Command is empty for a sidecar, and for a member that has jobs.
	Command Command
	// Jobs is set if the member has jobs in place of a command.
	Jobs  bool
	Hooks Hooks
	// StopTimeout is the time from TERM to KILL.
	StopTimeout time.Duration
	// Terminal is set if the member has a controlling terminal.
	Terminal bool
	// ProcessGroup is the one that the command joins, or zero for its own.
	ProcessGroup int
	// Holds is the guard's descriptor of the HoldCounter. Start sets it.
	Holds int
}

// Command is a program and its arguments, the first being its name.
type Command struct {
	Path string
	Args []string
}

// Empty reports whether there is no command.
func (c Command) Empty() bool { return c.Path == "" }

// Shell returns the command that runs a script.
func Shell(script string) Command {
	return Command{Path: "/bin/sh", Args: []string{"sh", "-c", script}}
}

// Hooks are shell commands. Any may be empty.
type Hooks struct {
	Fence, OnActive, OnStandby string
	// Timeout is the time limit of each.
	Timeout time.Duration
}

func (h Hooks) script(s Step) string {
	return map[Step]string{StepFence: h.Fence, StepActivate: h.OnActive, StepStandby: h.OnStandby}[s]
}

// Job is a command that runs beside others.
type Job struct {
	Command Command
	// Env is added to the guard's environment, and the term's variables to that.
	Env []string
	// Folder is where it runs, and User as whom, unless they are empty.
	Folder, User string
	Stdin        []byte
	// Stdout and Stderr, if set, are how many bytes to return of the start of the one
	// and the end of the other. Such a job's descendants die with it.
	Stdout, Stderr int
	// output travels beside the message.
	output *os.File
}

// WithOutput returns the job with a file as its stdout and stderr. Running the job closes the file.
func (j Job) WithOutput(file *os.File) Job {
	j.output = file
	return j
}

func (j *Job) closeOutput() {
	if j != nil && j.output != nil {
		_ = j.output.Close() // Nothing was written through this copy.
	}
}

// Step is one of the things that a guard runs in a term, one at a time.
type Step string

// The steps, in their order.
const (
	StepFence    Step = "fence"
	StepActivate Step = "on-active"
	// Without a command, StepCommand lasts until it is stopped. Jobs run during it.
	StepCommand Step = "command"
	StepStandby Step = format.HookStandby
)

// RequestKind says what a member asks of its guard.
type RequestKind int

// RequestStart, RequestFinish and RequestRetryStandby are each answered by one Event.Ended.
// The member waits for that before it sends another of the three. RequestPing, RequestJob
// and RequestStopJob are each answered at once, by an Event.Acked.
const (
	// RequestTerm announces a term, and each of its renewals.
	RequestTerm RequestKind = iota + 1
	// RequestStart starts a step other than StepStandby.
	RequestStart
	// RequestFinish runs the on-standby hook if it is due, and kills what is left of the term.
	RequestFinish
	// RequestRetryStandby runs the on-standby hook between terms.
	RequestRetryStandby
	RequestPing
	// RequestStop sends the step TERM, and RequestKill sends it KILL. Both spare the on-standby hook.
	RequestStop
	RequestKill
	// RequestSweep answers an Event.Interrupted: no stop is coming.
	RequestSweep
	// RequestSignal passes a signal on to the command.
	RequestSignal
	// RequestJob is followed by an Event.JobEnded.
	RequestJob
	RequestStopJob
	// RequestShutdown says that the member is leaving in good order.
	RequestShutdown
)

// Request is a message to the guard.
type Request struct {
	Kind  RequestKind
	Token int64
	// Deadlines are on the host's clock, so that time spent in the socket counts.
	Deadlines election.Deadlines
	// Env is the term's variables or, with a start, those that differ for the step.
	Env []string
	// Servers, with a term, are where the store is now.
	Servers []string
	// Node, with a term, is the one that holds a recipe.
	Node string
	Step Step
	// Command, with a start, replaces the step's own.
	Command Command
	// HandsOff, with a term or a finish, says that the on-standby hook is not to run.
	HandsOff bool
	// First, with a term, says that no earlier guard has heard of it.
	First bool
	// Activated, with a finish, tells a new guard that the on-standby hook is due.
	Activated bool
	Signal    syscall.Signal
	// JobID numbers a member's jobs, and Job comes with the request to start one.
	JobID uint64
	Job   *Job
	// HasOutput says that a file comes with the job.
	HasOutput bool
}

// Event is a message to the member. One field is set.
type Event struct {
	// Started is the PID of a step's process.
	Started  int
	Ended    *ExitStatus
	Acked    bool
	JobEnded *JobExit
	// Interrupted says that the command has exited, perhaps of a signal that the member got too.
	Interrupted bool
}

// JobExit says that a job has exited, or was not started.
type JobExit struct {
	ExitStatus
	ID             uint64
	Stdout, Stderr []byte
}

// ExitStatus says that a step and all its descendants are gone. Those of a hook that
// succeeded last until the command ends.
type ExitStatus struct {
	Code int
	// Asked is set if the command was told to stop, and Killed if it or a descendant then did not.
	Asked, Killed bool
	// TimedOut is set if a hook was killed at its time limit.
	TimedOut bool
	// PutOff is set if the on-standby hook was due, but hands were off.
	PutOff bool
	// Survivors is set if the step is not gone after all, because KILL has failed.
	Survivors bool
	// Failure is why the command could not be started, or why a job was given up.
	Failure string
}

// HookError returns nil if a hook that ended so has succeeded.
func (e ExitStatus) HookError(timeout time.Duration) error {
	switch {
	case e.Failure != "":
		return fmt.Errorf("%w: %s", format.Storable("it could not be started"), e.Failure)
	case e.TimedOut:
		return fmt.Errorf("%w; raise --hook-timeout if it needs more", format.Storable(fmt.Sprint("it was killed after ", timeout)))
	case e.Asked:
		return format.Storable("it was stopped")
	case e.Code != 0:
		return format.Storable(fmt.Sprint("it exited with code ", e.Code))
	}
	return nil
}

// WithVariables returns env with the given variables added or replaced.
func WithVariables(env []string, variables ...string) []string {
	kept := slices.DeleteFunc(slices.Clone(env), func(inherited string) bool {
		name, _, _ := strings.Cut(inherited, "=")
		return slices.ContainsFunc(variables, func(v string) bool { return strings.HasPrefix(v, name+"=") })
	})
	return append(kept, variables...)
}
