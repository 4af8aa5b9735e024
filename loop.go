package baton

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/role/health"
)

// loop drives the election for one Run. It never blocks on the store, the log
// or the work, so that deadlines are always met.
type loop struct {
	*Member
	handle *group.Handle
	// leave is done when the user wants out; alive lasts until the member is out.
	leave, alive context.Context
	exit         context.CancelFunc
	background   sync.WaitGroup

	events  chan []election.Event
	changes atomic.Uint32
	changed chan struct{}

	// terms carries each term to the runner, and is closed when the loop has ended.
	terms chan *Term
	err   error

	// registered has a value after each registration of a member with a fence.
	registered    chan struct{}
	awaitingFence atomic.Bool
	// The member is suspended while either is set.
	demotionPending, fencePending bool
}

// These are events of the election that the loop looks at first.
type (
	// suspendForFence must not end a suspension for a pending demotion, nor be ended by one.
	suspendForFence struct{ election.Suspend }
	// resignTerm is dropped if a later term has begun.
	resignTerm struct {
		election.Resign
		term *Term
	}
)

func newLoop(ctx context.Context, m *Member) *loop {
	l := &loop{Member: m, leave: ctx, events: make(chan []election.Event), changed: make(chan struct{}, 1), terms: make(chan *Term, 1)}
	l.alive, l.exit = context.WithCancel(context.WithoutCancel(ctx))
	options := group.Options{Lease: m.config.Lease, Notify: func(change format.Change) {
		l.changes.Or(uint32(change))
		signal(l.changed)
	}}
	if order := m.config.Order; order != nil {
		options.Order = func(a, b format.Member) int { return order(candidateOf(a), candidateOf(b)) }
	}
	l.handle = m.group.store.Group(m.group.name, options)
	return l
}

// signal leaves a value in a channel of capacity one, unless one is there.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (l *loop) send(events ...election.Event) {
	select {
	case l.events <- events:
	case <-l.alive.Done():
	}
}

func (l *loop) run() {
	defer close(l.terms)
	defer l.handle.Close()
	defer l.background.Wait()

	// The runner's Join must come before all else, or a Leave would be lost.
	join := <-l.events
	l.startBackground()
	l.step(join...)
	alarm, rings := l.clock.newAlarm()
	defer alarm.Stop()
	leave, follow := l.leave.Done(), l.follow
	for l.alive.Err() == nil {
		alarm.Set(min(l.election.Wake(), l.clock.now()+time.Hour))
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
			l.step(events...)
		}
	}
}

func (l *loop) startBackground() {
	if l.life.Check {
		l.step(election.Health{})
		check := l.config.Health.check()
		check.Probe = l.role.Check
		l.background.Go(func() { check.Monitor(l.alive, health.ErrUnchecked, l.healthChanged) })
	}
	if l.life.Fence {
		l.registered = make(chan struct{}, 1)
		l.background.Go(l.declareFence)
	}
	for _, e := range l.extensions {
		if e.Run != nil {
			l.background.Go(func() { e.Run(l.alive) })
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

func (l *loop) step(events ...election.Event) {
	for _, event := range events {
		now, lapsed := election.Now{Clock: l.clock.now(), Wall: time.Now()}, false
		actions := l.election.Step(now, l.resolve(event))
		l.state.update(func(s *memberState) { s.Status = l.election.Status() })
		for _, action := range actions {
			l.logAction(action)
			if extend, ok := action.(election.Extend); ok {
				lapsed = !l.extend(extend, now.Clock)
			} else {
				l.perform(action)
			}
		}
		// A Check that read the clock after this step did has called the term over.
		if lapsed {
			l.step(election.Abandon{})
		}
	}
}

func (l *loop) resolve(event election.Event) election.Event {
	switch event := event.(type) {
	case resignTerm:
		if event.term != l.term.Load() {
			return election.Tick{}
		}
		return event.Resign
	case suspendForFence:
		l.fencePending = event.Suspended
	case election.Suspend:
		l.demotionPending = event.Suspended
	default:
		return event
	}
	return election.Suspend{Suspended: l.fencePending || l.demotionPending}
}

func (l *loop) perform(action election.Action) {
	switch term := l.term.Load(); action := action.(type) {
	case election.Call:
		l.background.Go(func() { l.send(l.call(action)) })
	case election.Begin:
		term = l.newTerm(action)
		l.term.Store(term)
		l.state.update(func(s *memberState) { s.terms++ })
		l.announceDeadlines(term)
		l.terms <- term
	case election.Stop:
		term.stop(action.Cause)
		l.state.notify()
	case election.Expire:
		term.end(action.Cause)
	case election.Overrun:
		if !term.returned() {
			l.overrun(term)
		}
	case election.Ended:
		if !action.Clean {
			l.state.update(func(s *memberState) { s.uncleanEnds++ })
		}
	case election.Left:
		l.err = action.Err
		l.exit()
	}
}

// extend reports false if the term was found to have lapsed first.
func (l *loop) extend(renewal election.Extend, now time.Duration) bool {
	term := l.term.Load()
	extended := term.extend(renewal.Deadlines)
	l.announceDeadlines(term)
	sent := renewal.Deadlines.Expire - election.Validity(l.config.Lease)
	l.state.update(func(s *memberState) { s.renewal = now - sent })
	return extended
}

func (l *loop) announceDeadlines(term *Term) {
	for _, e := range l.extensions {
		if e.OnDeadlines != nil {
			e.OnDeadlines(term)
		}
	}
}

func (l *loop) overrun(term *Term) {
	if !slices.ContainsFunc(l.extensions, func(e Extension) bool { return e.OnDeadlines != nil }) {
		l.log.Error("the work has not returned in time, and may overlap with a successor's; it must watch its context", "token", term.token)
	}
	if l.config.OnOverrun != nil {
		go l.config.OnOverrun()
	}
}

func (l *loop) call(call election.Call) election.Reply {
	// A little early, so that the store's own account of a failure arrives in time.
	ctx, cancel := context.WithTimeout(l.alive, (call.Deadline-l.clock.now())/16*15)
	defer cancel()
	if call.Op == election.OpSwap {
		if err := l.allowSwap(ctx, call.Swap); err != nil {
			return election.Reply{ID: call.ID, Err: err}
		}
	}
	reply := call.Perform(ctx, l.handle)
	if call.Op == election.OpRegister && reply.Err == nil {
		signal(l.registered)
	}
	return reply
}

func (l *loop) allowSwap(ctx context.Context, swap format.Swap) error {
	if swap.Takes() && !l.life.Fence {
		return l.refuseUnfenced(ctx, swap)
	}
	for _, e := range l.extensions {
		if swap.Renews() && e.BeforeRenew != nil {
			if err := e.BeforeRenew(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}
