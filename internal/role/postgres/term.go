//go:build linux || darwin

package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role/postgres/cluster"
	"github.com/baton-ha/baton/internal/role/postgres/server"
	"github.com/baton-ha/baton/internal/supervisor/guard"
	"github.com/baton-ha/baton/internal/support/retry"
)

const (
	// maxBacklog is how much log a candidate may have left to replay. A promotion must fit in a hook's time.
	maxBacklog = 64 << 20
	// rollCallTime is for members to read the store and to register again, beyond a lease.
	rollCallTime = 3 * time.Second
)

const errReplaying = baton.PublicError("its server is still replaying its log")

// tenure is the server's part in one term.
type tenure struct {
	candidate cluster.Candidate
	verdict   cluster.Verdict
	// primary is set once the term has stored a state.
	primary *primary
}

// Progress implements role.Role. It only spares the group a term that would be declined.
func (r *Role) Progress(ctx context.Context) (int64, error) {
	r.probing.Lock()
	defer r.probing.Unlock()
	c, err := r.candidate(ctx, r.probe, r.member.Group().Space(cluster.SpaceName))
	if err != nil {
		return 0, err
	}
	r.mu.Lock()
	if r.view.doubted == editionOf(c.Stored.State) {
		c.Doubt = r.view.doubt
	}
	r.mu.Unlock()
	if _, refusal := c.Decide(); refusal != nil {
		return 0, r.explain(refusal)
	}
	return int64(c.Position), nil
}

func (r *Role) explain(refusal *cluster.Refusal) error {
	if !refusal.Acceptable {
		return baton.PublicError(refusal.Why)
	}
	return baton.PublicError(fmt.Sprintf("%s, or accept the loss: baton accept-loss --group %s --state %v %s",
		refusal.Why, r.member.Group().Name(), refusal.Version, shellWord(r.member.ID())))
}

// candidate gathers the facts. The store is read last, or a state that is merely new would look like one that it has lost.
func (r *Role) candidate(ctx context.Context, session *server.Session, space baton.Space) (c cluster.Candidate, err error) {
	mark := r.server.Mark()
	c = cluster.Candidate{Self: r.self(mark), Known: mark.Known, Pending: mark.Pending, Followed: mark.Followed}
	r.mu.Lock()
	c.Settled = !r.joined.IsZero() && time.Since(r.joined) >= r.lease
	r.mu.Unlock()
	if c.Self.System != "" {
		if c.Position, err = r.position(ctx, session); err != nil {
			return c, err
		}
	}
	if c.Peers, err = r.peers(ctx); err == nil {
		c.Stored, err = cluster.Read(ctx, space)
	}
	return c, err
}

// position returns the end of the server's log.
func (r *Role) position(ctx context.Context, session *server.Session) (end cluster.LSN, err error) {
	var recovery server.Recovery
	err = server.Poll(ctx, 100*time.Millisecond, string(errReplaying), func() (_ bool, err error) {
		// The session may be left from before a restart of the server.
		if recovery, err = session.Recovery(ctx); err != nil {
			recovery, err = session.Recovery(ctx)
		}
		if err != nil {
			return false, fmt.Errorf("%w: %w", baton.PublicError("its server does not answer"), err)
		}
		if recovery.Primary || recovery.Idle || recovery.Received != 0 && recovery.Received-recovery.Replayed < maxBacklog {
			return true, nil
		}
		return false, session.Unblock(ctx)
	})
	switch {
	case err != nil || !recovery.Primary:
		return recovery.End(), err
	case !r.server.Promoted():
		return 0, errRogue
	}
	senders, err := session.Senders(ctx)
	return senders.Flushed, err
}

// Accept implements role.Role. Nobody else can change the state during the term, so what it finds holds until Promote.
func (r *Role) Accept(ctx context.Context, term *baton.Term) error {
	if err := r.claimTurn(ctx); err != nil {
		return err
	}
	t, space := r.term, term.Space(cluster.SpaceName)
	c, err := r.candidate(ctx, r.session, space)
	if err != nil {
		return err
	}
	r.mu.Lock()
	c.Doubt = r.view.doubtIn(c.Stored.State, term.Takeover())
	r.view.doubted, r.view.doubt = editionOf(c.Stored.State), c.Doubt
	r.mu.Unlock()
	verdict, refusal := c.Decide()
	if refusal == nil && verdict.Compared {
		r.log.Info("the store may have lost data, so asking the other members whether there has been a later primary")
		c.RollCall = rand.Text()
		if err := cluster.CallRoll(ctx, space, c.RollCall); err != nil {
			return err
		}
		for deadline := time.Now().Add(min(r.lease, rollCallTime) + rollCallTime); ; {
			if c.Peers, err = r.peers(ctx); err != nil {
				return err
			}
			if verdict, refusal = c.Decide(); refusal == nil || !refusal.Absent || time.Now().After(deadline) || !retry.Sleep(ctx, 50*time.Millisecond) {
				break
			}
		}
	}
	if refusal != nil {
		return r.explain(refusal)
	}
	if c.Self.System == "" {
		if err := r.create(ctx); err != nil {
			return err
		}
		mark := r.server.Mark()
		c.Self.Copy, c.Self.System, verdict.Lossy = mark.Copy, mark.System, true
	}
	t.candidate, t.verdict = c, verdict
	return nil
}

// create makes the group's first cluster, and starts its server as a standby.
func (r *Role) create(ctx context.Context) error {
	if !r.server.Mark().Unused {
		r.log.Info("running initdb, as the group has no data")
		if err := r.server.Create(ctx); err != nil {
			return fmt.Errorf("%w: %w", baton.PublicError("initdb failed; see the member's log"), err)
		}
	}
	if !r.server.Running() {
		if err := r.server.Start(ctx, server.Replication{Synchronous: server.Nobody}); err != nil {
			return r.notStarting(err)
		}
	}
	return server.Poll(ctx, r.patience, string(errStarting), func() (bool, error) {
		if !r.server.Running() {
			return false, r.notStarting(nil)
		}
		return r.session.Open(ctx) == nil, nil
	})
}

