package clock

import (
	"math/rand/v2"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestAlarmsRingAtTheirLastTimeUnlessStopped(t *testing.T) {
	for _, timer := range []systemTimer{newSystemTimer(), newSteppedTimer()} {
		alarms.Lock()
		alarms.timer = timer
		alarms.Unlock()
		random, times := rand.New(rand.NewPCG(1, 2)), make(map[*Alarm]time.Duration)
		var silent []*Alarm
		for i := range 300 {
			a := NewAlarm()
			a.Set(Now() + time.Hour - time.Duration(random.IntN(1000))*time.Second)
			if i%3 == 0 {
				silent = append(silent, a)
			} else {
				times[a] = Now() + time.Duration(random.IntN(150))*time.Millisecond
			}
		}
		for a, at := range times {
			a.Set(at)
		}
		for a, at := range times {
			select {
			case <-a.C:
			case <-time.After(time.Minute):
				t.Fatalf("%T: an alarm did not ring", timer)
			}
			if early := at - Now(); early > 0 {
				t.Errorf("%T: an alarm rang %v early", timer, early)
			}
		}
		for _, a := range silent {
			if a.Stop(); len(a.C) > 0 {
				t.Errorf("%T: an alarm rang that was not due", timer)
			}
		}
		goleak.VerifyNone(t)
	}
}
