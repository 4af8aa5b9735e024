//go:build linux || darwin

package postgres

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/role/postgres/cluster"
	"github.com/baton-ha/baton/internal/role/postgres/server"
	"github.com/baton-ha/baton/internal/support/retry"
)

// clockSlack is how far another member's clock may be ahead of this one's.
const clockSlack = time.Minute

// edition tells one write of the state from another.
type edition struct {
	cluster.Version
	beat int64
}

func editionOf(s *cluster.State) edition {
	if s == nil {
		return edition{}
	}
	return edition{s.Version, s.Reading.Beat}
}

// view is what the member last read of the store.
type view struct {
	cluster.Stored
	// asked is when that read was sent. The state was written after writtenAfter, by this host's clock.
	asked, writtenAfter time.Time
	// doubted is a state that a term found reason to doubt. Only a term is told of the store's past.
	doubted edition
	doubt   cluster.Doubt
}

// doubtIn returns how far a term can trust a state that it has read.
func (v view) doubtIn(s *cluster.State, takeover baton.Takeover) cluster.Doubt {
	switch {
	case s == nil || s.Loss != takeover.Loss:
		return cluster.Lost
	case takeover.Recovered.IsZero():
		return cluster.Trusted
	}
	// The primary writes the whole state every second, so a write since the recovery has made up for any that was lost.
	written := s.Reading.At.Add(-clockSlack)
	switch seen := editionOf(v.State); cmp.Or(s.Compare(seen.Version), cmp.Compare(s.Reading.Beat, seen.beat)) {
	case 0:
		written = slices.MaxFunc([]time.Time{written, v.writtenAfter}, time.Time.Compare)
	case 1:
		written = slices.MaxFunc([]time.Time{written, v.asked}, time.Time.Compare)
	}
	if written.After(takeover.Recovered) {
		return cluster.Trusted
	}
	return cluster.Restarted
}

// watchStore keeps the view, the folder's copy of the state, and the member's profile up to date.
func (r *Role) watchStore(ctx context.Context) {
	var last holder
	for ctx.Err() == nil {
		reading, cancel := context.WithTimeout(ctx, storeTimeout)
		err := r.readStore(reading)
		if cancel(); r.foreign() != nil {
			r.leave(r.foreign())
		} else if errors.Is(err, cluster.ErrUnreadable) {
			r.warn("state", public(err))
		} else if err == nil {
			r.warn("state", "")
		}
		r.awaitNews(ctx, &last)
	}
}

// holder is the other member that has the role, if any, and when this member learnt that.
type holder struct {
	id    string
	since time.Time
	// promotion is the newest that was known then.
	promotion int64
}

// awaitNews returns when the store is worth reading again. A new holder's first commits wait for a standby, so its state is looked for eagerly.
func (r *Role) awaitNews(ctx context.Context, h *holder) {
	for began := time.Now(); ; {
		member, now := r.member.State(), holder{since: time.Now()}
		if state := r.newest(); state != nil {
			now.promotion = state.Promotion()
		}
		if member.Other != nil {
			now.id = member.Other.ID
		}
		if now.id != h.id {
			*h = now
		}
		pause := cluster.BeatInterval / 2
		if h.id != "" && h.promotion == now.promotion && time.Since(h.since) < time.Second {
			pause = eagerTick
		}
		select {
		case <-member.Changed:
			continue
		case <-r.reread:
		case <-time.After(pause - time.Since(began)):
		case <-ctx.Done():
		}
		return
	}
}

func (r *Role) readStore(ctx context.Context) error {
	asked := time.Now()
	stored, err := cluster.Read(ctx, r.member.Group().Space(cluster.SpaceName))
	if err != nil {
		return err
	}
	r.mu.Lock()
	last := r.view
	if r.view.Stored, r.view.asked = stored, asked; editionOf(last.State) != editionOf(stored.State) {
		r.view.writtenAfter = last.asked
	}
	r.mu.Unlock()
	if err := r.foreign(); err != nil {
		return err
	}
	if learns(r.server.Mark(), stored.State) {
		err := r.server.Remark(func(m *server.Mark) {
			if learns(*m, stored.State) {
				m.Known, m.Unused = stored.State, m.Unused && m.System != stored.State.System
			}
		})
		if err != nil {
			return err
		}
	}
	if editionOf(last.State).Version != editionOf(stored.State).Version {
		wake(r.restep)
	}
	profile := r.self(r.server.Mark()).Profile
	profile.Answer = stored.RollCall
	return r.member.SetMetadata(cluster.MetadataKey, profile.String())
}

// learns reports whether a stored state is news to a folder. Only one without data can meet another cluster's.
func learns(mark server.Mark, stored *cluster.State) bool {
	return stored != nil && (mark.Known == nil || mark.Known.System != stored.System || stored.Compare(mark.Known.Version) > 0)
}

// newest returns the newest state that the member knows, or nil.
func (r *Role) newest() *cluster.State {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.server.Mark().Known
	if stored := r.view.State; stored != nil && known != nil && stored.System != known.System {
		return stored
	}
	return cluster.Newer(r.view.State, known)
}

// watchFiles notices what the user changes while the member runs.
func (r *Role) watchFiles(ctx context.Context) {
	for ok := true; ok; ok = retry.Sleep(ctx, time.Second) {
		// A pipe can be read only once.
		if info, err := os.Stat(r.config.PasswordFile); err == nil && info.Mode().IsRegular() {
			if password, err := readPassword(r.config.PasswordFile); err == nil {
				r.logFailure("cannot pass on the password", r.server.SetPassword(password))
			}
		}
		r.logFailure("cannot rotate the server's log", r.server.RotateLog())
		var refusal server.Refusal
		if r.server.HasData() && !r.server.Swapping() {
			// A file that cannot be read may be in the middle of an edit. The server has the last word on that.
			_, err := r.server.CheckSettings()
			refusal, _ = errors.AsType[server.Refusal](err)
			refusal = cmp.Or(refusal, r.checkReload(ctx))
		}
		r.mu.Lock()
		if r.refusal = nil; refusal != "" {
			r.refusal = refusal
		}
		r.mu.Unlock()
		if !r.server.Promoted() {
			refusal = "" // A standby gives it as its reason.
		}
		r.warn("setting", string(refusal))
		var kept string
		if paths := r.server.Kept(); len(paths) > 0 {
			kept = "data that may hold the only copy of some commits is kept in " + strings.Join(paths, " and ") + "; remove it once you have what you need"
		}
		r.warn("kept", kept)
	}
}

// checkReload is empty too if the server cannot be asked, which the health check reports.
func (r *Role) checkReload(ctx context.Context) (refusal server.Refusal) {
	if r.server.Running() {
		r.probing.Lock()
		defer r.probing.Unlock()
		found, _ := r.probe.CheckReload(ctx)
		refusal, _ = errors.AsType[server.Refusal](found)
	}
	return refusal
}

func (r *Role) logFailure(message string, err error) {
	if err != nil {
		r.log.Warn(message, "error", err)
	}
}