// Promote implements role.Role. The state is stored only here, after every hook that could still decline the term.
func (r *Role) Promote(ctx context.Context, term *baton.Term) error {
	t := r.term
	recovery, err := r.session.Recovery(ctx)
	if err != nil {
		return err
	}
	if !recovery.Primary {
		// With no primary to wait for, the server acts on the promotion at once.
		if recovery, err = r.detach(ctx, r.patience); err != nil {
			return err
		}
		t.candidate.Position = recovery.Replayed
	}
	if t.verdict.Lossy {
		if t.candidate.Self.Timeline, err = r.session.Timeline(ctx); err != nil {
			return err
		}
	}
	if consent := t.verdict.Consent; consent != nil {
		r.log.Warn("promoting a server that may lack commits, as an operator has accepted the loss", "by", consent.Note.By)
	}
	state := t.candidate.Succeed(t.verdict, term.Token(), recovery.Primary)
	state.Loss, state.Address, state.Reading.At = term.Takeover().Loss, r.member.Config().Address, time.Now()
	if err := cluster.Write(ctx, term.Space(cluster.SpaceName), state); err != nil {
		return err
	}
	// Nothing acts on a state before the folder has it too, so a loss of the store cannot hide a promotion.
	if err := r.server.Remark(func(m *server.Mark) { m.Known, m.Pending, m.Followed, m.Unused = state, nil, state.Promotion(), false }); err != nil {
		return err
	}
	t.primary = newPrimary(r, term, state, t.verdict.Base)
	if err := r.promote(ctx, term, state, recovery.Primary); err != nil {
		return err
	}
	// Commits wait until then anyway. If a later hook fails, a standby that has followed can still take over.
	select {
	case <-t.primary.start():
	case <-ctx.Done():
	}
	return nil
}

func (r *Role) promote(ctx context.Context, term *baton.Term, state *cluster.State, running bool) error {
	settings := server.Replication{Synchronous: server.Nobody, Promotion: state.Promotion()}
	// From its first step on, the guard owes the demotion. It also refuses a step once the term is over,
	// so a member that was frozen here cannot promote the server after the guard has demoted it.
	step := guard.Command{Path: r.server.Path("pg_ctl"), Args: []string{"pg_ctl", "promote", "--silent", "--no-wait", "-D", r.server.Dir}}
	if running {
		r.log.Info("taking over the primary that was left running")
		settings.Synchronous, step = r.server.Configured().Synchronous, guard.Shell(":")
	} else {
		r.logFailure("cannot make the replication slots", r.session.KeepSlots(ctx, r.slots(state), false))
	}
	if settings != r.server.Configured() {
		if err := r.session.Apply(ctx, settings); err != nil {
			return err
		}
	}
	if err := r.server.SetPromoted(); err != nil {
		return err
	}
	if err := r.runner.RunStep(term, step); err != nil {
		return err
	}
	err := server.Poll(ctx, r.member.Config().HookTimeout, "its server did not finish the promotion", func() (bool, error) {
		recovery, err := r.session.Recovery(ctx)
		return recovery.Primary, err
	})
	if err != nil {
		return err
	}
	// If anything else starts this folder, as after a reboot, it must not get a primary.
	return errors.Join(r.server.StartAsStandby(), r.server.Remark(func(m *server.Mark) { m.WasPrimary, m.Incomplete = true, false }))
}

// Demote implements role.Role. The guard has run DemotionCommand before this, so what is left is to
// store where the log ends. Any standby that has it all can then be promoted.
func (r *Role) Demote(ctx context.Context, term *baton.Term) error {
	if r.term == nil || r.term.primary == nil || r.term.primary.term != term {
		return nil
	}
	p := r.term.primary
	if p.stop(); r.server.Running() || term.Check() != nil || !r.server.Mark().WasPrimary {
		return nil //nolint:nilerr // A term that is over can store nothing.
	}
	control, err := r.server.Control(ctx)
	if err == nil && control.ShutDown {
		err = p.update(ctx, func(s *cluster.State) { s.Stopped = control.Checkpoint })
	}
	r.logFailure("cannot store where the log ends, so only the synchronous standby may take over", err)
	return nil
}

// endTerm gives the server back to the standby's loop.
func (r *Role) endTerm(_ *baton.Term, outcome baton.Outcome) baton.Outcome {
	if t := r.term; t != nil {
		if t.primary != nil {
			t.primary.stop()
		}
		r.term, r.standby = nil, standby{}
		<-r.turn
	}
	r.mu.Lock()
	r.claimed = false
	r.mu.Unlock()
	wake(r.restep)
	return outcome
}

// claimTurn takes the server from the standby's loop, which may be waiting for a dead primary.
func (r *Role) claimTurn(ctx context.Context) error {
	r.mu.Lock()
	if r.claimed = true; r.interrupt != nil {
		r.interrupt(errClaimed)
	}
	r.mu.Unlock()
	select {
	case r.turn <- struct{}{}:
		r.term = new(tenure)
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// slots returns those that the server keeps for the other members, with how far each has come.
func (r *Role) slots(state *cluster.State) map[string]cluster.LSN {
	slots := make(map[string]cluster.LSN)
	for _, m := range state.Members {
		if position := state.Reading.Standbys[m.ID]; m.ID != r.member.ID() {
			if m.ID == state.Primary.ID {
				position = state.Reading.Flushed
			}
			slots[cluster.Slot(m.ID)] = position
		}
	}
	return slots
}
