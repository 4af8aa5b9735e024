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
	"github.com/baton-ha/baton/internal/support/clock"
)

const (
	startTimeout = 10 * time.Second
	// signalLag is how long after the command the member may notice a signal that both were sent.
	signalLag = 50 * time.Millisecond
)

// Why a guard has failed its member.
var (
	ErrSilent = errors.New("the guard does not answer")
	ErrDied   = errors.New("the guard was killed")
)

// Conn is the member's end of a guard. None of its methods waits for a frozen guard
// beyond its context. Messages are in gob, which keeps arguments that are not UTF-8 intact.
type Conn struct {
	Process *proc.Child
	// Ended carries the events of that name.
	Ended chan ExitStatus
	// TimedOut, for a guard that has exited, reports whether its own watchdog may have
	// killed it. It answers once, so that all who ask agree.
	TimedOut func() bool

	requests chan Request
	// unacked keeps a burst of jobs from filling requests, and from delaying a ping.
	unacked chan struct{}
	// jobs holds a channel for the exit of each job, by its ID.
	jobs            sync.Map
	jobIDs          atomic.Uint64
	stepPID         atomic.Int64
	silent, retired atomic.Bool

	// mu keeps what follows in the order of the requests.
	mu sync.Mutex
	// onAck has what to do, under mu, at each Event.Acked that has yet to come.
	onAck []func()
	// term is the first request that told of the latest term.
	term Request
	// sentExpiry is the term's latest. The guard is sure to have read knownExpiry, which is zero between terms.
	sentExpiry, knownExpiry time.Duration
	// finishing is set if the latest step is the term's last.
	finishing bool
}

// Start starts a guard. It must not run beside another fork, which would inherit the socket.
func Start(reaper *proc.Reaper, env []string, config Config, holds HoldCounter) (*Conn, error) {
	var err error
	// The copy is not closed on exec.
	if config.Holds, err = syscall.Dup(holds.reader); err != nil {
		return nil, fmt.Errorf("pass the count of holds to the guard: %w", err)
	}
	defer syscall.Close(config.Holds)
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, fmt.Errorf("make the guard's socket: %w", err)
	}
	socket, err := newSocket(ends[0])
	if err != nil {
		return nil, errors.Join(fmt.Errorf("make the guard's socket: %w", err), syscall.Close(ends[1]))
	}
	// The guard's end keeps its number, since any other may be meant for the command.
	process, err := reaper.Start(proc.Spec{Path: proc.Self(), Args: []string{os.Args[0], Argument, strconv.Itoa(ends[1])}, Env: env})
	_ = syscall.Close(ends[1])
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	c := &Conn{Process: process, Ended: make(chan ExitStatus, 1), requests: make(chan Request, 256), unacked: make(chan struct{}, 2)}
	c.TimedOut = sync.OnceValue(func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.knownExpiry != 0 && clock.Now() >= c.knownExpiry
	})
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

func (c *Conn) write(socket *socket, config Config) {
	defer socket.Close()
	encoder := gob.NewEncoder(socket)
	_ = encoder.Encode(config) // A guard that is gone shows by exiting.
	for {
		select {
		case r := <-c.requests:
			if r.HasOutput {
				socket.attached = r.Job.output
			}
			_ = encoder.Encode(r)
		case <-c.Process.Exited:
			return
		}
	}
}

func (c *Conn) read(socket *socket) {
	for decoder := gob.NewDecoder(socket); ; {
		var e Event
		switch {
		case decoder.Decode(&e) != nil:
			return
		case e.Ended != nil:
			c.mu.Lock()
			if c.finishing {
				c.knownExpiry = 0
			}
			c.mu.Unlock()
			c.Ended <- *e.Ended
		case e.Interrupted:
			time.AfterFunc(signalLag, func() { c.Send(Request{Kind: RequestSweep}) })
		case e.Acked:
			c.mu.Lock()
			c.onAck[0]()
			c.onAck = c.onAck[1:]
			c.mu.Unlock()
		case e.JobEnded != nil:
			if waiting, ok := c.jobs.Load(e.JobEnded.ID); ok {
				waiting.(chan JobExit) <- *e.JobEnded
			}
		case e.Started != 0:
			c.stepPID.Store(int64(e.Started))
		}
	}
}

// Send never blocks. It is for the requests that are not acked.
func (c *Conn) Send(r Request) { c.send(r, nil) }

func (c *Conn) send(r Request, acked func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch r.Kind {
	case RequestStart, RequestFinish, RequestRetryStandby:
		c.stepPID.Store(0)
		c.finishing = r.Kind == RequestFinish
	case RequestTerm:
		if c.sentExpiry = max(c.sentExpiry, r.Deadlines.Expire); r.Token != c.term.Token || r.Node != c.term.Node {
			// The guard starts nothing before it has read this.
			c.term, c.sentExpiry, c.knownExpiry = r, r.Deadlines.Expire, r.Deadlines.Expire
		}
	case RequestPing, RequestJob, RequestStopJob:
		sent := c.sentExpiry
		c.onAck = append(c.onAck, func() {
			if c.knownExpiry != 0 {
				c.knownExpiry = max(c.knownExpiry, sent)
			}
			acked()
		})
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
	answered := make(chan struct{})
	c.send(Request{Kind: RequestPing}, func() { close(answered) })
	select {
	case <-answered:
		c.silent.Store(false)
		return nil
	case <-c.Process.Exited:
		return ErrDied
	case <-ctx.Done():
		c.silent.Store(true)
		return ErrSilent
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
	next, slot := Request{Kind: RequestJob, Token: token, JobID: id, Job: &job, HasOutput: job.output != nil}, c.unacked
	defer func() {
		// Once the job is sent, its file is the writer's.
		if slot != nil {
			next.Job.closeOutput()
		}
	}()
	for {
		select {
		case slot <- struct{}{}:
			c.send(next, func() { <-c.unacked })
			slot = nil
		case <-stop:
			if slot != nil {
				return JobExit{}, context.Cause(ctx)
			}
			stop, next, slot = nil, Request{Kind: RequestStopJob, JobID: id}, c.unacked
		case <-stepEnded:
			if len(exited) == 0 {
				return JobExit{ExitStatus: ExitStatus{Asked: true}}, nil
			}
		case exit := <-exited:
			return exit, nil
		}
	}
}

// StepPID returns the PID of the latest step, or zero.
func (c *Conn) StepPID() int { return int(c.stepPID.Load()) }

// InTerm reports whether the guard has been told of a term, and has not finished it.
func (c *Conn) InTerm() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.knownExpiry != 0
}

// Silent reports whether the last ping went unanswered.
func (c *Conn) Silent() bool { return c.silent.Load() }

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
