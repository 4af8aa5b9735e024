//go:build linux || darwin

// Package supervise runs a command during each term, and makes sure that nothing
// of it outlives the term.
//
// It takes two processes. The member talks to the store. The guard is the
// command's parent and holds the deadline. Each kills the command if the other
// dies or freezes, so no single fault leaves it running.
package supervise

import (
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/stores"
)

// GuardArgument is the first argument that makes the binary a guard. The second
// is the file descriptor of its socket. Messages are in gob, which keeps
// arguments that are not UTF-8 intact.
const GuardArgument = "guard"

// briefing is the member's first message. It travels over the socket because the
// store's settings may hold secrets.
type briefing struct {
	Store       stores.Settings
	LogFormat   string
	Group, ID   string
	Process     string
	Command     Command
	StopTimeout time.Duration
	// ProcessGroup is the one that the command joins, or zero for its own.
	ProcessGroup int
}

type orderKind int

const (
	orderStart orderKind = iota + 1
	orderExtend
	orderPing
	orderStop
	orderKill
	orderSignal
	// orderDismiss says that the member is leaving in good order.
	orderDismiss
)

// order is a message to the guard. Deadlines are on the host's clock, so that
// time spent in the socket counts.
type order struct {
	Kind      orderKind
	Token     int64
	Env       []string
	Deadlines election.Deadlines
	// Servers, with an extension, are where the store is now.
	Servers []string
	Ping    uint64
	Signal  syscall.Signal
}

// report is a message to the member. One field is set.
type report struct {
	Pong    uint64
	Started int
	Ended   *ending
}

// ending says that the command and all its descendants are gone.
type ending struct {
	Code int
	// Asked is set if the command was told to stop, and Killed if it then did not.
	Asked, Killed bool
	// Survivors is set if that is not so, because KILL has failed.
	Survivors bool
	// Failure is why the command could not be started.
	Failure string
}
