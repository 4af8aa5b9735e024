//go:build linux || darwin

package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/supervisor/guard"
	"github.com/baton-ha/baton/internal/support/clock"
	"github.com/baton-ha/baton/zookeeper"
)

// Recipe is one of Curator's, in place of baton's election.
type Recipe struct {
	Acquire func(context.Context) (*zookeeper.Hold, error)
	// Rejoin runs the command again after a lost hold, which is otherwise a failure.
	Rejoin bool
	// Around, if set, is given the whole of the supervision to call.
	Around func(context.Context, func(context.Context) error) error
	// Jobs, if set, is the work in place of a command. It starts its processes through Launch.
	Jobs func(context.Context, *zookeeper.Hold) error
}

// ForRecipe returns a supervisor to run by RunRecipe. Of config's member it takes the ID,
// the stop timeout, and as the lease the session timeout.
func ForRecipe(config Config, log *slog.Logger) *Supervisor {
	return &Supervisor{config: config, log: log}
}

// RunRecipe is Run under a recipe.
func (s *Supervisor) RunRecipe(ctx context.Context, recipe Recipe) (int, error) {
	if s.recipe = recipe; recipe.Around == nil {
		return s.run(ctx, s.takeHolds)
	}
	return s.run(ctx, func(ctx context.Context) error { return recipe.Around(ctx, s.takeHolds) })
}

func (s *Supervisor) takeHolds(ctx context.Context) error {
	level := slog.LevelInfo
	if s.recipe.Jobs != nil {
		// A worker's hold is never waited for, and only clutters its log.
		level = slog.LevelDebug
	}
	for {
		s.log.Log(ctx, level, "waiting for its turn")
		hold, err := s.recipe.Acquire(ctx)
		if err != nil {
			return err
		}
		s.log.Log(ctx, level, "holding", "node", hold.Path(), "token", hold.Token())
		outcome := s.runHeld(ctx, hold)
		lost := context.Cause(hold.Context())
		releasing, cancel := context.WithTimeout(context.Background(), guard.CleanUpTimeout)
		released := hold.Release(releasing) == nil
		cancel()
		if lost == nil && outcome.Reason != "" {
			lost = errors.New(outcome.Reason)
		}
		s.log.Info("no longer holding", "reason", cmp.Or(lost, errors.New("told to stop")), "released", released)
		switch {
		case outcome.Leave || s.failure != nil:
			return s.failure
		case ctx.Err() != nil:
			return ctx.Err()
		case !s.recipe.Rejoin:
			return fmt.Errorf("the command was stopped before it had finished: %w", lost)
		}
	}
}

// held is a hold as a lease.
type held struct {
	*zookeeper.Hold
	ctx  context.Context
	stop context.CancelCauseFunc
	over chan struct{}
	// period is how often the guard is told of the deadlines.
	period time.Duration
}

func (h *held) Context() context.Context { return h.ctx }
func (h *held) Done() <-chan struct{}    { return h.over }

func (s *Supervisor) runHeld(leave context.Context, hold *zookeeper.Hold) (outcome baton.Outcome) {
	// The server may have granted a shorter session than was asked for.
	_, left := hold.Left()
	h := &held{Hold: hold, over: make(chan struct{}), period: max(left/32, time.Millisecond)}
	h.ctx, h.stop = context.WithCancelCause(hold.Context())
	defer context.AfterFunc(leave, func() { h.stop(baton.ErrLeaving) })()

	conn, done := s.guard.Load(), make(chan struct{})
	s.announceHold(conn, h)
	var helpers sync.WaitGroup
	helpers.Go(func() { s.relayDeadlines(conn, h, done) })
	helpers.Go(func() { h.watchGuard(conn, done) })
	// Nothing of this hold may reach the guard during the next.
	defer helpers.Wait()
	defer close(done)
	defer h.stop(nil)
	if s.recipe.Jobs != nil {
		outcome = s.workOnJobs(h.ctx, h, func(ctx context.Context) error { return s.recipe.Jobs(ctx, hold) })
	} else {
		outcome = s.runCommand(h.ctx, h)
	}
	// A guard that has failed at the step is gone, and its successor knows nothing of the hold.
	if !conn.Retired() && !conn.Process.HasExited() {
		if _, err := s.perform(h, guard.Request{Kind: guard.RequestFinish, Step: guard.StepStandby}); err != nil {
			outcome.Reason = err.Error()
		}
	}
	return outcome
}

// announceHold returns the time that the hold has left.
func (s *Supervisor) announceHold(conn *guard.Conn, h *held) time.Duration {
	request := termRequest(h, []string{"BATON_ID=" + s.config.Member.ID, "BATON_TOKEN=" + strconv.FormatInt(h.Token(), 10)})
	request.Node = h.Path()
	conn.Send(request)
	return request.Deadlines.Expire - clock.Now()
}

// relayDeadlines keeps the guard's deadlines up to date, until the hold is lost or done is closed.
func (s *Supervisor) relayDeadlines(conn *guard.Conn, h *held, done <-chan struct{}) {
	stopped := h.Hold.Context().Done()
	for left := s.announceHold(conn, h); left > 0; left = s.announceHold(conn, h) {
		select {
		case <-time.After(min(left, h.period)):
		case <-stopped:
			stopped = nil
		case <-done:
			return
		}
		// Jobs end only through the guard, so their drain would wait for ever.
		if s.recipe.Jobs != nil && conn.Silent() {
			break
		}
	}
	close(h.over)
}

// watchGuard gives up the hold if the guard is silent: it could not stop the command if the member died too.
func (h *held) watchGuard(conn *guard.Conn, done <-chan struct{}) {
	for {
		// Not the hold's context, whose end would pass for the guard's silence.
		answering, cancel := context.WithTimeout(context.Background(), 16*h.period)
		err := conn.Ping(answering)
		if cancel(); err != nil {
			h.stop(err)
		}
		select {
		case <-time.After(4 * h.period):
		case <-done:
			return
		}
	}
}
