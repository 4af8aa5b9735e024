//go:build linux || darwin

package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role/postgres/cluster"
	"github.com/baton-ha/baton/internal/role/postgres/server"
	"github.com/baton-ha/baton/internal/support/retry"
)

const (
	standbyTick, eagerTick = 250 * time.Millisecond, 25 * time.Millisecond
	// eagerFor is how long the loop hurries after a start or a new primary.
	eagerFor = 2 * time.Second
	// reconnectTime is how long the server is left to reconnect by itself.
	reconnectTime = 3 * time.Second
	// staleAfter is how long a standby may go without streaming from a primary before its reads are too old to serve.
	staleAfter = 5 * time.Second
	// stuckAfter is how long a server may take no connections before more than patience is tried.
	stuckAfter = 10 * time.Second
)

const (
	errStarting = baton.PublicError("its server is starting")
	errRogue    = baton.PublicError("its server was made a primary, and not by baton")
	errDenied   = baton.PublicError("its server refuses the user postgres; check --password-file and pg_hba.conf")
)

var errClaimed = errors.New("the member has taken the role")

// standby is what the standby's loop remembers from step to step.
type standby struct {
	// started is the last start of the server. failures counts those since it last took connections.
	started  time.Time
	failures int
	// news is when the promotion was first seen.
	promotion int64
	news      time.Time
	// attached is when the server was last pointed at the primary, and current when it last streamed or had nobody to stream from.
	attached, current time.Time
	slotsKept         time.Time
	repair            repair
}

// keepStandby runs the server between terms, until ctx is done.
func (r *Role) keepStandby(ctx context.Context) {
	for ctx.Err() == nil {
		state := r.member.State()
		tick := standbyTick
		if state.Joined {
			tick = r.takeTurn(ctx, state)
		}
		// The state changes with each renewal, so only a member that has yet to join waits for that.
		changed := state.Changed
		if state.Joined {
			changed = nil
		}
		select {
		case <-r.restep:
		case <-changed:
		case <-time.After(tick):
		case <-ctx.Done():
		}
	}
}

// takeTurn takes one step unless a term has the server, and returns the time until the next.
func (r *Role) takeTurn(ctx context.Context, member baton.State) time.Duration {
	if r.server.Mark().HandsOff != member.HandsOff {
		r.logFailure("cannot note the hands-off pause", r.server.Remark(func(m *server.Mark) { m.HandsOff = member.HandsOff }))
	}
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	r.mu.Lock()
	if r.interrupt = interrupt; r.joined.IsZero() {
		r.joined = time.Now()
	}
	claimed := r.claimed
	r.mu.Unlock()
	if claimed || r.foreign() != nil {
		return standbyTick
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	default:
		return standbyTick
	}
	if err := r.step(ctx, member); ctx.Err() == nil {
		r.setTrouble(err)
	}
	if s := &r.standby; !r.readable.Load() && min(time.Since(s.started), time.Since(s.news)) < eagerFor {
		return eagerTick
	}
	return standbyTick
}

func (r *Role) setTrouble(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil {
		r.readable.Store(false)
	}
	if err != nil && public(err) != public(r.trouble) && !errors.Is(err, errStarting) && !errors.As(err, new(working)) {
		r.log.Warn("the server is not fit", "error", err)
	}
	r.trouble = err
}

// step brings the server closer to following the primary. It returns why that is not fit to be promoted, or to serve reads.
func (r *Role) step(ctx context.Context, member baton.State) error {
	state, s := r.newest(), &r.standby
	if state != nil && state.Promotion() != s.promotion {
		s.promotion, s.news, s.attached, s.repair = state.Promotion(), time.Now(), time.Time{}, repair{}
	}
	if state == nil || member.Other == nil || member.Other.ID != state.Primary.ID || s.current.IsZero() {
		s.current = time.Now()
	}
	if r.server.Promoted() {
		if r.readable.Store(false); member.HandsOff && r.server.Running() {
			return nil
		}
		if err := r.server.Demote(ctx, r.patience); err != nil {
			return err
		}
	}
	if err := r.server.FinishSwap(); err != nil {
		return err
	}
	if mark := r.server.Mark(); mark.Unused && state != nil && state.System != mark.System {
		if err := r.server.Stop(ctx, r.patience); err != nil {
			return err
		}
		return r.server.Discard()
	}
	if !r.server.HasData() {
		if r.readable.Store(false); state == nil {
			return nil
		}
		return r.mend(ctx, state, cluster.Clone)
	}
	if !r.server.Running() {
		if err := r.restart(ctx, state); err != nil {
			return err
		}
	}
	recovery, err := r.session.Recovery(ctx)
	switch {
	case server.IsStarting(err):
		return r.helpStart(ctx, state, errStarting)
	case server.IsDenied(err):
		return fmt.Errorf("%w: %w", errDenied, err)
	case err != nil && time.Since(s.started) < eagerFor:
		return errStarting
	case err != nil:
		return fmt.Errorf("%w: %w", baton.PublicError("its server does not answer"), err)
	case recovery.Primary:
		return r.stopRogue(ctx)
	case recovery.Paused:
		return r.unpause(ctx)
	}
	if s.failures = 0; r.server.Mark().Incomplete {
		if err := r.server.Remark(func(m *server.Mark) { m.Incomplete = false }); err != nil {
			return err
		}
	}
	return r.follow(ctx, state, recovery)
}

