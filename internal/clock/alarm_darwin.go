package clock

import (
	"time"

	"golang.org/x/sys/unix"
)

// On macOS this clock counts sleep.
const systemClock = unix.CLOCK_MONOTONIC

// Alarm rings at or before a time on the lease clock, so read the clock when
// it does, and set it again.
type Alarm struct {
	C     <-chan time.Time
	timer *time.Timer
}

// NewAlarm returns an alarm that lasts as long as the process.
func NewAlarm() (*Alarm, error) {
	timer := time.NewTimer(time.Hour)
	return &Alarm{C: timer.C, timer: timer}, nil
}

// Set replaces the time at which the alarm rings.
func (a *Alarm) Set(at time.Duration) {
	// Go's timers stop while the host sleeps; short steps bound the delay.
	a.timer.Reset(min(at-Now(), 100*time.Millisecond))
}
