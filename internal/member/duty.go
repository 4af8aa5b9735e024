package member

import (
	"errors"
	"time"

	"github.com/baton-ha/baton/internal/election"
)

// ErrDemotionOwed means that Run has ended before the on-standby hook succeeded.
var ErrDemotionOwed = errors.New("the on-standby hook has not succeeded, so the service may still be active; check it, or start this member again to repeat the hook")

// serve performs each term. Between terms it repeats a last hook that is owed,
// and keeps the member out of the line meanwhile: its service may still be active.
func (l *loop) serve(work Work) {
	defer l.abandon()
	var (
		retry <-chan time.Time
		pause time.Duration
	)
	if l.owed != nil {
		retry = time.After(0)
	}
	inherited, forget := l.findInheritance()
	defer forget()
	for {
		select {
		case term, ok := <-l.terms:
			if !ok {
				return
			}
			// A term that did not get as far as its hooks leaves an earlier debt as it is.
			if activated := l.perform(term, work); activated {
				inherited, retry, l.inheritanceKnown = nil, nil, true
				if l.owed != nil && !l.leaving {
					pause, retry = firstRest, time.After(firstRest)
				}
			}
		case left := <-inherited:
			if inherited, l.inheritanceKnown, l.formerIDs = nil, true, left.ids; left.token != 0 {
				l.log.Warn("this ID's last term ended without a successful on-standby hook, so its service may still be active; running the hook")
				l.owed, retry = l.inheritedTerm(left.token), time.After(0)
				l.send(suspension(forDemotion, true))
			}
		case <-retry:
			if err := l.config.Hooks.Retry(l.alive, l.owed); err == nil {
				l.log.Info("the on-standby hook has now succeeded")
				l.owed, retry = nil, nil
				l.send(suspension(forDemotion, false))
			} else if l.alive.Err() == nil {
				l.HookFailed(HookStandby, err)
				pause = longerRest(pause)
				retry = time.After(pause)
			}
		}
	}
}

// abandon ends the loop after a panic in the work or a hook, and otherwise finds it
// ended. The work's other goroutines may still be acting, so the lease must run out.
func (l *loop) abandon() {
	if term := l.term.Load(); term != nil {
		term.end(election.ErrNotRenewed)
	}
	l.send(election.Abandon{}, election.Leave{}, election.WorkEnded{Reason: "the work panicked"})
	for range l.terms {
	}
}

// suspensionReason is one of the things that keep a healthy member from standing.
type suspensionReason uint8

const (
	forDemotion suspensionReason = 1 << iota
	forFence
)

// suspend is a Bench for one reason, whose end must not end another's.
type suspend struct {
	election.Suspend
	reason suspensionReason
}

func suspension(reason suspensionReason, on bool) election.Event {
	return suspend{election.Suspend{Suspended: on}, reason}
}

func (l *loop) combine(s suspend) election.Suspend {
	if l.suspended &^= s.reason; s.Suspended {
		l.suspended |= s.reason
	}
	return election.Suspend{Suspended: l.suspended != 0}
}
