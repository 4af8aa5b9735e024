package baton

import (
	"context"
	"errors"
	"sync"

	"github.com/baton-ha/baton/internal/role"
)

// ErrNotActive means that the member is not serving, so a job was not started.
var ErrNotActive = errors.New("this member is not active")

// Hold runs job, on the calling goroutine, if the member is active and has not
// begun to stop; otherwise it returns [ErrNotActive]. It is for code that runs on
// every member, such as a timer or a consumer.
//
// The release waits for job as it does for the work, within the same stop timeout.
// The job's context is done when ctx is, or when the work is told to stop. A job
// that panics, or returns an [Outcome] that is not clean, makes the term's end unclean.
func (m *Member) Hold(ctx context.Context, job func(ctx context.Context, term *Term) error) error {
	term := m.serving()
	if term == nil || !term.holds.add() {
		return ErrNotActive
	}
	finished := false
	defer func() { term.holds.done(finished) }()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(term.ctx, func() { cancel(context.Cause(term.ctx)) })()
	err := job(ctx, term)
	outcome, given := errors.AsType[Outcome](err)
	finished = !given || outcome.Clean
	return err
}

// serving returns the term if its work has started and has not been told to stop.
func (m *Member) serving() *Term {
	// After a freeze, the clock knows of the deadline before the election does.
	if term := m.Term(); term != nil && term.ctx.Err() == nil && m.clock.quick() < term.deadlines().Stop {
		return term
	}
	return nil
}

// holds counts the jobs outside the work that a release must wait for.
type holds struct {
	extensions []Extension

	mu         sync.Mutex
	open       int
	unfinished bool
	// drained is made when holds are no longer given, and closed when the last one ends.
	drained chan struct{}
}

func (h *holds) add() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.drained == nil {
		h.open++
		h.notify(true)
	}
	return h.drained == nil
}

func (h *holds) done(finished bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unfinished = h.unfinished || !finished
	h.notify(false)
	if h.open--; h.open == 0 && h.drained != nil {
		close(h.drained)
	}
}

func (h *holds) notify(open bool) {
	for _, x := range h.extensions {
		if x.OnHold != nil {
			x.OnHold(open)
		}
	}
}

func (h *holds) close() (drained <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.drained = make(chan struct{})
	return h.drained
}

func (h *holds) state() role.Holds {
	h.mu.Lock()
	defer h.mu.Unlock()
	return role.Holds{Open: h.open, Unfinished: h.unfinished}
}
