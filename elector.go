package baton

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/role/health"
)

// elector drives the election for one Run. It has no goroutine: whoever has an event
// steps the machine. A step never waits for the store, the log or the work, so that
// deadlines are always met.
type elector struct {
	*Member
	handle *group.Handle
	// leave is done when the user wants out; alive lasts until the member is out.
	leave, alive context.Context
	exit         context.CancelFunc
	background   sync.WaitGroup

	// mu is held for each step, and guards the election, the alarm, the check's failure and the demotion.
	mu           sync.Mutex
	alarm        alarm
	checkFailure string
	// demotion is the suspension for one that is pending, with its last failure.
	demotion election.Suspend

	// terms carries each term to the runner. It is closed, and err set, when the member is out.
	terms chan *Term
	err   error

	// runnerNews has a value when whom to follow, or whether hands are off, may have changed.
	runnerNews chan struct{}
	// registered has a value after each registration of a member with a fence.
	registered chan struct{}
}

// newElector returns an elector that waits for the runner's Join. The caller closes it.
func newElector(ctx context.Context, m *Member) *elector {
	e := &elector{Member: m, leave: ctx, terms: make(chan *Term, 1), runnerNews: make(chan struct{}, 1)}
	e.alive, e.exit = context.WithCancel(context.WithoutCancel(ctx))
	e.alarm = m.clock.newAlarm(func() { e.send(election.Tick{}) })
	options := group.Options{Lease: m.config.Lease, Progress: m.config.Progress != nil, Notify: func(change format.Change) { go e.send(election.Changed{Change: change}) }}
	if order := m.config.Order; order != nil {
		options.Order = func(a, b format.Member) int { return order(candidateOf(a), candidateOf(b)) }
	}
	e.handle = m.group.store.Group(m.group.name, options)
	if m.config.Health.Check != nil {
		e.checkFailure = "its health check has not passed yet"
	}
	m.lastElector.Store(e)
	e.describe()
	e.mu.Lock()
	e.sendHealth()
	e.mu.Unlock()
	e.startBackground()
	return e
}

func (e *elector) startBackground() {
	if e.config.Health.Check != nil {
		e.background.Go(func() { e.config.Health.check().Monitor(e.alive, health.ErrUnchecked, e.healthChanged) })
	}
	if e.config.Fence != nil {
		e.registered = make(chan struct{}, 1)
		e.background.Go(e.declareFence)
	}
	for _, x := range e.extensions {
		if x.Run != nil {
			e.background.Go(func() { x.Run(e.alive) })
		}
	}
}

// close cleans up once the member is out.
func (e *elector) close() {
	// The last step may still be under way.
	e.mu.Lock()
	e.alarm.Stop()
	e.mu.Unlock()
	e.background.Wait()
	e.handle.Close()
}

// signal leaves a value in a channel of capacity one, unless one is there.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// send gives events to the election, with no other between them.
func (e *elector) send(events ...election.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sendLocked(events...)
}

func (e *elector) sendLocked(events ...election.Event) {
	if e.alive.Err() != nil {
		return
	}
	for _, event := range events {
		e.step(event)
	}
	// The election ignores a Leave that comes before the Join, so it is repeated.
	if e.leave.Err() != nil {
		e.step(election.Leave{})
	}
	e.alarm.Set(min(e.election.Wake(), e.clock.now()+time.Hour))
}

// resign does nothing if a later term has begun.
func (e *elector) resign(term *Term, cause error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if term == e.term.Load() {
		e.sendLocked(election.Resign{Cause: cause})
	}
}

func (e *elector) healthChanged(verdict error) {
	if verdict == nil {
		e.log.Info("healthy")
		e.state.update(func(s *memberState) { s.rises++ })
		signal(e.runnerNews)
	} else {
		e.log.Warn("unhealthy, so not standing for the role", "error", verdict)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.checkFailure = ""; verdict != nil {
		e.checkFailure = format.CheckReason(verdict)
	}
	e.sendHealth()
}

// sendHealth needs e.mu, so that an older verdict cannot come last.
func (e *elector) sendHealth() {
	e.description.mu.Lock()
	reason := cmp.Or(e.description.fault, e.checkFailure)
	e.description.mu.Unlock()
	e.sendLocked(election.Health{Healthy: reason == "", Reason: format.Line(reason)})
}

// suspension needs e.mu.
func (e *elector) suspension() election.Suspend {
	suspension := e.demotion
	if e.fencePending.Load() && !suspension.Suspended {
		return election.Suspend{Suspended: true, Reason: reasonNoFence}
	}
	suspension.Reason = cmp.Or(suspension.Reason, "the on-standby hook of its last term has yet to succeed")
	return suspension
}

// demotionFailed gives the suspension its reason. A demotion within a term fails before that begins.
func (e *elector) demotionFailed(err error, retryAt time.Duration) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.demotion.Reason, e.demotion.RetryAt = format.FailureReason(format.HookStandby, err), retryAt; e.demotion.Suspended {
		e.sendLocked(e.demotion)
	}
}

