//go:build linux || darwin

package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role/postgres/cluster"
	"github.com/baton-ha/baton/internal/role/postgres/server"
	"github.com/baton-ha/baton/internal/support/retry"
)

const (
	primaryTick, hurriedTick = 100 * time.Millisecond, 10 * time.Millisecond
	// forgetAfter is how long a member may be away before it loses its slot, and is no longer waited for after a loss of the store.
	forgetAfter = time.Hour
	// aloneWarningAfter keeps a change of standbys out of the status.
	aloneWarningAfter = 3 * time.Second
)

// unfit is a reason to give up the role at once.
type unfit string

func (e unfit) Error() string      { return string(e) }
func (unfit) Is(target error) bool { return target == baton.ErrUnhealthy }

const errNotStored = unfit("the state of replication could not be stored")

// primary looks after the server for the rest of a term.
type primary struct {
	*Role
	term  *baton.Term
	space baton.Space
	// state is the last that was stored. seq is the last that may have been.
	state *cluster.State
	seq   int64
	// former is the ID of the primary before this one.
	former string

	cancel context.CancelFunc
	done   chan struct{}
	began  time.Time

	chooser cluster.Chooser
	// chosen is the standby that commits wait for. The state may not name it yet, or any more.
	chosen    cluster.Server
	chosenAt  time.Time
	retryAt   time.Time
	others    []cluster.Peer
	listedAt  time.Time
	lastSeen  map[string]time.Time
	lastBeat  time.Time
	lastError string
	// weakened is a setting under which an acknowledged commit may not have reached the standby.
	weakened error
	// overruled is set while the user's synchronous_standby_names counts, or would after a reload.
	overruled bool
}

func newPrimary(r *Role, term *baton.Term, state, base *cluster.State) *primary {
	p := &primary{
		Role: r, term: term, space: term.Space(cluster.SpaceName), state: state, chosen: state.Sync, lastSeen: make(map[string]time.Time),
		chooser: cluster.Chooser{Stall: max(r.lease, time.Second), Grace: min(r.lease/4, time.Second)},
	}
	if base != nil {
		p.former = base.Primary.ID
	}
	return p
}

// start returns a channel that is closed once commits no longer wait for a first standby.
func (p *primary) start() <-chan struct{} {
	open := make(chan struct{})
	ctx, cancel := context.WithCancel(p.term.Context())
	p.cancel, p.done, p.began, p.chosenAt = cancel, make(chan struct{}), time.Now(), time.Now()
	go func() {
		defer close(p.done)
		opened := sync.OnceFunc(func() {
			close(open)
			p.prune(ctx)
		})
		defer opened()
		p.run(ctx, opened)
	}()
	return open
}

// stop may be called again.
func (p *primary) stop() {
	if p.cancel != nil {
		p.cancel()
		<-p.done
	}
	for _, topic := range []string{"alone", "async", "role setting", "slots"} {
		p.warn(topic, "")
	}
}

func (p *primary) run(ctx context.Context, opened func()) {
	for {
		hurry, err := p.step(ctx)
		if ctx.Err() != nil {
			return
		}
		if cause := p.fatal(ctx, err); cause != nil {
			p.log.Error("giving up the role", "error", errors.Join(cause, err))
			p.term.Resign(cause)
			return
		}
		if err != nil && err.Error() != p.lastError {
			p.log.Warn("cannot manage replication", "error", err)
		}
		if p.lastError = fmt.Sprint(err); !hurry {
			opened()
		}
		retry.Sleep(ctx, map[bool]time.Duration{true: hurriedTick, false: primaryTick}[hurry])
	}
}

func (p *primary) prune(ctx context.Context) {
	if err := cluster.Prune(ctx, p.space); ctx.Err() == nil {
		p.logFailure("cannot delete old states from the store", err)
	}
}

// fatal returns why the term cannot go on after a step, if it cannot.
func (p *primary) fatal(ctx context.Context, err error) error {
	switch {
	case !p.server.Running():
		return unfit("its server has stopped")
	case errors.Is(err, errNotStored):
		return errNotStored
	case err == nil:
		return nil
	}
	if recovery, err := p.session.Recovery(ctx); err == nil && !recovery.Primary {
		return unfit("its server was restarted, and so is a standby")
	}
	return nil
}