// restart starts a server that is not running, with longer pauses as that keeps failing.
func (r *Role) restart(ctx context.Context, state *cluster.State) error {
	s := &r.standby
	r.readable.Store(false)
	if s.failures > 0 && time.Since(s.started) < min(time.Duration(s.failures)*time.Second, stuckAfter) {
		return r.helpStart(ctx, state, r.notStarting(nil))
	}
	r.session.Close()
	r.log.Info("starting the server as a standby", "log", r.server.LogFile())
	s.started, s.attached = time.Now(), time.Time{}
	s.failures++
	settings := server.Replication{Synchronous: server.Nobody}
	if mark := r.server.Mark(); mark.Incomplete && state != nil && mark.Followed == state.Promotion() {
		// It may need the primary's log to become consistent.
		settings, s.attached = r.following(state), time.Now()
	}
	if err := r.server.Start(ctx, settings); err != nil {
		return r.notStarting(err)
	}
	return nil
}

func (r *Role) notStarting(err error) error {
	if errors.As(err, new(server.Refusal)) {
		return err
	}
	return errors.Join(baton.PublicError("its server does not start; see "+r.server.LogFile()), err, errors.New(r.server.LastFailure()))
}

// helpStart is for a server that takes no connections. It may lack log that only the primary has, or have diverged from that.
// It returns why the server is not fit.
func (r *Role) helpStart(ctx context.Context, state *cluster.State, why error) error {
	s, mark := &r.standby, r.server.Mark()
	if state == nil || time.Since(s.started) < eagerFor && s.failures < 2 {
		return why
	}
	if state.Primary == r.self(mark).Server() {
		if !mark.WasPrimary || time.Since(s.started) < stuckAfter || !r.server.Running() {
			return why
		}
		// The log of a crashed primary may lack what a standby needs to allow queries. A shutdown checkpoint has it.
		r.log.Info("recovering in single-user mode, as the server takes no connections yet")
		if err := r.server.Stop(ctx, r.patience); err != nil {
			return err
		}
		s.failures = 0
		return errors.Join(why, r.server.RecoverAlone(ctx))
	}
	primary := r.server.Remote(state.Address)
	defer primary.Close()
	control, err := r.server.Control(ctx)
	if err != nil {
		return errors.Join(why, err)
	}
	way, err := r.compare(ctx, primary, state, control.Timeline, control.Reached, false)
	if err != nil {
		return errors.Join(why, err)
	}
	if way == cluster.Follow && mark.Incomplete {
		// A clone that does not start would not be mended by another.
		if lost, _ := primary.SlotLost(ctx, cluster.Slot(r.member.ID())); lost || mark.Rewound && s.failures > 3 && !r.server.Running() {
			way = cluster.Clone
		}
	}
	if way != cluster.Follow {
		return r.mend(ctx, state, way)
	}
	// Its log may go further than the control file says. That is looked at again once it takes connections.
	if r.server.Running() && r.server.Configured() != r.following(state) && (mark.Incomplete || state.Supersedes(mark.Followed)) {
		return errors.Join(why, primary.ClaimSlot(ctx, cluster.Slot(r.member.ID())), r.server.Reconfigure(ctx, r.following(state)))
	}
	return why
}

// stopRogue stops a server that somebody has promoted by hand. Whatever it has acknowledged is nowhere else.
func (r *Role) stopRogue(ctx context.Context) error {
	r.log.Error("stopping the server, which was made a primary outside a term")
	if err := r.server.Disown(); err != nil {
		return err
	}
	return errors.Join(errRogue, r.server.Stop(ctx, r.patience))
}

// unpause restarts a server whose replay has stopped because the primary has raised a limit.
func (r *Role) unpause(ctx context.Context) error {
	control, err := r.server.Control(ctx)
	if err != nil {
		return err
	}
	limits, err := r.session.Limits(ctx)
	for name, own := range limits {
		if own < control.Limits[name] {
			r.log.Info("restarting the server, as the primary has raised a setting", "setting", name)
			return errors.Join(errStarting, r.server.Stop(ctx, r.patience))
		}
	}
	return errors.Join(baton.PublicError("its server's replay is paused; run SELECT pg_wal_replay_resume()"), err)
}

