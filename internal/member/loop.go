package member

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/role/health"
)

// loop owns the state machine for one Run. It never blocks on the store, the
// log or the work, so that deadlines are always met.
type loop struct {
	*Member
	group *group.Handle
	// leave is done when the user wants out; alive lasts until the member is out.
	leave context.Context
	alive context.Context
	exit  context.CancelFunc
	calls sync.WaitGroup

	events  chan []election.Event
	changes atomic.Uint32
	changed chan struct{}

	// terms carries each term to Run, and is closed when the loop has ended.
	terms chan *Term
	err   error

	// registered has a value after each registration.
	registered    chan struct{}
	awaitingFence atomic.Bool

	// suspended belongs to the loop's goroutine, and leaving to Run's.
	suspended suspensionReason
	leaving   bool
}

func newLoop(ctx context.Context, m *Member) *loop {
	l := &loop{
		Member: m, leave: ctx,
		events: make(chan []election.Event), changed: make(chan struct{}, 1), terms: make(chan *Term, 1),
		registered: make(chan struct{}, 1),
	}
	l.alive, l.exit = context.WithCancel(context.WithoutCancel(ctx))
	l.group = m.store.Group(m.config.Group, group.Options{Lease: m.Self().Lease.Duration(), Notify: l.notify, Order: m.config.Order})
	return l
}

func (l *loop) notify(change format.Change) {
	l.changes.Or(uint32(change))
	select {
	case l.changed <- struct{}{}:
	default:
	}
}

func (l *loop) send(events ...election.Event) {
	select {
	case l.events <- events:
	case <-l.alive.Done():
	}
}

func (l *loop) run(demotionOwed bool) {
	defer close(l.terms)
	defer l.group.Close()
	defer l.calls.Wait()

	alarm, rings := l.newAlarm()
	defer alarm.Stop()
	if l.config.Health.Probe != nil {
		l.step(election.Health{})
		l.calls.Go(func() { l.config.Health.Monitor(l.alive, health.ErrUnchecked, l.healthChanged) })
	}
	if l.config.Hooks.Fence != nil {
		l.calls.Go(l.declareFence)
	}
	for _, beside := range l.beside {
		l.calls.Go(func() { beside(l.alive) })
	}
	leave, follow := l.leave.Done(), l.follow
	l.step(election.Join{})
	l.step(suspension(forDemotion, demotionOwed))
	for l.alive.Err() == nil {
		alarm.Set(min(l.machine.Wake(), l.exact()+time.Hour))
		select {
		case <-rings:
			l.step(election.Tick{})
		case <-l.changed:
			l.step(election.Changed{Change: format.Change(l.changes.Swap(0))})
		case <-leave:
			leave = nil
			l.step(election.Leave{})
		case <-follow:
			follow = nil
			l.step(election.Follow{})
		case events := <-l.events:
			for _, event := range events {
				l.step(event)
			}
		}
	}
}

func (l *loop) healthChanged(verdict error) {
	if verdict == nil {
		l.log.Info("healthy")
	} else {
		l.log.Warn("unhealthy, so not standing for the role", "error", verdict)
	}
	l.send(election.Health{Healthy: verdict == nil})
}

func (l *loop) step(event election.Event) {
	now := election.Now{Clock: l.exact(), Wall: time.Now()}
	if s, ok := event.(suspend); ok {
		event = l.combine(s)
	}
	lapsed := false
	actions := l.machine.Step(now, event)
	l.board.update(func(s *State) { s.Status = l.machine.Status() })
	for _, action := range actions {
		l.narrate(action)
		term := l.term.Load()
		switch action := action.(type) {
		case election.Call:
			l.calls.Go(func() { l.send(l.call(action)) })
		case election.Begin:
			term = l.newTerm(action)
			l.term.Store(term)
			l.board.update(func(s *State) { s.Terms++ })
			l.tellDeadlines(term)
			l.terms <- term
		case election.Extend:
			lapsed = !term.extend(action.Deadlines)
			l.tellDeadlines(term)
			sent := action.Deadlines.Expire - election.Validity(l.Self().Lease.Duration())
			l.board.update(func(s *State) { s.Renewal = now.Clock - sent })
		case election.Ended:
			if !action.Clean {
				l.board.update(func(s *State) { s.UncleanEnds++ })
			}
		case election.Stop:
			term.stop(action.Cause)
		case election.Expire:
			term.end(action.Cause)
		case election.Overrun:
			if l.config.OnOverrun != nil && !term.returned() {
				go l.config.OnOverrun(term)
			}
		case election.Joined:
			if l.config.OnJoin != nil {
				l.config.OnJoin()
			}
		case election.Left:
			l.err = action.Err
			l.exit()
		}
	}
	// A Check that read the clock after this step did has called the term over.
	if lapsed {
		l.step(election.Abandon{})
	}
}

func (l *loop) tellDeadlines(term *Term) {
	if l.config.OnDeadlines != nil {
		l.config.OnDeadlines(term)
	}
}

func (l *loop) call(call election.Call) election.Reply {
	// A little early, so that the store's own account of a failure arrives in time.
	ctx, cancel := context.WithTimeout(l.alive, (call.Deadline-l.exact())/16*15)
	defer cancel()
	var err error
	switch swap := call.Op == election.OpSwap; {
	case swap && call.Swap.Renews() && l.config.BeforeRenew != nil:
		err = l.config.BeforeRenew(ctx)
	case swap && call.Swap.Takes() && l.config.Hooks.Fence == nil:
		err = l.refuseUnfenced(ctx, call.Swap)
	}
	if err != nil {
		return election.Reply{ID: call.ID, Err: err}
	}
	reply := call.Perform(ctx, l.group)
	if call.Op == election.OpRegister && reply.Err == nil {
		select {
		case l.registered <- struct{}{}:
		default:
		}
	}
	return reply
}