func (e *elector) step(event election.Event) {
	// The runner suspends for a pending demotion. Its word must not end a suspension for a fence.
	if suspend, ok := event.(election.Suspend); ok {
		if e.demotion.Suspended = suspend.Suspended; !suspend.Suspended {
			e.demotion = election.Suspend{}
		}
		event = e.suspension()
	}
	now, lapsed := election.Now{Clock: e.clock.now(), Wall: time.Now()}, false
	actions, before, after := e.election.Step(now, event), election.Status{}, e.election.Status()
	e.state.update(func(s *memberState) { before, s.Status = s.Status, after })
	if before.HandsOff != after.HandsOff || before.Leader != after.Leader && e.config.OnFollow != nil {
		signal(e.runnerNews)
	}
	// Before the renewal that lets others take the role again, whoever would demote for this member must know.
	if term := e.term.Load(); before.HandsOff != after.HandsOff && term != nil {
		e.announceDeadlines(term)
	}
	for _, action := range actions {
		e.logAction(action)
		if extend, ok := action.(election.Extend); ok {
			lapsed = !e.extend(extend, now.Clock)
		} else {
			e.perform(action)
		}
	}
	// A Check that read the clock after this step did has called the term over.
	if lapsed {
		e.step(election.Abandon{})
	}
}

func (e *elector) perform(action election.Action) {
	switch term := e.term.Load(); action := action.(type) {
	case election.Call:
		e.background.Go(func() { e.send(e.call(action)) })
	case election.Measure:
		e.background.Go(func() { e.measure(action.ID) })
	case election.Begin:
		term = e.newTerm(action)
		e.term.Store(term)
		e.state.update(func(s *memberState) { s.terms++ })
		e.announceDeadlines(term)
		e.terms <- term
	case election.Stop:
		term.stop(action.Cause)
		e.state.notify()
	case election.Expire:
		term.end(action.Cause)
	case election.Overrun:
		if !term.returned() {
			e.overrun(term)
		}
	case election.Ended:
		if !action.Clean {
			e.state.update(func(s *memberState) { s.uncleanEnds++ })
		}
	case election.Left:
		e.err = action.Err
		e.exit()
		close(e.terms)
	}
}

// extend reports false if the term was found to have lapsed first.
func (e *elector) extend(renewal election.Extend, now time.Duration) bool {
	term := e.term.Load()
	extended := term.extend(renewal.Deadlines)
	e.announceDeadlines(term)
	sent := renewal.Deadlines.Expire - election.Validity(e.config.Lease)
	e.state.update(func(s *memberState) { s.renewal = now - sent })
	return extended
}

func (e *elector) announceDeadlines(term *Term) {
	for _, x := range e.extensions {
		if x.OnDeadlines != nil {
			x.OnDeadlines(term)
		}
	}
}

func (e *elector) overrun(term *Term) {
	if !slices.ContainsFunc(e.extensions, func(x Extension) bool { return x.OnDeadlines != nil }) {
		e.log.Error("the work has not returned in time, and may overlap with a successor's; it must watch its context", "token", term.token)
	}
	if e.config.OnOverrun != nil {
		go e.config.OnOverrun()
	}
}

func (e *elector) call(call election.Call) election.Reply {
	// A little early, so that the store's own account of a failure arrives in time.
	ctx, cancel := context.WithTimeout(e.alive, (call.Deadline-e.clock.now())/16*15)
	defer cancel()
	if call.Op == election.OpSwap {
		if err := e.allowSwap(ctx, call.Swap); err != nil {
			return election.Reply{ID: call.ID, Err: err}
		}
	}
	if call.Op == election.OpRegister {
		if err := e.refuseOutdated(ctx); err != nil {
			return election.Reply{ID: call.ID, Err: err}
		}
	}
	reply := call.Perform(ctx, e.handle)
	if call.Op == election.OpRegister && reply.Err == nil {
		signal(e.registered)
	}
	return reply
}

func (e *elector) allowSwap(ctx context.Context, swap format.Swap) error {
	if swap.Takes() && e.insteadOfTakeover != nil {
		return e.insteadOfTakeover(ctx, swap.From)
	}
	if swap.Takes() && e.config.Fence == nil {
		return e.refuseUnfenced(ctx, swap)
	}
	for _, x := range e.extensions {
		if swap.Renews() && x.BeforeRenew != nil {
			if err := x.BeforeRenew(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}
