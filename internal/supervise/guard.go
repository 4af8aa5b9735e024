//go:build linux || darwin

package supervise

import (
	"context"
	"encoding/gob"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/clock"
	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/proc"
)

// exitCannotRun is the shell's code for a command that could not be started.
const exitCannotRun = 126

var errNotByHand = errors.New("the guard is started by baton run, not by hand")

// guard is the state of the guard process. It writes no log while a command
// runs, because a full pipe must not delay a kill.
type guard struct {
	briefing
	reaper  *proc.Reaper
	reports *gob.Encoder

	// token and deadlines describe the latest term.
	token     int64
	deadlines election.Deadlines

	// command is nil unless it or its descendants may be running.
	command *proc.Child
	ending  ending
	killAt  time.Duration
	// gone is set once the killing has begun, and tells whether it succeeded.
	gone chan bool
}

// Guard is the guard process's main function.
func Guard(descriptor string) error {
	guardSocket, err := strconv.Atoi(descriptor)
	if err != nil {
		return errNotByHand
	}
	// The kernel kills the command when the thread that started it ends.
	runtime.LockOSThread()
	survive(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE, syscall.SIGTSTP)
	proc.SetName("baton-guard")
	syscall.CloseOnExec(guardSocket)
	socket := os.NewFile(uintptr(guardSocket), "member")

	g := &guard{reports: gob.NewEncoder(socket)}
	decoder := gob.NewDecoder(socket)
	if err := decoder.Decode(&g.briefing); err != nil {
		return errNotByHand
	}
	if g.reaper, err = proc.NewReaper(); err != nil {
		return err
	}
	alarm, err := clock.NewAlarm()
	if err != nil {
		return err
	}
	if dismissed := g.serve(receive[order](decoder), alarm); dismissed {
		return nil
	}
	return g.outliveMember()
}

// survive catches signals rather than ignore them, which the command would
// inherit. One that is already ignored, as under nohup, stays so.
func survive(signals ...os.Signal) {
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

// serve obeys the member until it dismisses the guard or dies.
func (g *guard) serve(orders <-chan order, alarm *clock.Alarm) (dismissed bool) {
	for {
		var exited <-chan struct{}
		if g.command != nil && g.gone == nil {
			exited = g.command.Exited
			alarm.Set(g.nextDeadline())
		}
		select {
		case o, alive := <-orders:
			if !alive || o.Kind == orderDismiss {
				return alive
			}
			g.obey(o)
		case <-alarm.C:
			g.enforceDeadlines()
		case <-exited:
			g.killAll()
		case gone := <-g.gone:
			if !gone {
				g.report(report{Ended: &ending{Survivors: true}})
				continue
			}
			g.ending.Code = g.command.ExitCode()
			g.command, g.gone = nil, nil
			g.report(report{Ended: &g.ending})
		}
	}
}

func (g *guard) report(r report) {
	_ = g.reports.Encode(r) // A member that is gone shows as the end of its orders.
}

func (g *guard) obey(o order) {
	switch o.Kind {
	case orderStart:
		g.token, g.deadlines = o.Token, o.Deadlines
		g.start(o.Env)
	case orderExtend:
		g.deadlines, g.Store.Servers = o.Deadlines, o.Servers
	case orderPing:
		g.report(report{Pong: o.Ping})
	case orderStop:
		g.askToStop()
	case orderKill:
		g.killLate()
	case orderSignal:
		if g.command != nil {
			g.command.Signal(o.Signal)
		}
	}
}

func (g *guard) start(variables []string) {
	// The order may have waited in the socket while this process was frozen.
	if clock.Now() >= g.deadlines.Stop {
		g.report(report{Ended: &ending{Asked: true, Killed: true}})
		return
	}
	env := slices.DeleteFunc(os.Environ(), func(inherited string) bool {
		name, _, _ := strings.Cut(inherited, "=")
		return slices.ContainsFunc(variables, func(v string) bool { return strings.HasPrefix(v, name+"=") })
	})
	command, err := g.reaper.Start(proc.Spec{
		Path: g.Command.Path, Args: g.Command.Args, Env: append(env, variables...),
		Group: g.ProcessGroup, DiesWithParent: true,
	})
	if err != nil {
		g.report(report{Ended: &ending{Code: exitCannotRun, Failure: err.Error()}})
		return
	}
	g.command, g.ending = command, ending{}
	g.report(report{Started: command.PID})
}

func (g *guard) nextDeadline() time.Duration {
	if g.ending.Asked {
		return min(g.killAt, g.deadlines.Expire)
	}
	return g.deadlines.Stop
}

func (g *guard) enforceDeadlines() {
	if clock.Now() >= g.deadlines.Stop {
		g.askToStop()
	}
	if g.ending.Asked && clock.Now() >= g.nextDeadline() {
		g.killLate()
	}
}

func (g *guard) askToStop() {
	if g.command != nil && g.gone == nil && !g.ending.Asked {
		g.ending.Asked, g.killAt = true, clock.Now()+g.StopTimeout
		g.command.Signal(syscall.SIGTERM)
		// A command stopped by Ctrl-Z cannot act on TERM.
		g.command.Signal(syscall.SIGCONT)
	}
}

func (g *guard) killLate() {
	if g.command != nil && g.gone == nil {
		g.ending.Asked, g.ending.Killed = true, true
		g.killAll()
	}
}

// killAll works in the background, so that pings are answered meanwhile.
func (g *guard) killAll() {
	gone, command := make(chan bool), g.command
	g.gone = gone
	go func() { gone <- killAll(g.reaper, command.PID) == nil }()
}

func killAll(reaper *proc.Reaper, command int) error {
	ctx, cancel := context.WithTimeout(context.Background(), killTimeout)
	defer cancel()
	return reaper.KillAll(ctx, command)
}
