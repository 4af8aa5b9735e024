package clock

import (
	"container/heap"
	"sync"
	"time"
)

// Alarm rings at a time on the lease clock. Unlike a Go timer, it rings as soon
// as the host wakes if that time passed during sleep. A ring may be left from
// before a Set, so read the clock when it comes.
type Alarm struct {
	C <-chan struct{}

	// ring must not block.
	ring func()
	at   time.Duration
	// index is its place in the queue, or -1.
	index int
}

// alarms share one timer of the system, since a process may have thousands.
var alarms struct {
	sync.Mutex
	queue   alarmQueue
	timer   systemTimer
	ringing bool
}

// NewAlarm returns an alarm that is not set.
func NewAlarm() *Alarm {
	c := make(chan struct{}, 1)
	return &Alarm{C: c, index: -1, ring: func() {
		select {
		case c <- struct{}{}:
		default:
		}
	}}
}

// NewAlarmFunc is NewAlarm for one that has no channel, and calls f on a new goroutine.
func NewAlarmFunc(f func()) *Alarm { return &Alarm{index: -1, ring: func() { go f() }} }

// Set replaces the time at which the alarm rings.
func (a *Alarm) Set(at time.Duration) {
	alarms.Lock()
	defer alarms.Unlock()
	if a.index >= 0 && a.at == at {
		return
	}
	if a.at = at; a.index < 0 {
		heap.Push(&alarms.queue, a)
	} else {
		heap.Fix(&alarms.queue, a.index)
	}
	if alarms.timer == nil {
		alarms.timer = newSystemTimer()
	}
	if a.index == 0 {
		alarms.timer.set(at)
	}
	if !alarms.ringing {
		alarms.ringing = true
		go ringAlarms(alarms.timer)
	}
}

// Stop keeps the alarm from ringing, until it is set again.
func (a *Alarm) Stop() {
	alarms.Lock()
	defer alarms.Unlock()
	if a.index < 0 {
		return
	}
	if heap.Remove(&alarms.queue, a.index); len(alarms.queue) == 0 {
		// This ends ringAlarms, which users' tests would report as a leak.
		alarms.timer.set(0)
	}
}

func ringAlarms(timer systemTimer) {
	for ringing := true; ringing; {
		timer.wait()
		alarms.Lock()
		for now := Now(); len(alarms.queue) > 0 && alarms.queue[0].at <= now; {
			heap.Pop(&alarms.queue).(*Alarm).ring()
		}
		if ringing = len(alarms.queue) > 0; ringing {
			timer.set(alarms.queue[0].at)
		}
		alarms.ringing = ringing
		alarms.Unlock()
	}
}

// systemTimer ends a wait at or before the time that it was last set to.
type systemTimer interface {
	set(at time.Duration)
	wait()
}

// steppedTimer is a Go timer, which may stop while the host sleeps. Short steps bound the delay.
type steppedTimer struct{ *time.Timer }

func newSteppedTimer() systemTimer { return steppedTimer{time.NewTimer(time.Hour)} }

func (t steppedTimer) set(at time.Duration) { t.Reset(min(at-Now(), 100*time.Millisecond)) }
func (t steppedTimer) wait()                { <-t.C }

// alarmQueue is a heap, with the earliest first.
type alarmQueue []*Alarm

func (q alarmQueue) Len() int           { return len(q) }
func (q alarmQueue) Less(i, j int) bool { return q[i].at < q[j].at }

func (q alarmQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *alarmQueue) Push(x any) {
	a := x.(*Alarm)
	a.index, *q = len(*q), append(*q, a)
}

func (q *alarmQueue) Pop() any {
	last := len(*q) - 1
	a := (*q)[last]
	a.index, (*q)[last] = -1, nil
	*q = (*q)[:last]
	return a
}
