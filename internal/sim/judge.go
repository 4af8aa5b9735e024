package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
)

// judge holds the members to the promise. It keeps its own account of what each
// has been told, and never looks inside a machine.
type judge struct {
	*world
	Result
	eras      []*era
	violation error
	// chosen has the terms that an operator's handover began, by process and token.
	chosen map[string]bool
}

// era is the time between two losses of data.
type era struct {
	// restored is the record that it began with.
	restored *format.Record
	began    time.Duration
	// announced is set if the store then said that it may have lost writes.
	announced bool
	// witnesses are the processes that have since found the store down.
	witnesses   map[*process]bool
	lastToken   int64
	lastStarted *term
	// hidden is set if a process that had just started took the restored record, or
	// that of a new group, and nothing had told it of the loss.
	hidden bool
	// ignorance is the least that any taker knew of the longest lease.
	ignorance time.Duration
	// resumedBy is the holder of the restored record, if it has renewed or released it.
	resumedBy *process
}

func newEra(restored *format.Record, began time.Duration) *era {
	return &era{restored: restored, began: began, witnesses: make(map[*process]bool), ignorance: election.Never}
}

// noteSwap takes a swap that p, or its guard, has committed.
func (e *era) noteSwap(p *process, swap format.Swap) {
	if (swap.Renews() || swap.Releases()) && e.restored != nil && e.restored.HeldBy(p.name, swap.To.Token) {
		e.resumedBy = p
	}
}

func (j *judge) era() *era { return j.eras[len(j.eras)-1] }

// knowledge is what a process has been told.
type knowledge struct {
	joinedAt time.Duration
	met      bool
	// sawOutage is set once it has been told of an outage since it joined.
	sawOutage bool
	// believed is the record that it found as a newcomer.
	believed *format.Record
	// storeTime is the last that it was told, in Unix ms.
	storeTime int64
	// leases holds when it was last told of each length of lease.
	leases  map[time.Duration]time.Duration
	highest int64
	// awaited holds the deadlines of its calls; it may ignore later replies.
	awaited map[uint64]time.Duration
	// granted holds the era of each of its takeovers, by token.
	granted map[int64]int
}

func (p *process) young() bool { return !p.met && p.clock()-p.joinedAt <= p.lease }

func (j *judge) fail(format string, args ...any) {
	if j.violation == nil {
		j.violation = fmt.Errorf("at %v: %s", j.now, fmt.Sprintf(format, args...))
		j.logf("VIOLATION %v", j.violation)
	}
}

// learned notes a reply that its process was still waiting for.
func (j *judge) learned(p *process, reply election.Reply) {
	deadline, awaited := p.awaited[reply.ID]
	delete(p.awaited, reply.ID)
	if !awaited || p.clock() > deadline || reply.Err != nil {
		return
	}
	p.sawOutage = p.sawOutage || reply.Snapshot.SinceOutage > 0 && reply.Snapshot.SinceOutage < (p.clock()-p.joinedAt)*9/10
	if told := reply.Snapshot.Time; !told.IsZero() {
		p.storeTime = told.UnixMilli()
	}
	for _, candidate := range reply.Candidates {
		p.leases[candidate.Lease] = p.clock()
	}
	// A listing lets it forget a lease that has been out of sight for its own length.
	if reply.Candidates != nil {
		maps.DeleteFunc(p.leases, func(lease, told time.Duration) bool { return p.clock()-told > lease })
	}
	if record := reply.Snapshot.Record; record != nil {
		if p.young() {
			p.believed = record
		}
		p.leases[record.Lease.Duration()], p.highest = p.clock(), max(p.highest, record.Token)
	}
	p.met = p.met || reply.Snapshot.Record != nil || reply.Snapshot.Remnant
}

func founds(swap format.Swap) bool {
	return swap.From.Record == nil && swap.To.State == format.Released
}

func (j *judge) sent(p *process, call election.Call) {
	p.awaited[call.ID] = call.Deadline
	j.checkDemoted(p, call)
	if call.Op == election.OpSwap && founds(call.Swap) {
		p.believed = new(call.Swap.To)
	}
	switch swap := call.Swap; {
	case call.Op != election.OpSwap:
	case founds(swap) && !p.young():
		j.fail("%s took lost data for a new group", p.name)
	case founds(swap) && p.sawOutage:
		j.fail("%s founded a free group on a store that it had just found down", p.name)
	case swap.Renews() && p.term != nil && p.term.overran:
		j.fail("%s renewed for work that had overrun", p.name)
	case swap.Takes() && p.unhealthy:
		j.fail("%s stood while unhealthy", p.name)
	case swap.Takes() && swap.From.Record.Token < p.highest:
		j.fail("%s took a record older than one it had seen", p.name)
	case swap.Takes() && (swap.To.Token <= p.highest || swap.To.Token < p.wall().UnixMilli()):
		j.fail("%s chose token %d, having seen %d", p.name, swap.To.Token, p.highest)
	case swap.Takes() && swap.To.Token < p.storeTime:
		j.fail("%s chose token %d, below the store's clock", p.name, swap.To.Token)
	}
}

func (j *judge) committed(p *process, swap format.Swap) {
	j.checkPolicy(p, swap)
	era := j.era()
	era.noteSwap(p, swap)
	if from := swap.From.Record; swap.Takes() {
		if last := era.lastStarted; from.Policy.LeftActive && last != nil && last.holder.ID == from.ID {
			// Its own member goes on with that service.
			era.lastStarted = nil
		}
		founding := from.State == format.Released && from.Token == 0
		believed := p.believed != nil && from.SameSwap(*p.believed) && (founding || era.restored != nil && from.SameSwap(*era.restored))
		era.hidden = era.hidden || believed && !era.announced && !era.witnesses[p]
		p.granted[swap.To.Token] = len(j.eras) - 1
		era.ignorance = min(era.ignorance, slices.Max(slices.AppendSeq([]time.Duration{p.lease}, maps.Keys(p.leases))))
	}
}

