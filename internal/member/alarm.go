package member

import (
	"time"

	"github.com/baton-ha/baton/internal/support/clock"
)

// alarm rings at a time on the member's clock.
type alarm interface {
	Set(at time.Duration)
	Stop()
}

func (m *Member) newAlarm() (alarm, <-chan struct{}) {
	if m.store.VirtualClock() == nil {
		a := clock.NewAlarm()
		return a, a.C
	}
	ring := make(chan struct{}, 1)
	return virtualAlarm{m.exact, time.AfterFunc(Forever, func() {
		select {
		case ring <- struct{}{}:
		default:
		}
	})}, ring
}

// virtualAlarm is a Go timer, which follows the time of a synctest bubble.
type virtualAlarm struct {
	now   func() time.Duration
	timer *time.Timer
}

func (a virtualAlarm) Set(at time.Duration) { a.timer.Reset(at - a.now()) }
func (a virtualAlarm) Stop()                { a.timer.Stop() }
