// Package sim runs the real machines of the election, a term and the guard under faults, on one goroutine and virtual
// time, so that a seed replays exactly.
package sim

import (
	"container/heap"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store/memstore"
)

const (
	groupName = "g"
	// maxEvents catches members that spin without letting time pass.
	maxEvents = 2_000_000
)

// world is one run.
type world struct {
	*rand.Rand
	trace io.Writer

	now      time.Duration
	queue    queue
	enqueued int
	// healAt is when the faults end.
	healAt time.Duration

	plan   plan
	server *memstore.Server
	admin  *group.Handle
	// hosts holds each host's process, dead or alive; all holds every one so far.
	hosts, all []*process
	backups    []memstore.Backup
	// undoRelease aims a restore at the moment after the next release.
	undoRelease bool
	// wallSkew is that of the store's clock.
	wallSkew time.Duration
	// history is what a lagging server could still show.
	history []format.Snapshot

	judge judge
}

// Result counts what happened in a run, so that a test can tell that it was eventful.
type Result struct {
	Terms, Lapses, Losses, PolicyChanges int
	// Hidden counts the overlaps after a loss of which the store showed no sign, and
	// Outlasted those with a longer lease than the successor had been told of.
	Hidden, Outlasted int
	// Recovery is the time from healing to a leader, in longest leases.
	Recovery float64
}

// Run plays one seed, and returns the first broken promise. It writes each step
// to trace, if there is one.
func Run(seed uint64, trace io.Writer) (Result, error) {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), trace: trace}
	w.judge = judge{world: w, eras: []*era{newEra(nil, 0)}}
	w.server = memstore.NewServer(func() time.Duration { return w.now })
	w.admin = group.New(w.server.Connect()).Group(groupName, group.Options{})
	w.plan = w.drawPlan()
	w.plan.addFeatures(seed)
	w.healAt = 20 * w.plan.longest
	w.logf("%+v", w.plan)

	w.hosts = make([]*process, w.plan.hosts)
	for host := range w.hosts {
		w.boot(host, w.upTo(w.plan.longest/2))
	}
	w.scheduleFault()
	w.runUntil(w.healAt)
	w.logf("HEALED") // Every fault was scheduled to end by now.
	w.liftRestrictions()
	w.judge.expectRecovery()
	w.judge.expectPriority()
	w.judge.expectCalmHandover()
	w.judge.expectTargetedHandover()
	return w.judge.Result, w.judge.violation
}

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%12.6f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) chance(p float64) bool { return w.Float64() < p }

func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.Int64N(int64(limit) + 1))
}

func (w *world) faulty() bool { return w.now < w.healAt }

func (w *world) after(delay time.Duration, do func()) {
	w.enqueued++
	heap.Push(&w.queue, &event{at: w.now + delay, order: w.enqueued, do: do})
}

// mend schedules the end of a fault, at the healing at the latest.
func (w *world) mend(delay time.Duration, do func()) {
	if w.faulty() {
		delay = min(delay, w.healAt-w.now)
	}
	w.after(delay, do)
}

func (w *world) runUntil(end time.Duration) { w.runWhile(end, func() bool { return true }) }

func (w *world) runWhile(end time.Duration, waiting func() bool) {
	for w.judge.violation == nil && waiting() {
		if len(w.queue) == 0 || w.queue[0].at > end {
			w.now = end
			return
		}
		next := heap.Pop(&w.queue).(*event)
		w.now = next.at
		next.do()
		w.judge.checkStep()
		if w.enqueued > maxEvents {
			w.judge.fail("the members are spinning")
		}
	}
}

type event struct {
	at    time.Duration
	order int
	do    func()
}

type queue []*event

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(x any)   { *q = append(*q, x.(*event)) }

func (q queue) Less(i, j int) bool {
	return q[i].at < q[j].at || q[i].at == q[j].at && q[i].order < q[j].order
}

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
