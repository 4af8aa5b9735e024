package baton

import (
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
)

// leaseClock is the clock that leases are counted on.
type leaseClock struct {
	// quick is now, to within a millisecond and without a system call.
	now, quick func() time.Duration
	// newAlarm returns an alarm that is not set. It calls ring on a new goroutine.
	newAlarm func(ring func()) alarm
}

// newLeaseClock returns the host's clock, unless the store brings its own, as that of package batontest does.
func newLeaseClock(virtual func() time.Duration) leaseClock {
	if virtual == nil {
		return leaseClock{clock.Now, clock.Quick, func(ring func()) alarm { return clock.NewAlarmFunc(ring) }}
	}
	return leaseClock{virtual, virtual, func(ring func()) alarm { return virtualAlarm{virtual, time.AfterFunc(forever, ring)} }}
}

// alarm rings at a time on a leaseClock.
type alarm interface {
	Set(at time.Duration)
	Stop()
}

// virtualAlarm is a Go timer, which follows the time of a synctest bubble.
type virtualAlarm struct {
	now   func() time.Duration
	timer *time.Timer
}

func (a virtualAlarm) Set(at time.Duration) { a.timer.Reset(at - a.now()) }
func (a virtualAlarm) Stop()                { a.timer.Stop() }
