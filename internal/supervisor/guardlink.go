//go:build linux || darwin

package supervisor

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/supervisor/proc"
)

const guardStartTimeout = 10 * time.Second

var (
	errGuardSilent = errors.New("the guard does not answer")
	errGuardDied   = errors.New("the guard was killed")
)

// guardLink is the member's end of a guard. None of its methods waits for a
// frozen guard beyond its context.
type guardLink struct {
	process *proc.Child
	orders  chan order
	endings chan ending
	// interrupted carries the report of that name.
	interrupted chan struct{}
	pongs       chan uint64
	pings       atomic.Uint64
	// unanswered keeps a burst of jobs from filling orders, and from delaying a ping.
	unanswered chan struct{}
	// jobs holds a channel for the ending of each job, by its ID.
	jobs sync.Map
	// command is the PID of the latest step.
	command atomic.Int64
	// silent is set if the last ping went unanswered.
	silent atomic.Bool
	// retired is set before the member itself ends the guard.
	retired atomic.Bool

	deadline guardDeadline
	// timedOut, for a guard that has exited, reports whether its own watchdog may have
	// killed it. It answers once, so that all who ask agree.
	timedOut func() bool
}

// startGuard must not run beside another fork, which would inherit the socket.
func startGuard(reaper *proc.Reaper, env []string, brief briefing, holds holdCounter) (*guardLink, error) {
	self, err := proc.Self()
	if err != nil {
		return nil, err
	}
	// The copy is not closed on exec.
	if brief.Holds, err = syscall.Dup(holds.reader); err != nil {
		return nil, fmt.Errorf("pass the count of holds to the guard: %w", err)
	}
	defer syscall.Close(brief.Holds)
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, fmt.Errorf("make the guard's socket: %w", err)
	}
	syscall.CloseOnExec(ends[0])
	_ = syscall.SetNonblock(ends[0], true) // It only saves a thread.
	socket := os.NewFile(uintptr(ends[0]), "guard")
	// The guard's end keeps its number, since any other may be meant for the command.
	process, err := reaper.Start(proc.Spec{Path: self, Args: []string{os.Args[0], GuardArgument, strconv.Itoa(ends[1])}, Env: env})
	_ = syscall.Close(ends[1])
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	g := &guardLink{
		process: process, orders: make(chan order, 256), endings: make(chan ending, 1), pongs: make(chan uint64, 1),
		unanswered: make(chan struct{}, 2), interrupted: make(chan struct{}, 1),
	}
	g.timedOut = sync.OnceValue(g.deadline.passed)
	go g.write(socket, brief)
	go g.read(socket)

	ctx, cancel := context.WithTimeout(context.Background(), guardStartTimeout)
	defer cancel()
	if err := g.ping(ctx); err != nil {
		process.Signal(syscall.SIGKILL)
		return nil, fmt.Errorf("start the guard: %w", err)
	}
	return g, nil
}

func (g *guardLink) write(socket *os.File, brief briefing) {
	defer socket.Close()
	encoder := gob.NewEncoder(socket)
	_ = encoder.Encode(brief) // A guard that is gone shows by exiting.
	for {
		select {
		case o := <-g.orders:
			_ = encoder.Encode(o)
		case <-g.process.Exited:
			return
		}
	}
}

func (g *guardLink) read(socket *os.File) {
	for r := range receive[report](gob.NewDecoder(socket)) {
		switch {
		case r.Ended != nil:
			g.endings <- *r.Ended
		case r.Interrupted:
			select {
			case g.interrupted <- struct{}{}:
			default:
			}
		case r.Obeyed:
			<-g.unanswered
		case r.JobEnded != nil:
			if waiting, ok := g.jobs.Load(r.JobEnded.ID); ok {
				waiting.(chan jobEnding) <- *r.JobEnded
			}
		case r.Started != 0:
			g.command.Store(int64(r.Started))
		default:
			// Only the latest answer matters.
			select {
			case <-g.pongs:
			default:
			}
			g.pongs <- r.Pong
		}
	}
}

func (g *guardLink) send(o order) {
	select {
	case g.orders <- o:
	default:
		// A guard that misses an order cannot be trusted with the next.
		g.process.Signal(syscall.SIGKILL)
	}
	if o.Kind == orderTerm {
		g.deadline.announce(o)
	}
}

// ping returns nil once the guard has dealt with every earlier order.
func (g *guardLink) ping(ctx context.Context) error {
	number, answered := g.pings.Add(1), g.deadline.ask()
	g.send(order{Kind: orderPing, Ping: number})
	for {
		select {
		case pong := <-g.pongs:
			if pong >= number {
				g.silent.Store(false)
				answered()
				return nil
			}
		case <-g.process.Exited:
			return errGuardDied
		case <-ctx.Done():
			g.silent.Store(true)
			return errGuardSilent
		}
	}
}

func (g *guardLink) exited() bool {
	select {
	case <-g.process.Exited:
		return true
	default:
		return false
	}
}

// dismiss ends an idle guard.
func (g *guardLink) dismiss() {
	g.retired.Store(true)
	g.send(order{Kind: orderDismiss})
	select {
	case <-g.process.Exited:
	case <-time.After(time.Second):
		g.process.Signal(syscall.SIGKILL)
	}
}
