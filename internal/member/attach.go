package member

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/baton-ha/baton/internal/election"
)

// Grace is how long a job gets to end once it has been told to.
const Grace = 5 * time.Second

// Attachment is what a runner of jobs adds to the member that it works for.
type Attachment struct {
	Metadata map[string]string
	// Overtime is for what may follow the last job of a drain.
	Overtime time.Duration
	// Beside runs for as long as the member does.
	Beside func(context.Context)
}

// Attach amends a member that is not running. From then on its lease is renewed
// for Grace beyond the stop timeout, at which a drain ends.
func (m *Member) Attach(a Attachment) error {
	a.Overtime += Grace
	return m.Extend(a)
}

// Extend is Attach without the grace.
func (m *Member) Extend(a Attachment) error {
	if !m.running.CompareAndSwap(false, true) {
		return errors.New("this member is already running; set up its jobs before Run")
	}
	defer m.running.Store(false)
	self := m.Self()
	self.Metadata = make(map[string]string)
	maps.Copy(self.Metadata, a.Metadata)
	for key, value := range m.Self().Metadata {
		if _, taken := a.Metadata[key]; taken {
			return errors.New("this member already has its jobs, or the metadata " + key + "; give it all jobs at once")
		}
		self.Metadata[key] = value
	}
	if err := self.Validate(); err != nil {
		return err
	}
	m.machine.Self.Metadata = self.Metadata
	m.machine.StopTimeout += a.Overtime
	m.beside = append(m.beside, a.Beside)
	return nil
}

// ErrCutOff is returned by a job that its supervisor stopped, as the term is ending.
var ErrCutOff = fmt.Errorf("the job was stopped, because the term is ending%.0w", election.ErrTermLost)

// Drain returns the context for jobs that may finish after stop is done. It ends
// a limit later, or as soon as the lease is in danger.
func (t *Term) Drain(stop context.Context, limit time.Duration) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(stop))
	go func() {
		select {
		case <-stop.Done():
			cancel(t.awaitDrain(ctx, context.Cause(stop), limit))
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

func (t *Term) awaitDrain(ctx context.Context, cause error, limit time.Duration) error {
	timeUp := time.After(min(limit, Forever))
	alarm, rings := t.newAlarm()
	defer alarm.Stop()
	for !errors.Is(cause, election.ErrTermLost) {
		// The term's context is done already, so it cannot bring this news.
		stopAt := t.Deadlines().Stop
		if t.now() >= stopAt {
			return election.ErrNotRenewed
		}
		alarm.Set(stopAt)
		select {
		case <-rings:
		case <-t.Over():
			return t.Check()
		case <-timeUp:
			return cause
		case <-ctx.Done():
			return nil
		}
	}
	return cause
}
