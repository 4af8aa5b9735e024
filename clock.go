package baton

import (
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
)

// leaseClock is the clock that leases are counted on: the host's or, in package batontest, the store's.
type leaseClock struct{ virtual func() time.Duration }

func (c leaseClock) now() time.Duration {
	if c.virtual != nil {
		return c.virtual()
	}
	return clock.Now()
}

// quick is now, to within a millisecond and without a system call.
func (c leaseClock) quick() time.Duration {
	if c.virtual != nil {
		return c.virtual()
	}
	return clock.Quick()
}

// alarm rings at a time on a leaseClock.
type alarm interface {
	Set(at time.Duration)
	Stop()
}

// newAlarm returns an alarm that is not set. It calls ring on a new goroutine.
func (c leaseClock) newAlarm(ring func()) alarm {
	if c.virtual != nil {
		return virtualAlarm{c.virtual, time.AfterFunc(forever, ring)}
	}
	return clock.NewAlarmFunc(ring)
}

// virtualAlarm is a Go timer, which follows the time of a synctest bubble.
type virtualAlarm struct {
	now   func() time.Duration
	timer *time.Timer
}

func (a virtualAlarm) Set(at time.Duration) { a.timer.Reset(at - a.now()) }
func (a virtualAlarm) Stop()                { a.timer.Stop() }
