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

func (c leaseClock) newAlarm() (alarm, <-chan struct{}) {
	if c.virtual == nil {
		a := clock.NewAlarm()
		return a, a.C
	}
	ring := make(chan struct{}, 1)
	return virtualAlarm{c.virtual, time.AfterFunc(forever, func() { signal(ring) })}, ring
}

// virtualAlarm is a Go timer, which follows the time of a synctest bubble.
type virtualAlarm struct {
	now   func() time.Duration
	timer *time.Timer
}

func (a virtualAlarm) Set(at time.Duration) { a.timer.Reset(at - a.now()) }
func (a virtualAlarm) Stop()                { a.timer.Stop() }
