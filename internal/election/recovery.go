package election

import (
	"math"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// longAgo comes before every reading of the clock, and leaves room to add a lease.
const longAgo = time.Duration(math.MinInt64 / 2)

// recoveryState is the evidence that the store may have lost writes (rule 11). It
// stands in for the memory that a newcomer lacks. Its times err on the late side.
type recoveryState struct {
	// recovered is when the server began to serve, if it may have lost writes before.
	recovered time.Duration
	// guessed is set if that is only when the connection was made.
	guessed bool
	// returned is when the store last answered after it had been out of reach.
	returned time.Duration
	// missed is set from a read that failed until one succeeds.
	missed bool
	// storeTime is the latest that the store's clock has shown, in Unix ms (rule 7).
	storeTime int64
}

// noteRecovery must come before the snapshot is observed.
func (m *Machine) noteRecovery(snapshot format.Snapshot) {
	e, lastLink := &m.recovery, m.record.Revision.Connection
	if snapshot.Recovery.Lossy {
		e.recovered, e.guessed = m.now.Clock-snapshot.Recovery.Ago, snapshot.Recovery.Guessed
	}
	if e.missed || lastLink != 0 && lastLink != snapshot.Revision.Connection {
		e.returned, e.missed = m.now.Clock, false
	} else if snapshot.SinceOutage > 0 {
		e.returned = max(e.returned, m.now.Clock-snapshot.SinceOutage)
	}
	m.noteStoreTime(snapshot.Time)
}

func (m *Machine) noteStoreTime(now time.Time) {
	m.recovery.storeTime = max(m.recovery.storeTime, now.UnixMilli())
}

// founding returns a group's first record. Others can see a server's age for
// themselves, but not that it was down, so that goes into the record.
func (m *Machine) founding() format.Record {
	first := format.Record{State: format.Released, Lease: m.Self.Lease, Clean: true}
	if m.now.Clock < m.recovery.returned+m.lease {
		first.State = format.Lost
	}
	return first
}

// isFounding reports whether no term is known to have come before a record.
func isFounding(r format.Record) bool { return r.Token == 0 && r.Clean }

// announceRecovery says, once, why a record that nobody holds is not taken.
func (m *Machine) announceRecovery(free time.Duration) {
	r := &m.record
	if !r.explained && r.Record.State != format.Held && m.now.Clock < r.lostBy+r.longest {
		r.explained = true
		cause := Restarted
		if r.lostBy == m.recovery.returned {
			cause = WasDown
		} else if m.recovery.guessed {
			cause = AgeUnknown
		}
		m.emit(Recovering{Cause: cause, Wait: (free - m.now.Clock).Round(time.Millisecond)})
	}
}

// recoveredAt returns the time of day by which any lost write was made, or zero.
func (m *Machine) recoveredAt() time.Time {
	if m.recovery.recovered == longAgo {
		return time.Time{}
	}
	return m.now.Wall.Add(m.recovery.recovered - m.now.Clock).Round(0)
}
