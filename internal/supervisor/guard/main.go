//go:build linux || darwin

package guard

import (
	"encoding/gob"
	"errors"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"

	"github.com/baton-ha/baton/internal/supervisor/proc"
	"github.com/baton-ha/baton/internal/support/secrets"
)

// Argument is the first argument that makes the binary a guard. The second
// is the file descriptor of its socket.
const Argument = "guard"

var errNotByHand = errors.New("this part is started by baton itself, not by hand")

// Main is the guard process's main function.
func Main(descriptor string) error {
	number, err := strconv.Atoi(descriptor)
	if err != nil {
		return errNotByHand
	}
	// The kernel kills the command when the thread that started it ends.
	runtime.LockOSThread()
	Survive(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE, syscall.SIGTSTP)
	proc.SetName("baton-guard")
	proc.Prepare()
	// Looking at a host's new processes makes garbage, of which Go would let 4 MB gather.
	debug.SetGCPercent(50)
	socket, err := newSocket(number)
	if err != nil {
		return errNotByHand
	}

	l := &loop{inputs: make(chan Input), jobs: make(map[uint64]*job)}
	decoder := gob.NewDecoder(socket)
	if err := decoder.Decode(&l.config); err != nil {
		return errNotByHand
	}
	if l.config.Store.HasSecret() {
		if err := secrets.ProtectMemory(); err != nil {
			return err
		}
	}
	if l.reaper, err = proc.NewReaper(); err != nil {
		return err
	}
	if l.watchdog, err = proc.NewWatchdog(l.reaper); err != nil {
		return err
	}
	syscall.CloseOnExec(l.config.Holds)
	if l.null, err = os.Open(os.DevNull); err != nil {
		return err
	}
	events := make(chan Event)
	go func() {
		for encoder := gob.NewEncoder(socket); ; {
			_ = encoder.Encode(<-events) // A member that is gone shows as the end of its requests.
		}
	}()
	go l.receive(decoder, socket)
	return l.run(events)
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
