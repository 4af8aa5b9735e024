package proc

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Watchdog has the kernel kill the children that it starts, and their descendants,
// when this process dies. With a deadline, the kernel kills this process at that
// time, even if it is stopped. It needs no privilege, and the children inherit nothing.
type Watchdog struct {
	reaper *Reaper
	timer  killTimer

	mu       sync.Mutex
	deadline time.Duration
	// armed is nil until a child has started, and is closed by Fire.
	armed chan struct{}
	// triggers are by their target: a PID, or a process group's ID made negative.
	triggers map[int]trigger
}

// NewWatchdog returns a watchdog that lasts as long as the process. It takes every orphan
// for one of its own, so the process must have had no child before, and must not be PID 1.
func NewWatchdog(reaper *Reaper) (*Watchdog, error) {
	timer, err := newKillTimer()
	return &Watchdog{reaper: reaper, timer: timer, triggers: make(map[int]trigger)}, err
}

// SetDeadline takes a time on the clock that counts sleep. It applies from a Start to the next Fire.
func (w *Watchdog) SetDeadline(at time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.deadline = at; w.armed != nil {
		w.timer.set(at)
	}
}

// Start is the reaper's, for a child that must not outlive this process or the deadline.
func (w *Watchdog) Start(spec Spec) (*Child, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.armed == nil {
		// Before the fork, in case this process is stopped right after it.
		w.timer.set(w.deadline)
		w.armed = make(chan struct{})
		go w.watch(w.armed, newTracker(w.reaper))
	}
	child, err := w.reaper.start(spec, true)
	if err != nil {
		return nil, err
	}
	target := child.PID
	if child.leader {
		target = -target
	}
	t, err := newTrigger(target)
	if err == nil {
		w.keep(target, t)
	} else if !errors.Is(err, syscall.ESRCH) {
		child.signal(target, syscall.SIGKILL)
		return nil, fmt.Errorf("have the kernel watch %s: %w", spec.Path, err)
	}
	return child, nil
}

func (w *Watchdog) keep(target int, t trigger) {
	// The number may have been reused since the last scan.
	if old, ok := w.triggers[target]; ok {
		old.close()
	}
	t.arm()
	w.triggers[target] = t
}

// Fire kills all that the kernel would have, and lifts the deadline.
func (w *Watchdog) Fire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.armed == nil {
		return
	}
	for _, t := range w.triggers {
		t.close()
	}
	// Only now, in case this process is stopped on the way.
	w.timer.set(0)
	clear(w.triggers)
	close(w.armed)
	w.armed = nil
}

// Sweep is Fire, but also reaches processes that are too new for that. It spares the
// reaper's other children and those below them.
func (w *Watchdog) Sweep() {
	w.Fire()
	w.reaper.mu.Lock()
	defer w.reaper.mu.Unlock()
	killDescendants(w.reaper.covered, nil)
}

// covered reports whether a watchdog answers for a child: its own, or an orphan. The caller holds r.mu.
func (r *Reaper) covered(pid int) bool {
	if child := r.children[pid]; child != nil {
		return child.watched
	}
	return !r.inherited[pid]
}

// scanInterval leaves time to cover a new process group within 100 ms. Waking up is most of an idle guard's cost.
const scanInterval = 75 * time.Millisecond

// watch gives each new process group a trigger. In a group that also holds outsiders,
// as a terminal's pipeline does, each process gets one instead.
func (w *Watchdog) watch(armed chan struct{}, c *tracker) {
	ticker := time.NewTicker(scanInterval)
	defer ticker.Stop()
	for {
		select {
		case <-armed:
			return
		case <-ticker.C:
		}
		wanted := make(map[int]bool)
		for pid, group := range c.update() {
			target := -group
			if !w.has(target) && c.shared(pid, group) {
				target = pid
			}
			if wanted[target] = true; !w.has(target) {
				w.add(armed, target, func() bool { return groupOf(pid) == group && c.descendant(pid) })
			}
		}
		w.prune(wanted)
	}
}

func (w *Watchdog) has(target int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, ok := w.triggers[target]
	return ok
}

// add leaves any failure to the next scan.
func (w *Watchdog) add(armed chan struct{}, target int, stillOurs func() bool) {
	t, err := newTrigger(target)
	if err != nil {
		return
	}
	// The trigger pins its target, so that the one checked here is the one killed.
	ours := stillOurs()
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, known := w.triggers[target]; ours && !known && w.armed == armed {
		w.keep(target, t)
	} else {
		t.close()
	}
}

// prune drops the triggers whose target has gone. A group that the scan did not find
// may still hold a process that was forked since.
func (w *Watchdog) prune(found map[int]bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for target, t := range w.triggers {
		if !found[target] && !exists(target) {
			t.close()
			delete(w.triggers, target)
		}
	}
}

// exists asks for a priority, which unlike signal 0 needs no permission.
func exists(target int) bool {
	kind := unix.PRIO_PROCESS
	if target < 0 {
		kind, target = unix.PRIO_PGRP, -target
	}
	_, err := unix.Getpriority(kind, target)
	return !errors.Is(err, syscall.ESRCH)
}
