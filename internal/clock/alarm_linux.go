package clock

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const systemClock = unix.CLOCK_BOOTTIME

// Alarm rings at a time on the lease clock. Unlike a Go timer, it rings as soon
// as the host wakes if that time passed during sleep. It may also ring early
// after a Set, so read the clock when it does.
type Alarm struct {
	C     <-chan struct{}
	timer int
}

// NewAlarm returns an alarm that lasts as long as the process.
func NewAlarm() (*Alarm, error) {
	timer, err := unix.TimerfdCreate(systemClock, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create a timer: %w", err)
	}
	rings := make(chan struct{}, 1)
	go func() {
		file := os.NewFile(uintptr(timer), "alarm")
		var count [8]byte
		for {
			if _, err := file.Read(count[:]); err != nil {
				panic("baton: read the alarm: " + err.Error())
			}
			rings <- struct{}{}
		}
	}()
	return &Alarm{C: rings, timer: timer}, nil
}

// Set replaces the time at which the alarm rings.
func (a *Alarm) Set(at time.Duration) {
	// Zero would disarm the timer.
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(max(int64(at), 1))}
	if err := unix.TimerfdSettime(a.timer, unix.TFD_TIMER_ABSTIME, &spec, nil); err != nil {
		panic("baton: set the alarm: " + err.Error())
	}
}
