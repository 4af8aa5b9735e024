package proc

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// trigger is a pipe that, once armed, makes the kernel kill a process or a process group
// when it closes. The end that closes first signals through the other, so both are set up.
// The kernel holds on to the target itself, so a reused number is never hit.
type trigger [2]int

func newTrigger(target int) (t trigger, err error) {
	if err := unix.Pipe2(t[:], unix.O_CLOEXEC); err != nil {
		return t, err
	}
	// Pipes count against their user's allowance, even when they are empty.
	_, _ = unix.FcntlInt(uintptr(t[0]), unix.F_SETPIPE_SZ, os.Getpagesize())
	for _, end := range t {
		_, ownerErr := unix.FcntlInt(uintptr(end), unix.F_SETOWN, target)
		_, signalErr := unix.FcntlInt(uintptr(end), unix.F_SETSIG, int(syscall.SIGKILL))
		if err := errors.Join(ownerErr, signalErr); err != nil {
			t.close()
			return t, err
		}
	}
	return t, nil
}

func (t trigger) arm() {
	for _, end := range t {
		_, _ = unix.FcntlInt(uintptr(end), unix.F_SETFL, unix.O_ASYNC) // It fails only if the kernel is out of memory.
	}
}

func (t trigger) close() {
	for _, end := range t {
		_ = unix.Close(end)
	}
}

// killTimer is a POSIX timer that kills this process, and that children do not inherit.
type killTimer int32

func newKillTimer() (timer killTimer, err error) {
	// The kernel's struct sigevent, in which a notify of zero asks for a signal.
	event := struct {
		value          uintptr
		signal, notify int32
		_              [56]byte
	}{signal: int32(syscall.SIGKILL)}
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_BOOTTIME, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&timer)))
	if errno != 0 {
		return 0, fmt.Errorf("create the timer that enforces the deadline: %w; allow timer_create, and a pending signal (ulimit -i)", errno)
	}
	return timer, nil
}

// set disarms the timer if the time is zero.
func (t killTimer) set(at time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(at))}
	if _, _, errno := unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(t), unix.TIMER_ABSTIME, uintptr(unsafe.Pointer(&spec)), 0, 0, 0); errno != 0 {
		panic("baton: set the timer that enforces the deadline: " + errno.Error())
	}
}
