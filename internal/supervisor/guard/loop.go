//go:build linux || darwin

package guard

import (
	"encoding/gob"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/supervisor/proc"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/internal/support/secrets"
)

var errNotByHand = errors.New("this part is started by baton itself, not by hand")

// guard is the state of the guard process. It writes no log while a command
// runs, because a full pipe must not delay a kill.
type guard struct {
	Config
	reaper *proc.Reaper
	// watchdog starts all that must end with the term, which is all but the on-standby hook.
	watchdog *proc.Watchdog
	null     *os.File
	// outbox keeps a frozen member, which reads nothing, from delaying a kill.
	outbox   []Event
	jobExits chan JobExit

	term guardedTerm
	// running is nil between steps.
	running *running
	// orphaned is set once the member has died.
	orphaned bool
}

// guardedTerm is the latest term that the guard was told of.
type guardedTerm struct {
	token     int64
	deadlines election.Deadlines
	// lead is how long before its expiry, at which the kernel steps in, the guard kills.
	lead time.Duration
	env  []string
	node string
	// open is set until the member is told that it may release.
	open bool
	// activated makes the last step due, at the finish or when the lease runs low.
	activated, finishing bool
	// last is set once the last step has begun, and filled in when it has ended.
	last *ExitStatus
}

// Argument is the first argument that makes the binary a guard. The second
// is the file descriptor of its socket.
const Argument = "guard"

// Main is the guard process's main function.
func Main(descriptor string) error {
	guardSocket, err := strconv.Atoi(descriptor)
	if err != nil {
		return errNotByHand
	}
	// The kernel kills the command when the thread that started it ends.
	runtime.LockOSThread()
	Survive(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE, syscall.SIGTSTP)
	proc.SetName("baton-guard")
	syscall.CloseOnExec(guardSocket)
	socket := os.NewFile(uintptr(guardSocket), "member")

	g := &guard{jobExits: make(chan JobExit)}
	decoder := gob.NewDecoder(socket)
	if err := decoder.Decode(&g.Config); err != nil {
		return errNotByHand
	}
	if g.Store.HasSecret() {
		if err := secrets.ProtectMemory(); err != nil {
			return err
		}
	}
	if g.reaper, err = proc.NewReaper(); err != nil {
		return err
	}
	if g.watchdog, err = proc.NewWatchdog(g.reaper); err != nil {
		return err
	}
	syscall.CloseOnExec(g.Holds)
	if g.null, err = os.Open(os.DevNull); err != nil {
		return err
	}
	return g.serve(receive[Request](decoder), transmit(gob.NewEncoder(socket)), clock.NewAlarm())
}

// Survive catches signals rather than ignore them, which the command would
// inherit. One that is already ignored, as under nohup, stays so.
func Survive(signals ...os.Signal) {
	for _, sig := range signals {
		if !signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}

// receive decodes messages until the other process is gone.
func receive[T any](decoder *gob.Decoder) <-chan T {
	messages := make(chan T)
	go func() {
		defer close(messages)
		for {
			var message T
			if decoder.Decode(&message) != nil {
				return
			}
			messages <- message
		}
	}()
	return messages
}

func transmit(encoder *gob.Encoder) chan<- Event {
	reports := make(chan Event)
	go func() {
		for r := range reports {
			_ = encoder.Encode(r) // A member that is gone shows as the end of its orders.
		}
	}()
	return reports
}

// serve obeys the member until it dismisses the guard, or has died and its term is finished.
func (g *guard) serve(orders <-chan Request, reports chan<- Event, alarm *clock.Alarm) error {
	for mayRelease := false; ; {
		if g.advance(); g.orphaned && !g.term.open && g.running == nil {
			return g.outliveMember(mayRelease)
		}
		var exited <-chan struct{}
		var gone <-chan bool
		if r := g.running; r != nil {
			if gone = r.gone; gone == nil {
				exited = r.awaited
			}
		}
		if at := g.nextDeadline(); at != election.Never {
			alarm.Set(at)
		}
		var oldest Event
		var out chan<- Event
		if len(g.outbox) > 0 {
			oldest, out = g.outbox[0], reports
		}
		select {
		case out <- oldest:
			g.outbox = g.outbox[1:]
		case end := <-g.jobExits:
			g.jobExited(end)
		case o, alive := <-orders:
			if o.Kind == RequestShutdown {
				return nil
			}
			if !alive {
				// Once its term is finished, the member may have sent a release of its own.
				orders, g.orphaned, mayRelease = nil, true, g.term.open
				g.term.finishing = true
				g.killLate()
			}
			g.obey(o)
		case <-alarm.C:
			g.enforceDeadlines()
		case <-exited:
			g.processExited()
		case gone := <-gone:
			if gone {
				g.stepEnded()
			} else if g.orphaned {
				return proc.ErrSurvivors
			} else {
				g.report(Event{Ended: &ExitStatus{Survivors: true}})
				g.killAll()
			}
		}
	}
}

func (g *guard) report(r Event) { g.outbox = append(g.outbox, r) }

func (g *guard) obey(o Request) {
	switch t := &g.term; o.Kind {
	case RequestTerm:
		if o.Token != t.token || o.Node != t.node {
			*t = guardedTerm{token: o.Token, env: o.Env, node: o.Node, open: true}
		}
		// Two goroutines of the member tell a new guard of the term.
		if o.Deadlines.Expire > t.deadlines.Expire {
			t.deadlines, g.Store.Servers = o.Deadlines, o.Servers
			// A fortieth of the lease lets this process act first, and live to run the last hook.
			t.lead = max(t.lead, (t.deadlines.Expire-t.deadlines.Stop)/6)
			g.watchdog.SetDeadline(t.deadlines.Expire)
		}
	case RequestStart:
		// The order may have waited in the socket while this process was frozen.
		if clock.Now() >= t.deadlines.Stop || t.last != nil {
			g.report(Event{Ended: &ExitStatus{Asked: true, Killed: true}})
			return
		}
		t.activated = t.activated || o.Step != StepFence
		g.start(o.Step, o.Env)
	case RequestFinish:
		t.finishing, t.activated = true, t.activated || o.Activated
	case RequestRetryStandby:
		g.repeatStandby(o.Env)
	case RequestPing:
		g.report(Event{Pong: o.Ping})
	case RequestStop:
		g.askToStop()
	case RequestKill:
		g.killLate()
	case RequestSweep:
		if r := g.stoppable(); r != nil && r.process != nil && r.awaited == nil {
			g.killAll()
		}
	case RequestJob:
		g.startJob(o)
		g.report(Event{Acked: true})
	case RequestStopJob:
		g.stopJob(o.JobID)
		g.report(Event{Acked: true})
	case RequestSignal:
		if r := g.running; r != nil && r.step == StepCommand && r.process != nil {
			r.process.Signal(o.Signal)
		}
	}
}

// advance takes the last step of a term, which must not depend on the member.
func (g *guard) advance() {
	t := &g.term
	if g.running == nil && t.open && t.last == nil && (t.finishing || t.activated && clock.Now() >= t.deadlines.Stop) {
		t.last = new(ExitStatus)
		g.start(StepStandby, nil)
	}
	if g.running == nil && t.open && t.finishing {
		t.open = false
		g.report(Event{Ended: t.last})
	}
}