func (j *judge) began(p *process, begin election.Begin) {
	j.Terms++
	granted, ok := p.granted[begin.Token]
	switch era := j.eras[granted]; {
	case !ok:
		j.fail("%s began a term that the store never granted", p.name)
	case p.term != nil:
		j.fail("%s began a term while its last work was running", p.name)
	case begin.Token <= era.lastToken:
		j.fail("token %d followed %d", begin.Token, era.lastToken)
	default:
		era.lastToken = begin.Token
	}
	// The sixteenth allows for the process's clock.
	if era, since := j.eras[granted], j.now-j.eras[granted].began; era.announced && granted == len(j.eras)-1 &&
		p.wall().Sub(begin.Previous.Recovered) > since+since/16+time.Microsecond {
		j.fail("%s was not told when the store lost writes", p.name)
	}
	p.term = &term{token: begin.Token, deadlines: begin.Deadlines, era: granted, unfenced: begin.Previous.Unfenced}
	p.highest = max(p.highest, begin.Token)
}

// checkStep fails if two terms are valid.
func (j *judge) checkStep() {
	for i, a := range j.hosts {
		if j.checkCommand(a); !a.valid() {
			continue
		}
		for _, b := range j.hosts[i+1:] {
			if b.valid() && !j.excused(a, b) && !j.excused(b, a) {
				j.fail("%s and %s both hold a valid term", a.name, b.name)
			}
		}
	}
}

// excused reports whether the stated limits on lost data allow other to overlap victim.
func (j *judge) excused(victim, other *process) bool {
	if other.term.era <= victim.term.era {
		return false
	}
	count := j.limit(victim.term.era, other.term.era, victim.lease)
	// The victim may itself have taken over too early. If a restore then brings back the
	// earlier holder's record, that holder can know of no other, and hands over as usual.
	for _, e := range j.eras[victim.term.era+1 : other.term.era+1] {
		if p := e.resumedBy; count == nil && p != nil && p.granted[e.restored.Token] < victim.term.era {
			count = j.limit(p.granted[e.restored.Token], victim.term.era, p.lease)
		}
	}
	if count != nil && !victim.term.excused {
		victim.term.excused = true
		*count++
		j.logf("EXCUSED overlap of %s and %s", victim.name, other.name)
	}
	return count != nil
}

// limit returns the counter of the limit that let a term of a later era begin within the lease of an earlier
// one, or nil. Either a process that had just started could not know of the loss, or one that had not
// lately heard of so long a lease took over.
func (j *judge) limit(earlier, later int, lease time.Duration) *int {
	switch eras := j.eras[earlier+1 : later+1]; {
	case slices.ContainsFunc(eras, func(e *era) bool { return e.hidden }):
		return &j.Hidden
	case slices.ContainsFunc(eras, func(e *era) bool { return e.ignorance < lease }):
		return &j.Outlasted
	}
	return nil
}

// checkAwake holds a process that has just taken a step to rule 2.
func (j *judge) checkAwake(p *process) {
	t := p.term
	switch {
	case t == nil || t.expired:
	case p.clock() >= t.deadlines.Expire:
		j.fail("%s's term was not declared over", p.name)
	case !t.stopped && p.clock() >= t.deadlines.Expire-p.lease*15/100:
		j.fail("%s's work was not warned before its term's end", p.name)
	}
}

func (j *judge) leader() *process {
	if i := slices.IndexFunc(j.hosts, func(p *process) bool { return p.valid() && !p.term.stopped }); i >= 0 {
		return j.hosts[i]
	}
	return nil
}

// expectRecovery wants a leader within two leases of the healing, and a settled
// one two leases later, beyond the waits that were asked for.
func (j *judge) expectRecovery() {
	from := j.healAt + j.plan.reclaimDelay*10/9
	if slices.Contains(j.plan.faults, "hand over") || j.plan.preemptAfter > 0 {
		from += j.plan.longest
	}
	// A member that does not watch may find a loss a lease late, and start the wait anew. Both leases
	// can pass on slow clocks.
	j.runWhile(from+2*j.plan.longest*10/9, func() bool { return j.leader() == nil })
	j.Recovery = float64(j.now-from) / float64(j.plan.longest)
	if j.leader() == nil {
		j.fail("no leader two leases after healing")
	}
	j.runUntil(from + 4*j.plan.longest)
	// A preemption may be under way.
	if j.runWhile(j.now+j.plan.shortest/8, func() bool { return j.leader() == nil }); j.leader() == nil {
		j.fail("no settled leader four leases after healing")
	}
}

// expectCalmHandover shows that the faults have left no mark: a drain of two
// leases keeps its term, and the successor follows at once.
func (j *judge) expectCalmHandover() {
	leader := j.leader()
	if j.violation != nil {
		return
	}
	// Only a hold makes a sidecar wait.
	leader.drain, leader.term.held = 2*leader.lease, j.plan.kind == sidecar
	lapses, drained := j.Lapses, j.now+leader.drain
	j.server.DeleteMarker(groupName)
	j.runUntil(drained)
	if j.Lapses > lapses || !leader.valid() || !leader.term.stopped {
		j.fail("%s's term did not last through its drain", leader.name)
	}
	j.runUntil(drained + j.plan.shortest/8)
	if next := j.leader(); next == nil {
		j.fail("no successor followed %s's release", leader.name)
	} else if slices.ContainsFunc(j.hosts, func(p *process) bool { return p != leader && next.outrankedBy(p) }) {
		j.fail("%s followed %s out of order", next.name, leader.name)
	}
}
