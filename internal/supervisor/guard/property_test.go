package guard

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/election"
)

// host plays a guard's member and processes through one term, and checks the guard.
// It has no watchdog, except for what a fence leaves behind, so the machine must keep the deadline itself.
type host struct {
	t       *testing.T
	seed    uint64
	random  *rand.Rand
	config  Config
	machine *Machine
	now     time.Duration
	agenda  []entry
	seen    map[string]int

	// These are the member's. It sends nothing from silentFrom until silentUntil.
	steps                   []Step
	silentFrom, silentUntil time.Duration
	finishing, dead, held   bool

	// epoch rises when the step's processes are gone, which voids what they would have done.
	epoch                   int
	step                    Step
	process, leftovers      bool
	jobs                    map[uint64]bool
	expire                  time.Duration
	promoted, demoted, over bool
	demotions               int
}

type entry struct {
	at time.Duration
	do func()
}

func (h *host) upTo(limit time.Duration) time.Duration {
	return time.Duration(h.random.Int64N(int64(limit)))
}

func (h *host) chance(percent int) bool { return h.random.IntN(100) < percent }

func (h *host) at(when time.Duration, do func()) {
	place := slices.IndexFunc(h.agenda, func(e entry) bool { return e.at > when })
	if place < 0 {
		place = len(h.agenda)
	}
	h.agenda = slices.Insert(h.agenda, place, entry{when, do})
}

// inStep does something later, unless the step has been killed by then.
func (h *host) inStep(after time.Duration, do func()) {
	epoch := h.epoch
	h.at(h.now+after, func() {
		if h.epoch == epoch {
			do()
		}
	})
}

func (h *host) send(when time.Duration, r Request) {
	if when >= h.silentFrom {
		when = max(when, h.silentUntil)
	}
	h.at(when, func() {
		if !h.dead {
			h.feed(r)
		}
	})
}

func (h *host) require(ok bool, rule string) {
	if h.seen[rule]++; !ok {
		h.t.Fatalf("seed %d, at %v: broken: %s", h.seed, h.now, rule)
	}
}

func (h *host) running() bool {
	return h.process && h.step != StepStandby || len(h.jobs) > 0 || h.leftovers && h.promoted
}

func (h *host) feed(input Input) {
	if r, ok := input.(Request); ok {
		h.promoted, h.expire = h.promoted || r.Activated, max(h.expire, r.Deadlines.Expire)
	}
	for _, action := range h.machine.Step(h.now, input) {
		h.perform(action)
	}
}

func (h *host) exit(code int) {
	if h.process {
		h.process, h.demoted = false, h.step == StepStandby && code == 0
		h.feed(Exited{Code: code})
	}
}

func (h *host) endJob(id uint64) {
	if h.jobs[id] {
		delete(h.jobs, id)
		h.feed(JobExit{ID: id})
	}
}

func (h *host) perform(action Action) {
	switch a := action.(type) {
	case SetDeadline:
		h.require(a.At == h.expire, "the kernel's deadline is the expiry")
	case StartStep:
		h.require(!h.process && len(h.jobs) == 0, "steps never run together")
		h.epoch++
		h.step, h.process = a.Step, !a.Command.Empty()
		if a.Step != StepStandby {
			h.require(h.demotions == 0 && h.now < h.expire, "nothing starts after the demotion or the expiry")
			h.promoted = h.promoted || a.Step != StepFence
			h.leftovers = h.leftovers || h.process && h.chance(30)
		} else if h.process {
			h.demotions++
			h.require(h.promoted && h.demotions == 1, "the demotion runs once, and only if it is due")
		}
		length := 400 * time.Millisecond
		if a.Step == StepCommand {
			length = 5 * time.Second
		}
		h.inStep(h.upTo(length), func() { h.exit([]int{0, 0, 0, 0, 1, exitTerminated}[h.random.IntN(6)]) })
	case StartJob:
		h.require(h.demotions == 0 && h.now < h.expire, "no job starts after the demotion or the expiry")
		h.jobs[a.ID] = true
		h.inStep(h.upTo(3*time.Second), func() { h.endJob(a.ID) })
	case StopJob:
		h.inStep(h.upTo(time.Second), func() { h.endJob(a.ID) })
	case Terminate:
		h.inStep(h.upTo(time.Second), func() { h.exit(0) })
	case TerminateOrphans:
		h.inStep(h.upTo(time.Second), func() {
			if !h.process {
				h.leftovers = false
				h.feed(OrphansGone{})
			}
		})
	case KillOthers:
		h.leftovers = false
	case Kill:
		h.epoch++
		h.inStep(h.upTo(20*time.Millisecond), func() {
			h.exit(ExitKilled)
			h.leftovers = false
			clear(h.jobs)
			h.feed(Killed{})
		})
	case Event:
		h.event(a)
	case CleanUp:
		h.end()
		killed := !h.config.Command.Empty() || h.config.Jobs
		switch {
		case h.held || h.now >= h.expire:
			h.require(!a.Release, "no release under an open hold, or after the expiry")
		case killed || h.demoted:
			h.require(a.Release, "a term that has stopped is released")
		case h.promoted:
			h.require(!a.Release, "no release for a sidecar that was not demoted")
		}
	}
}

