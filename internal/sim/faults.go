package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/role"
	"github.com/baton-ha/baton/internal/store/memstore"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

// plan is what a seed's run is like. Each run leaves some kinds of fault out, so
// that the others get to build on each other.
type plan struct {
	hosts, priorities int
	leases            []time.Duration
	shortest, longest time.Duration
	// These are chances per message.
	lost, late, doubled, stale float64
	faults                     []string
	// pause is the longest time between two faults.
	pause time.Duration

	// ageless is set if the store does not say when it started, and redials if a
	// call waits for a connection and does not fail for the lack of one.
	ageless, redials bool

	// ranked is set if the members report their progress, and handsOff if they can leave their services active.
	ranked, handsOff bool

	kind                                      kind
	steps                                     role.Steps
	takeoverDelay, preemptAfter, reclaimDelay time.Duration
}

// kind is how the members run their work. All but the first have a guard.
type kind int

const (
	library kind = iota
	command
	sidecar
)

// faults act on the host with the given number.
var faults = map[string]func(w *world, host int){
	"freeze": func(w *world, host int) {
		p := w.hosts[host]
		p.frozenUntil = min(max(p.frozenUntil, w.now+w.upTo(2*w.plan.longest)), w.healAt)
	},
	"disconnect": func(w *world, host int) { w.hosts[host].disconnect(w.upTo(2 * w.plan.longest)) },
	"expire the session": func(w *world, host int) {
		w.hosts[host].client.ExpireSession()
		w.hosts[host].disconnect(w.upTo(w.plan.longest))
	},
	"kill": func(w *world, host int) {
		w.hosts[host].die(w.chance(0.5))
		w.boot(host, w.upTo(2*w.plan.longest))
	},
	"leave": func(w *world, host int) {
		p := w.hosts[host]
		p.whenAwake(func() {
			p.feed(role.Leave{})
			p.step(election.Leave{})
		})
	},
	"finish the work": func(w *world, host int) {
		if p := w.hosts[host]; p.term != nil {
			p.endWork(p.term)
		}
	},
	"drift": func(w *world, host int) {
		p := w.hosts[host]
		p.base, p.since, p.rate = p.clock(), w.now, w.drawRate()
		p.deliver(election.Tick{})
		if p.guard != nil {
			p.guard.step(guard.Tick{})
		}
	},
	"step the wall clock":    func(w *world, host int) { w.hosts[host].wallSkew = w.upTo(10*time.Hour) - 5*time.Hour },
	"step the store's clock": func(w *world, _ int) { w.wallSkew = w.upTo(10*time.Hour) - 5*time.Hour },
	"delete the marker":      func(w *world, _ int) { w.server.DeleteMarker(groupName) },
	"delete a registration":  func(w *world, host int) { w.server.DeleteMembers(groupName, w.hosts[host].id()) },
	"delete the record":      func(w *world, _ int) { w.loseData(func() { w.server.DeleteRecord(groupName) }) },
	"delete the group":       func(w *world, _ int) { w.loseData(func() { w.server.DeleteGroup(groupName) }) },
	"wipe":                   func(w *world, _ int) { w.restore(w.server.Restore, nil) },
	"hand over": func(w *world, _ int) {
		to := []string{"", "z", w.hosts[w.IntN(len(w.hosts))].id()}[min(w.IntN(5), 2)]
		w.updatePolicy(w.latency(), func(p *format.Policy) { p.Handover = format.Handover{Asked: true, To: to} })
	},
	"pause or resume": func(w *world, _ int) { w.updatePolicy(w.latency(), func(p *format.Policy) { p.Paused = !p.Paused }) },
	"cordon": func(w *world, host int) {
		w.updatePolicy(w.latency(), func(p *format.Policy) { p.Cordoned = append(p.Cordoned[len(p.Cordoned)/2:], w.hosts[host].id()) })
		w.mend(w.upTo(4*w.plan.longest), func() { w.updatePolicy(w.latency(), func(p *format.Policy) { p.Cordoned = nil }) })
	},
	"fall ill": func(w *world, host int) {
		p := w.hosts[host]
		p.illUntil = min(w.now+w.upTo(2*w.plan.longest), w.healAt)
		p.setHealth(false)
		w.mend(p.illUntil-w.now, func() { p.setHealth(true) })
	},
	"describe anew": func(w *world, host int) {
		p, warning := w.hosts[host], w.now.String()
		p.whenAwake(func() { p.step(election.Describe{Warning: warning}) })
	},
	"undo the next release": func(w *world, _ int) {
		w.undoRelease = true
		w.server.DeleteMarker(groupName)
	},
	"restore": func(w *world, _ int) { w.restore(w.server.Restore, w.drawBackup()) },
	"crash the store": func(w *world, _ int) {
		// A process that starts just afterwards has only the store's word to go by.
		w.restore(w.server.Crash, []memstore.Backup{nil, w.drawBackup()}[w.IntN(2)])
		if w.chance(0.5) {
			w.replaceStandby(w.upTo(w.plan.shortest))
		}
	},
	"start while the store is down": func(w *world, _ int) {
		w.replaceStandby(0)
		w.restore(w.server.Restore, []memstore.Backup{nil, w.drawBackup()}[w.IntN(2)])
	},
}

