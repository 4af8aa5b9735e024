//go:build linux || darwin

package guard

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

const startTimeout = 10 * time.Second

// Why a guard has failed its member.
var (
	ErrSilent = errors.New("the guard does not answer")
	ErrDied   = errors.New("the guard was killed")
)

// Conn is the member's end of a guard. None of its methods waits for a frozen guard
// beyond its context. Messages are in gob, which keeps arguments that are not UTF-8 intact.
type Conn struct {
	Process *proc.Child
	// Ended and Interrupted carry the events of those names.
	Ended       chan ExitStatus
	Interrupted chan struct{}
	// TimedOut, for a guard that has exited, reports whether its own watchdog may have
	// killed it. It answers once, so that all who ask agree.
	TimedOut func() bool

	requests chan Request
	pongs    chan uint64
	// unacked keeps a burst of jobs from filling requests, and from delaying a ping.
	unacked chan struct{}
	// jobs holds a channel for the exit of each job, by its ID.
	jobs            sync.Map
	pings, jobIDs   atomic.Uint64
	stepPID         atomic.Int64
	silent, retired atomic.Bool
	expiry          knownExpiry
}

// Start starts a guard. It must not run beside another fork, which would inherit the socket.
func Start(reaper *proc.Reaper, env []string, config Config, holds HoldCounter) (*Conn, error) {
	self, err := proc.Self()
	if err != nil {
		return nil, err
	}
	// The copy is not closed on exec.
	if config.Holds, err = syscall.Dup(holds.reader); err != nil {
		return nil, fmt.Errorf("pass the count of holds to the guard: %w", err)
	}
	defer syscall.Close(config.Holds)
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, fmt.Errorf("make the guard's socket: %w", err)
	}
	syscall.CloseOnExec(ends[0])
	_ = syscall.SetNonblock(ends[0], true) // It only saves a thread.
	socket := os.NewFile(uintptr(ends[0]), "guard")
	// The guard's end keeps its number, since any other may be meant for the command.
	process, err := reaper.Start(proc.Spec{Path: self, Args: []string{os.Args[0], Argument, strconv.Itoa(ends[1])}, Env: env})
	_ = syscall.Close(ends[1])
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	c := &Conn{
		Process: process, Ended: make(chan ExitStatus, 1), Interrupted: make(chan struct{}, 1),
		requests: make(chan Request, 256), pongs: make(chan uint64, 1), unacked: make(chan struct{}, 2),
	}
	c.TimedOut = sync.OnceValue(c.expiry.passed)
	go c.write(socket, config)
	go c.read(socket)

	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	if err := c.Ping(ctx); err != nil {
		process.Signal(syscall.SIGKILL)
		return nil, fmt.Errorf("start the guard: %w", err)
	}
	return c, nil
}

func (c *Conn) write(socket *os.File, config Config) {
	defer socket.Close()
	encoder := gob.NewEncoder(socket)
	_ = encoder.Encode(config) // A guard that is gone shows by exiting.
	for {
		select {
		case r := <-c.requests:
			_ = encoder.Encode(r)
		case <-c.Process.Exited:
			return
		}
	}
}

func (c *Conn) read(socket *os.File) {
	for decoder := gob.NewDecoder(socket); ; {
		var e Event
		switch {
		case decoder.Decode(&e) != nil:
			return
		case e.Ended != nil:
			c.expiry.stepEnded()
			c.Ended <- *e.Ended
		case e.Interrupted:
			select {
			case c.Interrupted <- struct{}{}:
			default:
			}
		case e.Acked:
			<-c.unacked
		case e.JobEnded != nil:
			if waiting, ok := c.jobs.Load(e.JobEnded.ID); ok {
				waiting.(chan JobExit) <- *e.JobEnded
			}
		case e.Started != 0:
			c.stepPID.Store(int64(e.Started))
		default:
			// Only the latest answer matters.
			select {
			case <-c.pongs:
			default:
			}
			c.pongs <- e.Pong
		}
	}
}

// Send never blocks.
func (c *Conn) Send(r Request) {
	switch r.Kind {
	case RequestStart, RequestFinish, RequestRetryStandby:
		c.stepPID.Store(0)
		c.expiry.stepBegins(r.Kind == RequestFinish)
	case RequestTerm:
		// Only once it is in the queue, where a later ping cannot overtake it.
		defer c.expiry.announce(r)
	}
	select {
	case c.requests <- r:
	default:
		// A guard that misses a request cannot be trusted with the next.
		c.Process.Signal(syscall.SIGKILL)
	}
}

// Ping returns nil once the guard has dealt with every earlier request.
func (c *Conn) Ping(ctx context.Context) error {
	number, answered := c.pings.Add(1), c.expiry.ask()
	c.Send(Request{Kind: RequestPing, Ping: number})
	for {
		select {
		case pong := <-c.pongs:
			if pong >= number {
				c.silent.Store(false)
				answered()
				return nil
			}
		case <-c.Process.Exited:
			return ErrDied
		case <-ctx.Done():
			c.silent.Store(true)
			return ErrSilent
		}
	}
}

// RunJob runs a job in a term's StepCommand. If ctx is done first, the job and its descendants
// get TERM, and KILL after JobGrace. It returns once they are gone, or stepEnded is closed,
// which counts as a stop. Its error is the cause of ctx, for a job that was never sent.
func (c *Conn) RunJob(ctx context.Context, token int64, job Job, stepEnded <-chan struct{}) (JobExit, error) {
	id, exited := c.jobIDs.Add(1), make(chan JobExit, 1)
	c.jobs.Store(id, exited)
	defer c.jobs.Delete(id)
	stop := ctx.Done()
	next, slot := Request{Kind: RequestJob, Token: token, JobID: id, Job: &job}, c.unacked
	for {
		select {
		case slot <- struct{}{}:
			c.Send(next)
			slot = nil
		case <-stop:
			if slot != nil {
				return JobExit{}, context.Cause(ctx)
			}
			stop, next, slot = nil, Request{Kind: RequestStopJob, JobID: id}, c.unacked
		case <-stepEnded:
			if len(exited) == 0 {
				return JobExit{Status: ExitStatus{Asked: true}}, nil
			}
		case exit := <-exited:
			return exit, nil
		}
	}
}

// StepPID returns the PID of the latest step, or zero.
func (c *Conn) StepPID() int { return int(c.stepPID.Load()) }

// Silent reports whether the last ping went unanswered.
func (c *Conn) Silent() bool { return c.silent.Load() }

// Exited reports whether the guard has exited.
func (c *Conn) Exited() bool { return closed(c.Process.Exited) }

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Retire comes before the member itself ends the guard.
func (c *Conn) Retire() { c.retired.Store(true) }

// Retired reports whether Retire or Shutdown was called.
func (c *Conn) Retired() bool { return c.retired.Load() }

// Shutdown ends an idle guard.
func (c *Conn) Shutdown() {
	c.Retire()
	c.Send(Request{Kind: RequestShutdown})
	select {
	case <-c.Process.Exited:
	case <-time.After(time.Second):
		c.Process.Signal(syscall.SIGKILL)
	}
}
