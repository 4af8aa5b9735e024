package sim

import (
	"fmt"
	"math"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/role"
	"github.com/baton-ha/baton/internal/store/memstore"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

// stopTimeoutLeases is every member's stop timeout, in its leases.
const stopTimeoutLeases = 3

var wallOrigin = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// process is one member, from its start to its death.
type process struct {
	*world
	name    string
	lease   time.Duration
	machine *election.Machine
	client  *memstore.Client
	group   *group.Handle

	// The clock read base at the true time since, and has run at rate from then.
	base, since time.Duration
	rate        float64
	wallSkew    time.Duration

	dead        bool
	frozenUntil time.Duration
	tick        timer
	// connection counts disconnections, which end the messages under way.
	connection int
	down       bool
	// dialing holds the calls that wait for a connection, and redialed is set if any
	// waited for the present one.
	dialing     []election.Call
	redialed    bool
	connectedAt time.Duration

	unhealthy, handsOff bool
	illUntil            time.Duration

	term *term
	// drain overrides how long the work takes to stop.
	drain time.Duration
	life
	supervision
	knowledge
	demotions
}

// term is what the work sees.
type term struct {
	token     int64
	deadlines election.Deadlines
	// era is the one in which the store granted it.
	era                                int
	stopped, overran, expired, excused bool
	// working is set while its work runs, and held while a job has a hold.
	working, held bool
	// draining is set once holds are no longer given.
	draining bool
	holder   format.Holder
	unfenced []format.Holder
	progress
}

// boot starts a new process on a host, after a delay.
func (w *world) boot(host int, delay time.Duration) {
	p := &process{
		world: w, name: fmt.Sprintf("%c%d", 'a'+host, len(w.all)), lease: w.plan.leases[w.IntN(len(w.plan.leases))],
		client: w.server.Connect(), base: w.upTo(1000 * time.Hour), since: w.now, connectedAt: w.now, rate: w.drawRate(),
	}
	if w.plan.ranked {
		p.name += format.RankedSuffix
	}
	p.knowledge = knowledge{leases: make(map[time.Duration]time.Duration), awaited: make(map[uint64]time.Duration), granted: make(map[int64]int)}
	self := format.Member{ID: p.id(), Process: p.name, Address: p.address(), HandsOff: w.plan.handsOff, Lease: format.MillisOf(p.lease), Priority: w.IntN(w.plan.priorities)}
	if p.role = p.newRole(); w.plan.kind != library {
		p.guard = p.newGuard()
	}
	p.machine = election.New(election.Config{
		Self: self, StopTimeout: stopTimeoutLeases * p.lease,
		PreemptAfter: w.plan.preemptAfter, ReclaimDelay: w.plan.reclaimDelay, Staged: p.role.Staged(), ProgressTimeout: w.plan.shortest / 16,
	})
	p.group = group.New(p.client).Group(groupName, group.Options{Progress: w.plan.ranked, Notify: func(change format.Change) {
		w.mend(w.latency(), func() { p.deliver(election.Changed{Change: change}) })
	}})
	last := w.hosts[host]
	w.hosts[host], w.all = p, append(w.all, p)
	w.mend(delay, func() {
		if p.join(); last != nil {
			p.inherit(last)
		}
	})
}

// drawRate favours the extremes that the promise allows.
func (w *world) drawRate() float64 { return []float64{0.95, 1.05, 0.95 + w.Float64()/10}[w.IntN(3)] }

func (p *process) id() string { return p.name[:1] }

// address stays the same through restarts only where it must.
func (p *process) address() string {
	if p.plan.handsOff {
		return p.id()
	}
	return p.name
}

func (p *process) clock() time.Duration {
	return p.base + time.Duration(float64(p.now-p.since)*p.rate)
}

func (p *process) wall() time.Time { return wallOrigin.Add(p.now + p.wallSkew) }

func (p *process) valid() bool {
	return !p.dead && p.term != nil && !p.term.expired && p.clock() < p.term.deadlines.Expire
}

// whenAwake runs do now or, in a frozen process, when it thaws.
func (p *process) whenAwake(do func()) {
	switch {
	case p.dead:
	case p.now < p.frozenUntil:
		// What piled up is handled in any order, as goroutines would.
		p.after(p.frozenUntil-p.now+p.upTo(time.Microsecond), func() { p.whenAwake(do) })
	default:
		do()
	}
}

func (p *process) deliver(event election.Event) { p.whenAwake(func() { p.step(event) }) }

func (p *process) join() { p.answer(role.Join{}) }

func (p *process) step(event election.Event) {
	if _, tick := event.(election.Tick); p.trace != nil && !tick {
		p.logf("%s <- %s", p.name, describe(event))
	}
	switch event := event.(type) {
	case election.Join:
		p.joinedAt, p.sawOutage = p.clock(), false
	case election.Reply:
		p.judge.learned(p, event)
	}
	nested := p.busy
	p.busy = true
	actions := p.machine.Step(election.Now{Clock: p.clock(), Wall: p.wall()}, event)
	p.relayHandsOff()
	for _, action := range actions {
		if p.trace != nil {
			p.logf("%s -> %s", p.name, describe(action))
		}
		p.perform(action)
	}
	p.judge.checkAwake(p)
	p.tick.set(p, p.machine.Wake(), func() { p.deliver(election.Tick{}) })
	if p.busy = nested; len(p.inbox) > 0 {
		p.feed()
	}
}

// timer wakes a machine. It holds the time of the wake-up that is in the queue, or zero.
type timer struct{ at time.Duration }

// set takes a time on the process's clock. An earlier wake-up stands, and sets the next itself.
func (t *timer) set(p *process, wake time.Duration, ring func()) {
	if wake == election.Never {
		return
	}
	delay := max(time.Duration(math.Ceil(float64(wake-p.clock())/p.rate)), 0) + 1
	if at := p.now + delay; t.at == 0 || at < t.at {
		t.at = at
		p.after(delay, func() {
			if t.at == at {
				t.at = 0
				ring()
			}
		})
	}
}

func (p *process) perform(action election.Action) {
	switch action := action.(type) {
	case election.Call:
		p.judge.sent(p, action)
		p.call(action)
	case election.Measure:
		p.measure(action.ID)
	case election.Begin:
		p.judge.began(p, action)
		p.announceDeadlines()
		p.feed(role.Begin{Token: action.Token, Unfenced: action.Previous.Unfenced})
	case election.Extend:
		if !p.valid() {
			p.judge.fail("%s's lapsed term revived", p.name)
		}
		p.term.deadlines = action.Deadlines
		p.announceDeadlines()
	case election.Stop:
		p.term.stopped = true
		p.feed(role.Stop{Cause: action.Cause})
		p.stopWork(p.term)
	case election.Expire:
		p.term.expired = true
		p.judge.Lapses++
		p.feed(role.Stop{Cause: action.Cause}, role.Expire{})
		if p.guard != nil {
			p.guard.step(guard.Request{Kind: guard.RequestKill})
		}
	case election.Overrun:
		p.term.overran = true
	case election.Left:
		clear(p.awaited)
		p.after(min(p.upTo(p.lease), max(p.healAt-p.now, 0)), p.join)
	}
}

func (p *process) announceDeadlines() {
	if p.guard != nil {
		p.guard.step(guard.Request{Kind: guard.RequestTerm, Token: p.term.token, Deadlines: p.term.deadlines, HandsOff: p.handsOff})
	}
}

func describe(value any) string {
	switch v := value.(type) {
	case election.Call:
		if v.Op == election.OpSwap {
			to := v.Swap.To
			return fmt.Sprintf("#%d swap %v to %s token %d lease %d serial %d", v.ID, v.Swap.From.Revision, to.State, to.Token, to.Lease, to.Serial)
		}
		return fmt.Sprintf("#%d %s", v.ID, v.Op)
	case guard.Event:
		return fmt.Sprintf("ended %+v", v.Ended)
	case election.Reply:
		if r := v.Snapshot.Record; r != nil {
			return fmt.Sprintf("#%d %v %s %s token %d lease %d serial %d", v.ID, v.Snapshot.Revision, r.State, r.Process, r.Token, r.Lease, r.Serial)
		}
		return fmt.Sprintf("#%d error %v, %d candidates, present %v", v.ID, v.Err, len(v.Candidates), v.Presence.Present)
	}
	return fmt.Sprintf("%T%+v", value, value)
}