func (w *world) drawBackup() memstore.Backup { return w.backups[max(0, len(w.backups)-1-w.IntN(6))] }

func (w *world) replaceStandby(delay time.Duration) {
	if host := w.IntN(len(w.hosts)); !w.hosts[host].valid() {
		w.hosts[host].die(false)
		w.boot(host, delay)
	}
}

func (w *world) drawPlan() plan {
	sometimes := func(limit float64) float64 { return float64(w.IntN(2)) * w.Float64() * limit }
	p := plan{
		hosts: []int{1, 2, 2, 3, 3, 3, 5, 7}[w.IntN(8)], priorities: 1 + w.IntN(3), kind: []kind{library, library, library, command, sidecar}[w.IntN(5)],
		ageless: w.chance(0.1), redials: w.chance(0.5),
		leases: [][]time.Duration{
			{200 * time.Millisecond}, {time.Second}, {10 * time.Second},
			{time.Second, 3 * time.Second}, {time.Second, 2 * time.Second, 10 * time.Second},
		}[w.IntN(5)],
		lost: sometimes(0.2), late: sometimes(0.15), doubled: sometimes(0.1), stale: sometimes(0.2),
	}
	p.shortest, p.longest = slices.Min(p.leases), slices.Max(p.leases)
	p.pause = p.longest/4 + w.upTo(2*p.longest)
	if w.chance(0.4) {
		p.steps = role.Steps{Fence: w.chance(0.6), Promote: w.chance(0.6), Demote: w.chance(0.6)}
		p.takeoverDelay = time.Duration(w.IntN(2)) * w.upTo(p.shortest/4)
	}
	if w.chance(0.2) {
		p.preemptAfter = p.longest/2 + w.upTo(2*p.longest)
	}
	if w.chance(0.2) {
		p.reclaimDelay = w.upTo(p.longest)
	}
	for len(p.faults) == 0 {
		p.faults = slices.DeleteFunc(slices.Sorted(maps.Keys(faults)), func(string) bool { return w.chance(0.6) })
	}
	return p
}

func (w *world) scheduleFault() {
	w.after(w.upTo(w.plan.pause), func() {
		if !w.faulty() {
			return
		}
		// Half of the faults are aimed at the holder.
		host := slices.IndexFunc(w.hosts, (*process).valid)
		if host < 0 || w.chance(0.5) {
			host = w.IntN(len(w.hosts))
		}
		name := w.plan.faults[w.IntN(len(w.plan.faults))]
		w.logf("FAULT %s (%s)", name, w.hosts[host].name)
		w.backups = append(w.backups, w.server.Backup())
		if name == handsOffFault {
			w.pauseHandsOff()
		} else {
			faults[name](w, host)
		}
		w.scheduleFault()
	})
}

func (w *world) loseData(lose func()) {
	lose()
	w.judge.Losses++
	w.judge.eras = append(w.judge.eras, newEra(w.current().Record, w.now))
	w.remember()
}

// restore restarts the store on other data. Sessions may survive that.
func (w *world) restore(restart func(memstore.Backup), backup memstore.Backup) {
	for _, p := range w.all {
		if w.chance(0.5) {
			p.client.ExpireSession()
		}
		p.disconnect(w.upTo([]time.Duration{w.plan.shortest / 10, 2 * w.plan.longest}[w.IntN(2)]))
	}
	w.history = nil
	w.loseData(func() { restart(backup) })
	w.judge.era().announced = w.plan.ageless || w.current().Recovery.Lossy
}