// following returns the settings with which the server streams from a state's primary.
func (r *Role) following(state *cluster.State) server.Replication {
	name := r.self(r.server.Mark()).Server().Name()
	return server.Replication{Upstream: r.server.Conninfo(state.Address, name), Slot: cluster.Slot(r.member.ID()), Synchronous: server.Nobody}
}

// follow points a server that takes connections at the primary, unless it streams from that already.
func (r *Role) follow(ctx context.Context, state *cluster.State, recovery server.Recovery) error {
	s, mark := &r.standby, r.server.Mark()
	if state == nil || state.Primary.ID == r.member.ID() {
		r.readable.Store(state != nil && state.Primary.Copy == mark.Copy)
		return nil
	}
	follows := mark.Followed == state.Promotion()
	if follows && recovery.Streaming && r.server.Configured() == r.following(state) {
		s.current, s.repair = time.Now(), repair{}
		r.readable.Store(true)
		if time.Since(s.slotsKept) >= cluster.BeatInterval {
			s.slotsKept = time.Now()
			r.timeline.Store(max(state.Reading.Timeline, 1))
			r.warn("slots", public(r.session.KeepSlots(ctx, r.slots(state), true)))
		}
		return nil
	}
	r.readable.Store(follows && time.Since(s.current) < staleAfter && (r.readable.Load() || r.member.State().Other == nil))
	var err error
	if time.Since(s.attached) >= reconnectTime {
		err = r.attach(ctx, state)
	}
	switch {
	case errors.As(err, new(mending)):
		return err
	case time.Since(s.current) < staleAfter:
		return nil
	case server.IsDenied(err):
		return fmt.Errorf("%w: %w", baton.PublicError("the primary refuses its login; check --password-file, and the primary's pg_hba.conf"), err)
	}
	return errors.Join(err, baton.PublicError("its server does not stream from "+state.Primary.ID+" at "+state.Address))
}

// attach compares the server's log with the primary's, and has it stream if it can.
func (r *Role) attach(ctx context.Context, state *cluster.State) error {
	// A primary that is out of reach must not keep the loop from the next one.
	ctx, cancel := r.whileNewest(ctx, state)
	defer cancel()
	primary := r.server.Remote(state.Address)
	defer primary.Close()
	if err := primary.Confirm(ctx, state); err != nil {
		return err
	}
	// The log must not grow between the comparison and the change of primaries.
	recovery, err := r.detach(ctx, reconnectTime)
	if err != nil {
		return err
	}
	timeline, err := r.session.Timeline(ctx)
	if err != nil {
		return err
	}
	r.timeline.Store(timeline)
	way, err := r.compare(ctx, primary, state, timeline, recovery.Replayed, true)
	if err != nil {
		return err
	} else if way != cluster.Follow {
		return r.mend(ctx, state, way)
	}
	if err := primary.ClaimSlot(ctx, cluster.Slot(r.member.ID())); err != nil {
		return err
	}
	if err := r.server.Remark(func(m *server.Mark) { m.Followed, m.WasPrimary = state.Promotion(), false }); err != nil {
		return err
	}
	r.log.Info("following the primary", "primary", state.Primary.ID, "address", state.Address)
	r.standby.attached = time.Now()
	return r.session.Apply(ctx, r.following(state))
}

// compare says how the folder can rejoin. Unless exact is set, its log may go on after end.
func (r *Role) compare(ctx context.Context, primary *server.Session, state *cluster.State, timeline uint32, end cluster.LSN, exact bool) (cluster.Rejoin, error) {
	if err := primary.Confirm(ctx, state); err != nil {
		return 0, err
	}
	theirs, err := primary.Log(ctx)
	if err != nil {
		return 0, err
	}
	if !exact {
		theirs.Oldest = 0
	}
	history, err := r.server.History()
	return state.Rejoin(r.server.Mark().Followed, cluster.Log{History: history, Timeline: timeline, End: end}, theirs), err
}

// detach returns once the server streams from nobody, and has replayed all that it has.
func (r *Role) detach(ctx context.Context, limit time.Duration) (recovery server.Recovery, err error) {
	r.standby.attached = time.Time{}
	if err := r.session.Apply(ctx, server.Replication{Synchronous: server.Nobody}); err != nil {
		return recovery, err
	}
	err = server.Poll(ctx, limit, string(errReplaying), func() (_ bool, err error) {
		if recovery, err = r.session.Recovery(ctx); err == nil && !recovery.Idle {
			err = r.session.Unblock(ctx)
		}
		return recovery.Idle, err
	})
	return recovery, err
}

// whileNewest returns a context that ends when another primary has been promoted.
func (r *Role) whileNewest(ctx context.Context, state *cluster.State) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for retry.Sleep(ctx, eagerTick) {
			if newest := r.newest(); newest == nil || newest.Promotion() != state.Promotion() {
				return
			}
		}
	}()
	return ctx, cancel
}