// update stores a new version of the state. After a failure it is unknown what the store holds, so the term must end.
func (p *primary) update(ctx context.Context, change func(*cluster.State)) error {
	next := *p.state
	p.seq++
	next.Seq = p.seq
	change(&next)
	// The folder must know of any member that the store may let succeed this one.
	err := p.server.Remark(func(m *server.Mark) { m.Pending = &next })
	if err == nil {
		err = cluster.Write(ctx, p.space, &next)
	}
	if err == nil {
		err = p.server.Remark(func(m *server.Mark) { m.Known, m.Pending = &next, nil })
	}
	if err != nil {
		return errors.Join(errNotStored, err)
	}
	p.state = &next
	return nil
}

// step reports whether commits are waiting for a first standby.
func (p *primary) step(ctx context.Context) (hurry bool, err error) {
	senders, err := p.session.Senders(ctx)
	if err != nil {
		return false, err
	}
	if time.Since(p.listedAt) >= cluster.BeatInterval/2 || senders.Synchronous == server.Nobody {
		if err := p.listMembers(ctx); err != nil {
			return false, err
		}
	}
	if time.Since(p.lastBeat) >= cluster.BeatInterval {
		if err := p.beat(ctx, senders); err != nil {
			return false, err
		}
	}
	return p.steer(ctx, senders)
}

// listMembers brings the state's members up to date, and with them the choice of asynchronous replication.
func (p *primary) listMembers(ctx context.Context) (err error) {
	if p.others, err = p.peers(ctx); err != nil {
		return err
	}
	p.listedAt = time.Now()
	present := append(slices.Clip(p.others), p.self(p.server.Mark()))
	for _, peer := range present {
		p.lastSeen[peer.ID] = p.listedAt
	}
	members := slices.DeleteFunc(cluster.WithPeers(p.state.Members, present), func(m cluster.Member) bool {
		// One that streams is there, whatever has become of its baton.
		_, streams := p.state.Reading.Standbys[m.ID]
		return !streams && m.ID != p.chosen.ID && min(time.Since(p.began), time.Since(p.lastSeen[m.ID])) > forgetAfter
	})
	maxLag := cluster.AgreedLag(members)
	var disagreement string
	if maxLag == 0 && slices.ContainsFunc(members, func(m cluster.Member) bool { return m.MaxLag > 0 }) {
		disagreement = "replication stays synchronous, as only some members have --async-max-lag"
	}
	p.warn("async", disagreement)
	if slices.Equal(members, p.state.Members) && maxLag == p.state.MaxLag {
		return nil
	}
	p.lastBeat = time.Time{}
	return p.update(ctx, func(s *cluster.State) { s.Members, s.MaxLag = members, maxLag })
}

// beat stores a reading, and does the chores.
func (p *primary) beat(ctx context.Context, senders server.Senders) error {
	p.lastBeat = time.Now()
	p.timeline.Store(senders.Timeline)
	next := *p.state
	reading := &next.Reading
	reading.Beat++
	reading.At, reading.Timeline, reading.Flushed, reading.Standbys = p.lastBeat, senders.Timeline, senders.Flushed, make(map[string]cluster.LSN)
	for _, sender := range senders.All {
		for _, m := range next.Members {
			if sender.Streaming && cluster.Names(sender.Name, m.ID) {
				reading.Standbys[m.ID] = sender.Flushed
			}
		}
		if sender.Streaming && sender.Name == next.Sync.Name() {
			reading.Floor = max(reading.Floor, min(sender.Replayed, sender.Flushed))
		}
	}
	if err := cluster.Write(ctx, p.space, &next); err != nil {
		return errors.Join(errNotStored, err)
	}
	p.state = &next

	refusal, err := p.session.CheckRoles(ctx)
	if err != nil {
		return err
	}
	settings, _ := p.server.CheckSettings() // Others report what is wrong with the files.
	p.weakened, p.overruled = refusal, settings.OverrulesBaton()
	p.warn("role setting", public(refusal))
	p.warn("slots", public(p.session.KeepSlots(ctx, p.slots(p.state), false)))
	var alone string
	if p.state.Sync == (cluster.Server{}) && p.state.MaxLag == 0 && time.Since(p.chosenAt) > aloneWarningAfter {
		alone = "no standby is sure to have every commit, so nobody can take over without a loss"
	}
	p.warn("alone", alone)
	return nil
}
