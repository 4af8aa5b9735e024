package baton

import (
	"context"
	"errors"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// Extension is what a package that works for a member adds to it, as package cron
// does. Any field may be left out.
type Extension struct {
	// Metadata is added to [Config.Metadata]. Its keys must be new.
	Metadata map[string]string
	// Overtime is how much longer than the stop timeout the lease is renewed for
	// work that is stopping. That of several extensions adds up.
	Overtime time.Duration
	// Run is called on its own goroutine for each [Member.Run], and must return
	// when ctx is done, which is when the member has left the group.
	Run func(ctx context.Context)

	// OnDeadlines is called when a term begins, is renewed, or [State.HandsOff] changes. It must not
	// block. It is for an extension that itself ends the work by [Term.Left], so the
	// member no longer logs work that overruns.
	OnDeadlines func(*Term)
	// BeforeRenew holds back each renewal, and cancels it by failing.
	BeforeRenew func(ctx context.Context) error
	// OnHold is called before a hold is given and after it has ended, and must not block.
	OnHold func(open bool)
	// OnEnd is called last in every term, after [Config.OnStandby] and before the
	// release. It returns the outcome, which it may amend.
	OnEnd func(*Term, Outcome) Outcome
}

// Extend adds an extension to a member that is not running.
func (m *Member) Extend(e Extension) error {
	if !m.running.CompareAndSwap(false, true) {
		return errors.New("this member is already running; set up its jobs before Run")
	}
	defer m.running.Store(false)
	if e.Overtime < 0 {
		return errors.New("the overtime is negative; give a length of time, or zero for none")
	}
	err := m.redescribe(func(self *format.Member) error {
		for key, value := range e.Metadata {
			if _, taken := self.Metadata[key]; taken {
				return errors.New("this member already has its jobs, or the metadata " + key + "; give it all jobs at once")
			}
			self.Metadata[key] = value
		}
		return nil
	})
	if err != nil {
		return err
	}
	m.election.StopTimeout = min(m.election.StopTimeout+min(e.Overtime, forever), forever)
	m.life.Finish = m.life.Finish || e.OnEnd != nil
	m.extensions = append(m.extensions, e)
	return nil
}
