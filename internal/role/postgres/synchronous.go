//go:build linux || darwin

package postgres

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/role/postgres/cluster"
	"github.com/baton-ha/baton/internal/role/postgres/server"
)

var none cluster.Server

func settingFor(standby cluster.Server) string {
	if standby == none {
		return ""
	}
	return standby.Name()
}

// steer keeps a synchronous standby if there is one to be had. It reports whether commits are waiting for a first one.
func (p *primary) steer(ctx context.Context, senders server.Senders) (waiting bool, err error) {
	wanted := p.chooser.Choose(time.Since(p.began), senders.Flushed, senders.All, p.others, p.chosen)
	if p.state.MaxLag > 0 || wanted != p.chosen && time.Now().Before(p.retryAt) {
		wanted = none
	}
	inForce := senders.Synchronous == settingFor(p.chosen)
	if p.overruled || p.weakened != nil || !inForce {
		if err := p.name(ctx, none); err != nil || p.overruled {
			return false, err
		}
	}
	switch {
	case wanted == none && senders.Synchronous == server.Nobody && p.expectsStandby():
		return true, nil
	case wanted == p.chosen && inForce && (p.state.Sync == wanted || p.weakened != nil):
		return false, nil //nolint:nilerr // A weakened setting is a state, and no failure.
	}
	// A standby goes quiet too when the primary is what has failed, and it is then the one to promote.
	if p.state.Sync != none {
		if err := p.server.Answers(ctx); err != nil {
			return false, err
		}
	}
	if err := p.name(ctx, none); err != nil {
		return false, err
	}
	p.chosenAt = time.Now()
	if wanted == none {
		p.log.Info("committing without a synchronous standby")
		return false, p.waitFor(ctx, none)
	}
	if err := p.synchronize(ctx, wanted, senders.Synchronous == ""); err != nil {
		// This also comes after the term, as hands may be off: the server must not be left waiting for nobody.
		p.retryAt = time.Now().Add(p.chooser.Stall)
		return false, errors.Join(err, p.waitFor(context.WithoutCancel(ctx), none))
	}
	if p.weakened != nil {
		return false, nil //nolint:nilerr // The store must then name no standby.
	}
	return false, p.name(ctx, wanted)
}

// expectsStandby reports whether a new primary should hold back its first commits a little longer.
func (p *primary) expectsStandby() bool {
	return p.state.MaxLag == 0 && time.Since(p.began) < min(p.lease/2, time.Second) &&
		slices.ContainsFunc(p.others, func(peer cluster.Peer) bool { return peer.ID != p.former && peer.System != "" })
}

// name stores the synchronous standby.
func (p *primary) name(ctx context.Context, standby cluster.Server) error {
	if p.state.Sync == standby {
		return nil
	}
	if err := p.update(ctx, func(s *cluster.State) { s.Sync = standby }); err != nil {
		return err
	}
	if standby != none {
		p.log.Info("a standby is synchronous", "standby", standby.ID)
		p.prune(ctx)
		p.lastBeat = time.Time{}
	}
	return nil
}

// waitFor changes whom commits wait for. The state must name nobody.
func (p *primary) waitFor(ctx context.Context, standby cluster.Server) error {
	p.chosen = standby
	return p.session.Apply(ctx, server.Replication{Synchronous: settingFor(standby), Promotion: p.state.Promotion()})
}

// synchronize returns nil once a standby has every commit that was acknowledged, and no other can be without it.
//
// A reload reaches each process in its own time. Until the checkpointer has seen it, commits do not wait at all,
// whatever pg_stat_replication says. Only a commit that is seen waiting shows that, so for a moment all wait for nobody.
func (p *primary) synchronize(ctx context.Context, standby cluster.Server, alone bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, p.chooser.Stall, errors.New("the standby "+standby.ID+" did not become synchronous in time"))
	defer cancel()
	probe := p.server.Local()
	if err := probe.Open(ctx); err != nil {
		return err
	}
	pid, result := probe.Commit(ctx)
	defer func() {
		cancel()
		<-result //nolint:errcheck // It has just been cancelled.
		probe.Close()
	}()
	// again begins another commit if the last has ended.
	again := func() (ended bool, err error) {
		select {
		case err = <-result:
			pid, result = probe.Commit(ctx)
			return true, err
		default:
			return false, nil
		}
	}
	await := func(done func() (bool, error)) error {
		if err := server.Poll(ctx, time.Hour, "", done); err != nil {
			return errors.Join(err, context.Cause(ctx))
		}
		return nil
	}
	// A wait that is left from an earlier setting would prove nothing.
	if alone {
		if err := await(again); err != nil {
			return err
		}
	}
	if err := p.session.Apply(ctx, server.Replication{Synchronous: server.Nobody, Promotion: p.state.Promotion()}); err != nil {
		return err
	}
	err := await(func() (bool, error) {
		if _, err := again(); err != nil {
			return false, err
		}
		senders, err := p.session.Senders(ctx)
		if err != nil || slices.ContainsFunc(senders.All, func(s cluster.Sender) bool { return s.Counts }) {
			return false, err
		}
		return p.session.Waits(ctx, pid)
	})
	if err != nil {
		return err
	}
	// Whatever was acknowledged without the standby is now on the primary's disk.
	before, err := p.session.Senders(ctx)
	if err == nil {
		err = p.waitFor(ctx, standby)
	}
	if err != nil {
		return err
	}
	err = await(func() (bool, error) {
		senders, err := p.session.Senders(ctx)
		return slices.ContainsFunc(senders.All, func(s cluster.Sender) bool {
			return s.Name == standby.Name() && s.Counts && s.Streaming && s.Flushed >= before.Flushed
		}), err
	})
	if err != nil {
		return err
	}
	// Waiting commits are released only when the standby next reports. With all clients waiting, there is nothing new to report on.
	return p.session.WriteLog(ctx)
}
