package clock

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const systemClock = unix.CLOCK_BOOTTIME

type timerFile struct {
	descriptor int
	file       *os.File
}

func newSystemTimer() systemTimer {
	descriptor, err := unix.TimerfdCreate(systemClock, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		// A process that is out of files must still meet its deadlines.
		return newSteppedTimer()
	}
	return timerFile{descriptor, os.NewFile(uintptr(descriptor), "timer")}
}

func (t timerFile) set(at time.Duration) {
	// Zero would disarm the timer.
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(max(int64(at), 1))}
	if err := unix.TimerfdSettime(t.descriptor, unix.TFD_TIMER_ABSTIME, &spec, nil); err != nil {
		panic("baton: set the timer: " + err.Error())
	}
}

func (t timerFile) wait() {
	var count [8]byte
	if _, err := t.file.Read(count[:]); err != nil {
		panic("baton: read the timer: " + err.Error())
	}
}
