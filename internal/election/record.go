package election

import (
	"errors"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// recordState is what the member knows of the record, and of the store that keeps it.
type recordState struct {
	view
	// known is cleared by a failed call, and stale set by a notification too. Either forbids a swap.
	known, stale bool
	// recheck asks for a read or a swap, whichever comes first. A refused swap would show a change too.
	recheck bool
	// watched is set if the last read asked for a notification.
	watched  bool
	lastRead time.Duration
	// retryAt delays a second swap on a revision that has just failed.
	retryAt  time.Duration
	attempts []attempt

	// met is set once any sign of the group has been seen.
	met bool
	// newest and longest are the latest record and the longest lease seen. They outlive the store's data (rule 6).
	newest               format.Record
	longest, longestSeen time.Duration
	// listedAt is when the last listing of candidates was sent, and listedLease the longest lease in it.
	listedAt, listedLease time.Duration

	// recovered is when the server began to serve, if it may have lost writes before (rule 11).
	// If guessed is set, it is only when the connection was made.
	recovered time.Duration
	guessed   bool
	// returned is when the store last answered after an outage. During one, unreachable is set.
	returned    time.Duration
	unreachable bool
	// storeTime is the latest that the store's clock has shown, in Unix ms (rule 7).
	storeTime int64
}

// view is the record as last read or written.
type view struct {
	format.Snapshot
	// since is when this member first saw the swap that wrote it.
	since time.Duration
	// unverified is set if it came first on a new connection, and so may be from a backup (rule 6).
	unverified bool
	// lostBy is the latest time at which the store may have lost a later revision. It stands
	// in for the memory that a newcomer lacks (rule 11).
	lostBy time.Duration
	// explained is set once the wait for either has been reported.
	explained bool
}

// freeAt returns when the last holder is sure to have stopped (rules 5, 6 and 11).
func (m *Machine) freeAt() time.Duration {
	r := &m.record
	wait := r.Record.Lease.Duration()
	if r.unverified {
		wait = r.longest
	} else if r.Record.State == format.Released {
		wait = 0
	}
	return max(r.since+wait, r.lostBy+r.longest)
}

// newcomer reports whether the member may believe what it finds. One that has
// waited long for first contact may have been waiting while the store was wiped.
func (m *Machine) newcomer() bool {
	return !m.record.met && m.now.Clock-m.joinedAt <= m.lease
}

// dataLost reports whether the store has forgotten something that this member knows (rule 6).
func (m *Machine) dataLost() bool {
	r := &m.record
	return r.Record == nil || r.Record.OlderThan(r.newest) ||
		r.Record.State == format.Lost && r.Record.Lease.Duration() < r.longest
}

func (m *Machine) listedSince(at time.Duration) bool { return m.record.listedAt >= at }

func (m *Machine) recordReplied(call Call, reply Reply) {
	r := &m.record
	switch {
	case reply.Err == nil && call.Op == OpRead:
		m.noteRecovery(reply.Snapshot)
		m.observe(reply.Snapshot)
	case reply.Err == nil:
		written := call.Swap.To
		if written.State == format.Lost && !isFounding(&written) {
			m.emit(DataLost{Wait: written.Lease.Duration()})
		}
		// A swap fires this member's own watch, or makes a record that has none.
		r.watched = false
		m.observe(format.Snapshot{Revision: reply.Revision, Record: &written, Session: call.Swap.From.Session})
	case call.Op == OpSwap:
		if m.term.state != noTerm && call.Swap.Releases() && errors.Is(reply.Err, store.ErrConflict) {
			m.term.releases--
		}
		// Only a read can tell what became of this or an earlier attempt (rule 3).
		r.known, r.stale, r.retryAt = false, true, m.retryAt()
	default:
		r.known, r.stale, r.unreachable, m.recordSlot.retryAt = false, true, true, m.retryAt()
		if errors.Is(reply.Err, format.ErrUnreadable) {
			m.stopWork(lost, errRecordLost)
		}
	}
}

// noteRecovery takes in the signs that the store may have lost writes (rule 11). Its
// times err on the late side.
func (m *Machine) noteRecovery(read format.Snapshot) {
	r, lastConnection := &m.record, m.record.Revision.Connection
	if read.Recovery.Lossy {
		r.recovered, r.guessed = m.now.Clock-read.Recovery.Ago, read.Recovery.Guessed
	}
	if r.unreachable || lastConnection != 0 && lastConnection != read.Revision.Connection {
		r.returned, r.unreachable = m.now.Clock, false
	} else if read.SinceOutage > 0 {
		r.returned = max(r.returned, m.now.Clock-read.SinceOutage)
	}
	r.storeTime = max(r.storeTime, read.Time.UnixMilli())
}

// observe takes in the record as read, or as just written.
func (m *Machine) observe(snapshot format.Snapshot) {
	r, record := &m.record, snapshot.Record
	if r.view == (view{}) || snapshot.Revision != r.Revision {
		// A session can survive a restore from a backup, but a connection cannot. A later
		// revision on the same connection is believed: its writer followed these rules too.
		broken := snapshot.Revision.Connection != r.Revision.Connection || snapshot.Revision.Epoch != r.Revision.Epoch
		if !broken && record != nil && r.Record != nil && record.SameSwap(*r.Record) {
			// An operator follows none, so a change of policy verifies nothing. Nor does it restart the wait (rule 10).
			r.Snapshot = snapshot
		} else {
			r.view = view{Snapshot: snapshot, since: m.now.Clock, unverified: broken && !m.newcomer(), lostBy: longAgo}
			if broken && m.newcomer() {
				r.lostBy = max(r.recovered, r.returned)
			}
		}
		r.retryAt = atOnce
	}
	r.known, r.lastRead, r.met = true, m.now.Clock, r.met || record != nil || snapshot.Remnant
	if record != nil {
		m.noteLease(record.Lease.Duration())
		if !record.OlderThan(r.newest) {
			m.reportChanges(&r.newest, record)
			m.candidates.noteChanges(&r.newest, record, m.Self.Process, m.now.Clock)
			r.newest = *record
			m.confirm(record)
		}
	}
	m.checkTerm()
}

func (m *Machine) noteLease(lease time.Duration) {
	if r := &m.record; lease >= r.longest {
		r.longest, r.longestSeen = lease, m.now.Clock
	}
}

// longLeaseUnused reports whether the longest lease has been out of sight for its own
// length, and a holder has since written a record that there is no reason to distrust.
func (m *Machine) longLeaseUnused() bool {
	r := &m.record
	return r.longest > m.lease && r.since > r.longestSeen+r.longest && !r.unverified && !m.dataLost() && r.Record.State == format.Held
}

// forgetLongLease keeps a member that left long ago from slowing every recovery. A
// listing must first show that it has gone.
func (m *Machine) forgetLongLease() {
	if r := &m.record; m.longLeaseUnused() && m.listedSince(r.longestSeen+r.longest) {
		r.longest, r.longestSeen = max(m.lease, r.Record.Lease.Duration(), r.listedLease), m.now.Clock
	}
}
