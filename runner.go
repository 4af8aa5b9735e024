package baton

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/role"
)

// runner drives the machine of package role for one Run. It calls the hooks and the
// work on the goroutine of Run, so they never overlap, and their panics reach its caller.
type runner struct {
	*elector
	work func(*Term) (Outcome, error)
	// result is the last error of work.
	result error

	// current is nil between terms.
	current *Term
	// These are its channels that the machine has yet to hear of, and otherwise nil.
	stopped, expired, drained <-chan struct{}
	// handsOff and leader are what the machine was last told in this Run.
	handsOff *role.HandsOff
	leader   role.Leader
}

func (r *runner) run() {
	defer r.abandon()
	r.step(role.Join{}, role.Leader{})
	found := make(chan inheritance, 1)
	if r.life.AwaitsPast() {
		r.background.Go(func() { r.lookUpPast(found) })
	}
	for {
		var wake <-chan time.Time
		if at := r.life.Wake(); at != election.Never {
			wake = time.After(at - r.clock.now())
		}
		terms := r.terms
		if r.current != nil {
			terms = nil
		}
		var event role.Event = role.Tick{}
		select {
		case term, ok := <-terms:
			if !ok {
				return
			}
			r.current, r.stopped, r.expired = term, term.ctx.Done(), term.Done()
			r.leader = role.Leader{}
			r.showFollowFailure(nil)
			r.step(role.Begin{Token: term.token, Unfenced: term.previous.Unfenced, Stopped: cmp.Or(term.Check(), context.Cause(term.ctx))})
			continue
		case left := <-found:
			r.past.formerIDs, event = left.ids, role.Inherit{Token: left.token}
		case <-r.drained:
			r.drained, event = nil, r.current.holds.state()
		case <-r.stopped:
		case <-r.expired:
		case <-r.runnerNews:
		case <-wake:
		}
		r.step(append(r.news(), event)...)
	}
}

// step gives the machine events, and then the answers to its actions, until it waits for something else.
func (r *runner) step(events ...role.Event) {
	for ; len(events) > 0; events = events[1:] {
		for _, action := range r.life.Step(r.clock.now(), events[0]) {
			if answer := r.perform(action); answer != nil {
				events = append(append(events, r.news()...), answer)
			}
		}
	}
}

// news returns what has happened while the machine was waiting.
func (r *runner) news() (events []role.Event) {
	if r.leave.Err() != nil {
		events = append(events, role.Leave{})
	}
	state, _ := r.state.read()
	if r.handsOff == nil || r.handsOff.On != state.HandsOff {
		r.handsOff = &role.HandsOff{On: state.HandsOff}
		events = append(events, *r.handsOff)
	}
	if leader := (role.Leader{Holder: state.Leader, Recoveries: max(state.rises-1, 0)}); leader != r.leader && r.life.Follow {
		r.leader, events = leader, append(events, leader)
	}
	// The check comes first: after a freeze, the clock knows of the end before the context does.
	over := r.current.Check() != nil
	if r.stopped != nil && r.current.ctx.Err() != nil {
		r.stopped, events = nil, append(events, role.Stop{Cause: context.Cause(r.current.ctx)})
	}
	if r.expired != nil && over {
		r.expired, events = nil, append(events, role.Expire{})
	}
	return events
}

// perform carries out an action, and returns its answer if it takes one.
func (r *runner) perform(action role.Action) role.Event {
	switch term := r.current; action := action.(type) {
	case role.Accept:
		done := r.callHook(term.ctx, term, r.config.Accept)
		if done.Err != nil && term.ctx.Err() == nil {
			r.log.Warn("declining the term", "token", term.token, "error", done.Err)
		}
		return done
	case role.Follow:
		active := action.Holder
		done := r.callHook(r.alive, nil, func(ctx context.Context, _ *Term) error {
			return r.config.OnFollow(ctx, active.ID, active.Address, active.Token)
		})
		r.showFollowFailure(done.Err)
		return done
	case role.Fence:
		if r.markedSafe(term, action.Holder) {
			return role.Done{}
		}
		return r.callHook(term.ctx, term, func(ctx context.Context, term *Term) error {
			return r.config.Fence(ctx, term, action.Holder.ID, action.Holder.Address)
		})
	case role.Promote:
		if r.rememberTerm(term); !r.life.Promote {
			return role.Done{}
		}
		return r.callHook(term.ctx, term, r.config.OnActive)
	case role.Serve:
		r.announceStart(action)
		outcome, err := r.work(term)
		r.result = err
		return role.Returned{Outcome: role.Outcome(outcome)}
	case role.Drain:
		r.drained = term.holds.close()
		return term.holds.state()
	case role.Demote:
		if action.Retry {
			return r.callHook(r.alive, r.past.promoted, r.config.OnStandby)
		}
		return r.callHook(context.WithoutCancel(term.ctx), term, r.config.OnStandby)
	case role.Finish:
		outcome := Outcome(action.Outcome)
		for _, x := range r.extensions {
			if x.OnEnd != nil {
				outcome = x.OnEnd(term, outcome)
			}
		}
		return role.Returned{Outcome: role.Outcome(outcome)}
	case role.End:
		// Before the end, which makes every term look lost.
		if action.Withheld != "" && !errors.Is(cmp.Or(term.Check(), context.Cause(term.ctx)), ErrTermLost) {
			r.background.Go(func() { r.noteEnd(term.token, action.Withheld) })
		}
		term.end(errTermOver)
		r.current, r.stopped, r.expired, r.drained = nil, nil, nil, nil
	case role.Report:
		r.send(action.Events...)
	case role.Failed:
		// A retry is cut short when the member has left.
		if r.alive.Err() == nil {
			r.HookFailed(action.Hook, action.Err)
		}
		if action.Hook == role.HookDemote {
			r.demotionFailed(action.Err, action.RetryAt)
		}
	case role.Inherited:
		if r.life.Pending() {
			r.log.Warn("this ID's last term ended without a successful on-standby hook, so its service may still be active; running the hook")
		}
		r.past.promoted = r.newTerm(election.Begin{Token: action.Token})
		r.past.promoted.end(errTermOver)
	case role.Demoted:
		r.log.Info("the on-standby hook has now succeeded")
	}
	return nil
}

func (r *runner) callHook(ctx context.Context, term *Term, hook func(context.Context, *Term) error) role.Done {
	ctx, cancel := context.WithTimeout(ctx, r.config.HookTimeout)
	defer cancel()
	return role.Done{Err: hook(ctx, term)}
}

func (r *runner) announceStart(serve role.Serve) {
	r.current.started.Store(true)
	r.state.notify()
	if r.life.Staged() {
		r.log.Info("active", "token", r.current.token)
	}
	if serve.Announce {
		r.send(election.Started{})
	}
}

// abandon leaves the group after a panic in the work or a hook, and otherwise finds the member
// out. The work's other goroutines may still be acting, so the lease must run out.
func (r *runner) abandon() {
	if term := r.term.Load(); term != nil {
		term.end(election.ErrNotRenewed)
	}
	r.send(election.Abandon{}, election.Leave{}, election.WorkEnded{Reason: "the work panicked"})
	for range r.terms {
	}
}