func (h *host) event(e Event) {
	switch {
	case e.Interrupted:
		h.send(h.now+50*time.Millisecond, Request{Kind: RequestSweep})
	case e.Ended == nil:
	case h.finishing:
		h.end()
	case len(h.steps) > 0 && *e.Ended == ExitStatus{}:
		h.send(h.now+h.upTo(5*time.Millisecond), start(h.steps[0]))
		h.steps = h.steps[1:]
	default:
		h.finishing = true
		h.send(h.now+h.upTo(5*time.Millisecond), Request{Kind: RequestFinish, Activated: h.promoted})
	}
}

func (h *host) end() {
	h.over = true
	h.require(!h.process && !h.leftovers && len(h.jobs) == 0, "nothing is left at the end")
	if h.promoted && h.config.Hooks.OnStandby != "" {
		h.require(h.demotions == 1, "a demotion that is due has run")
	}
}

func (h *host) run() {
	h.config = []Config{{Command: service}, {Command: service, Terminal: true}, {Jobs: true}, {}}[h.random.IntN(4)]
	h.config.StopTimeout, h.steps = h.upTo(time.Second), []Step{StepCommand}
	if h.chance(70) {
		h.config.Hooks, h.steps = hooks, []Step{StepFence, StepActivate, StepCommand}[h.random.IntN(3):]
	}
	h.machine, h.jobs = NewMachine(h.config), make(map[uint64]bool)
	h.silentFrom = h.upTo(3 * time.Second)
	h.silentUntil = h.silentFrom + h.upTo(5*time.Second)
	h.feed(announce)
	for i, last := time.Duration(1), h.upTo(16); i <= last; i++ {
		h.send(i*250*time.Millisecond, renewal(i*250*time.Millisecond))
		h.send(h.upTo(3*time.Second), startJob(uint64(i)))
	}
	h.send(h.upTo(6*time.Second), Request{Kind: []RequestKind{RequestStop, RequestKill}[h.random.IntN(2)]})
	h.at(h.upTo(5*time.Second), func() {
		h.dead, h.held = true, h.chance(20)
		h.feed(MemberDied{HoldOpen: h.held})
	})
	h.event(Event{Ended: new(ExitStatus)})

	for count := 0; !h.over; count++ {
		next := entry{max(h.machine.Wake(), h.now), func() { h.feed(Tick{}) }}
		if len(h.agenda) > 0 && h.agenda[0].at < next.at {
			next, h.agenda = h.agenda[0], h.agenda[1:]
		}
		h.require(next.at != election.Never && count < 1000, "the term ends")
		if h.now = next.at; h.now >= h.expire {
			h.require(!h.running(), "nothing of a term runs at its expiry")
			if h.promoted && h.config.Hooks.OnStandby != "" && h.now < h.silentUntil {
				h.require(h.demotions == 1, "the demotion does not wait for a frozen member")
			}
		}
		next.do()
	}
}

func TestTheRulesHoldWhateverTheMemberAndTheProcessesDo(t *testing.T) {
	seen := make(map[string]int)
	for seed := range uint64(5000) {
		(&host{t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), seen: seen}).run()
	}
	if len(seen) != 13 {
		t.Errorf("not every rule was put to the test: %v", seen)
	}
}
