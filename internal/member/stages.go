package member

import (
	"context"
	"errors"
	"time"

	"github.com/baton-ha/baton/internal/election"
)

const (
	firstRest = 500 * time.Millisecond
	maxRest   = 30 * time.Second
	// meekness is how many times as long as it rests a member that fails again
	// does not preempt. Each such try costs the group an outage.
	meekness = 120
)

func longerRest(last time.Duration) time.Duration { return min(max(2*last, firstRest), maxRest) }

var errWorkReturned = errors.New("the work has ended")

// Work is what the active member does. It must return once ctx is done.
type Work func(ctx context.Context, term *Term) Outcome

// Outcome says how work ended.
type Outcome struct {
	Clean bool
	// Reason is stored with the release. It defaults to why the work was stopped.
	Reason string
	// Leave makes Run return rather than stand again.
	Leave bool
	// Rest keeps the member out of the line for a time that doubles with each failure.
	Rest bool
	// Unsure forbids the release, because something of the work may go on.
	Unsure bool
	// Owed keeps the member out of the line until Hooks.Retry has succeeded.
	Owed bool
}

// perform takes one term through its stages and reports its end.
func (l *loop) perform(term *Term, work Work) (activated bool) {
	began := l.exact()
	outcome, activated, ready := l.prepare(term)
	if ready {
		l.start(term)
		outcome = work(term.ctx, term)
	}
	outcome = l.finish(term, activated, outcome)
	term.end(errTermOver)

	var events []election.Event
	if outcome.Unsure {
		events = append(events, election.Abandon{})
	}
	if activated {
		if !outcome.Owed {
			l.owed = nil
		}
		events = append(events, suspension(forDemotion, outcome.Owed))
	}
	ended := election.WorkEnded{Clean: outcome.Clean, Reason: outcome.Reason, Idle: !activated}
	if l.exact()-began > maxRest && ready {
		l.rest = 0
	}
	if l.leaving = outcome.Leave || l.leave.Err() != nil; outcome.Leave {
		events = append(events, election.Leave{})
	} else if outcome.Rest {
		l.rest = longerRest(l.rest)
		ended.Backoff, ended.PreemptBackoff = l.rest, meekness*(l.rest-firstRest)
	}
	l.send(append(events, ended)...)
	return activated
}

// prepare does what comes before the work. Unless that is ready, it returns the term's outcome.
func (l *loop) prepare(term *Term) (outcome Outcome, activated, ready bool) {
	ctx, hooks := term.ctx, l.config.Hooks
	if delay := l.config.TakeoverDelay; delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return Outcome{Clean: true}, false, false
		}
	}
	if hooks.Fence != nil {
		for _, holder := range l.toFence(term) {
			if err := hooks.Fence(ctx, term, holder); err != nil {
				return l.hookFailed(term, "fence", err), false, false
			}
			if term.Check() != nil || ctx.Err() != nil {
				return Outcome{Clean: true}, false, false
			}
		}
	}
	if hooks.Retry != nil {
		if err := l.rememberID(term); err != nil && ctx.Err() == nil {
			l.log.Warn("cannot store this member's ID, so a restart would not repeat a failed on-standby hook", "error", err)
		}
		// Owed from here on, so that not even a panic loses it.
		l.owed = term
	}
	if hooks.Activate != nil {
		if err := hooks.Activate(ctx, term); err != nil {
			return l.hookFailed(term, "on-active", err), true, false
		}
		if term.Check() != nil || ctx.Err() != nil {
			return Outcome{Clean: true}, true, false
		}
	}
	return Outcome{}, true, true
}

// Storable is an error whose text holds no secret, and so may go into the history.
type Storable string

func (e Storable) Error() string { return string(e) }

func (l *loop) hookFailed(term *Term, hook string, err error) Outcome {
	if cause := context.Cause(term.ctx); cause != nil {
		return Outcome{Reason: "the " + hook + " hook was cut short: " + cause.Error()}
	}
	return Outcome{Reason: l.HookFailed(hook, err), Rest: true}
}

// HookFailed logs and counts a hook's failure, and returns the reason to store.
func (m *Member) HookFailed(hook string, err error) (reason string) {
	m.log.Error("a hook failed", "hook", hook, "error", err)
	m.board.update(func(s *State) { s.HookFailures++ })
	return FailureReason(hook, err)
}

// HookStandby names the last hook.
const HookStandby = "on-standby"

// FailureReason returns what is stored of a hook's failure. By its start, a later
// process knows that the last hook is owed.
func FailureReason(hook string, err error) string {
	reason := "the " + hook + " hook failed"
	if text, ok := errors.AsType[Storable](err); ok {
		reason += ": " + string(text)
	}
	return reason
}

func (l *loop) start(term *Term) {
	term.started.Store(true)
	l.board.wake()
	if l.machine.Staged {
		l.log.Info("active", "token", term.token)
	}
	// Otherwise the record has nothing to learn, and the work should not wait.
	if l.machine.Staged || len(term.previous.Unfenced) > 0 {
		l.send(election.Started{})
	}
}

// finish waits for the holds, and then runs the last hook.
func (l *loop) finish(term *Term, activated bool, outcome Outcome) Outcome {
	hook := l.config.Hooks.Finish
	drained, open := term.holds.close()
	if open || hook != nil {
		// This starts the stop timeout, if the work ended by itself.
		term.Resign(errWorkReturned)
	}
	if open {
		select {
		case <-drained:
		case <-term.Over():
		}
	}
	if term.holds.overdue() {
		outcome.Clean, outcome.Reason = false, "a hold was still open when its time was up"
	}
	if hook != nil {
		return hook(term, activated, outcome)
	}
	return outcome
}
