//go:build linux || darwin

package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role/postgres/cluster"
	"github.com/baton-ha/baton/internal/role/postgres/server"
)

// maxRepairPause is the longest wait after a failure, each of which may have cost the primary a checkpoint and a copy.
const maxRepairPause = time.Minute

// repair is what has been tried since the server last streamed from the present primary.
type repair struct {
	rewound bool
	pause   time.Duration
	retryAt time.Time
	failure error
}

// mending is an error that makes the member unfit at once, because its data needs work.
type mending struct{ error }

func (m mending) Unwrap() error { return m.error }

// working is for work that is under way, and so is no fault to log.
type working struct{ mending }

// mend rewinds the folder or clones it anew. It never returns nil, as the server has yet to start.
func (r *Role) mend(ctx context.Context, state *cluster.State, way cluster.Rejoin) error {
	m, primary := &r.standby.repair, state.Primary.ID
	// A server that has no term may be about to be replaced by one with less than this folder has.
	if other := r.member.State().Other; other == nil || other.ID != primary {
		if r.server.HasData() {
			return errors.New("its data has diverged from that of a primary that has no term")
		}
		return mending{baton.PublicError("it is empty, and waits for a primary to clone")}
	}
	if time.Now().Before(m.retryAt) {
		return mending{m.failure}
	}
	switch mark := r.server.Mark(); {
	case !r.server.HasData():
		way = cluster.Clone
	case mark.Incomplete && !state.Supersedes(mark.Followed):
		// How far its log goes is not known.
		way = cluster.CloneAndKeep
	case way == cluster.Rewind && m.rewound:
		way = cluster.Clone
	}
	doing := "cloning " + primary
	if way == cluster.Rewind {
		doing = "rewinding its data to follow " + primary
	}
	ctx, cancel := r.whileNewest(ctx, state)
	defer cancel()
	session := r.server.Remote(state.Address)
	defer session.Close()
	source := server.Source{
		Address: state.Address, Slot: cluster.Slot(r.member.ID()), System: state.System, Promotion: state.Promotion(),
		Confirm: func(ctx context.Context) error {
			// A connection that has been idle for hours may have been dropped.
			session.Close()
			return session.Confirm(ctx, state)
		},
	}
	if err := source.Confirm(ctx); server.IsDenied(err) {
		return mending{errors.Join(baton.PublicError("the primary refuses its login; check --password-file, and the primary's pg_hba.conf"), err)}
	} else if err != nil {
		return mending{errors.Join(baton.PublicError("it needs a copy of the data of "+primary+", whose server does not answer at "+state.Address), err)}
	}
	if err := r.server.CheckReplaceable(); err != nil && way != cluster.Rewind {
		return mending{err}
	}
	if r.log.Info(doing); way == cluster.CloneAndKeep {
		r.log.Warn("the old data may hold commits that the primary lacks, and will be kept aside")
	}
	r.setTrouble(working{mending{baton.PublicError("it is " + doing)}})
	err := r.copyFrom(ctx, session, source, way)
	r.standby.failures = 0
	// A repair that has worked may still leave a server that cannot stream.
	m.pause = min(max(2*m.pause, time.Second), maxRepairPause)
	m.retryAt, m.failure = time.Now().Add(m.pause), errStarting
	if err != nil {
		m.failure = errors.Join(baton.PublicError(doing+" failed; see the member's log"), err)
	}
	wake(r.restep)
	wake(r.reread)
	return mending{m.failure}
}

func (r *Role) copyFrom(ctx context.Context, primary *server.Session, source server.Source, way cluster.Rejoin) error {
	if err := r.server.Stop(ctx, r.patience); err != nil {
		return err
	}
	if err := primary.ClaimSlot(ctx, source.Slot); err != nil {
		return err
	}
	if way != cluster.Rewind {
		return r.server.Clone(ctx, source, way == cluster.CloneAndKeep)
	}
	// Until its first checkpoint, the primary's control file shows pg_rewind the old timeline.
	if err := primary.Checkpoint(ctx); err != nil {
		return err
	}
	r.standby.repair.rewound = true
	return r.server.Rewind(ctx, source)
}
