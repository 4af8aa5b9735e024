package election

import (
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// front is how many members follow the record, and how many seats each of the
// others watches (rule 8).
const front = 3

// lineState is what the member knows of the seats. None of it bears on safety,
// except that seats tell of long leases.
type lineState struct {
	own format.Registered
	// seated is set while own is a seat that the member means to keep.
	seated   bool
	seatedAt time.Duration
	// registered is set while the store may hold any seat of this process.
	registered bool

	// seats are by priority, then arrival.
	seats []format.Registration
	// position is the index of own in seats.
	position int
	// listed is set while seats is current as far as the member knows.
	listed   bool
	listedAt time.Duration
	// everListed is set once listedAt means something.
	everListed bool
	// changes counts notices, to tell whether one overtook a reply.
	changes, changesAtSend uint64

	watchingAll bool
	watching    *format.Targets

	// silent is the process that the member took a held record from. Its seat
	// could outlast it by a session, and cost the next takeover L/4.
	silent     string
	duplicates []string
}

func (l *lineState) invalidate() {
	l.changes++
	l.listed, l.watchingAll, l.watching = false, false, nil
}

func (l *lineState) unseat() {
	l.seated = false
	l.invalidate()
}

func (m *Machine) noteUncleanEnd(next format.Record) {
	last := m.record.newest
	if last.State == format.Held && last.Process != m.Self.Process && next.Process == m.Self.Process {
		m.line.silent = last.Process
	}
}

// listedSince reports whether the line was listed at or after the given time,
// and asks for that if not.
func (m *Machine) listedSince(at time.Duration) bool {
	l := &m.line
	if l.everListed && l.listedAt >= at {
		return true
	}
	l.listed = false
	return false
}

// ahead returns the nearest few eligible seats before this member's. The
// record's holder is not in the line; if that is this member, it comes last.
func (m *Machine) ahead() []format.Registration {
	l, holder := &m.line, ""
	if m.record.Record != nil {
		holder = m.record.Record.Process
	}
	candidates := l.seats[:l.position]
	if holder == m.Self.Process {
		candidates = l.seats
	}
	var nearest []format.Registration
	for _, seat := range slices.Backward(candidates) {
		if seat.Process != holder && seat.Process != m.Self.Process && m.policy().Admits(seat) {
			if nearest = append(nearest, seat); len(nearest) == front {
				break
			}
		}
	}
	return nearest
}

// inLine reports whether the member has a seat, and knows roughly where.
func (m *Machine) inLine() bool {
	l := &m.line
	return m.phase == inside && m.term == nil && l.seated && l.own.Session == m.record.Session &&
		l.position < len(l.seats) && l.seats[l.position].Key == l.own.Registration.Key
}

// atFront reports whether the member follows the record. The last holder does
// until it has a successor, because only then is its real place known.
func (m *Machine) atFront() bool {
	if !m.inLine() {
		return false
	}
	favoured := m.record.newest.Process == m.Self.Process || m.isTarget() ||
		m.policy().Paused && (m.heldLast() || m.servedLast()) || m.heldLast() && m.ReclaimDelay > 0
	return m.follows || m.eligible() && (favoured || len(m.ahead()) < front)
}

func (m *Machine) planSeat() {
	if !m.ready(&m.seatLane) {
		return
	}
	if call, ok := m.nextSeatCall(); ok {
		m.line.changesAtSend = m.line.changes
		m.line.registered = m.line.registered || call.Op == OpRegister
		m.send(&m.seatLane, call, m.standbyTimeout())
	}
}

func (m *Machine) nextSeatCall() (Call, bool) {
	l, r := &m.line, &m.record
	if m.forgetLongLease() && m.phase == inside {
		return Call{Op: OpCandidates}, true
	}
	if m.holdsRecord() {
		return m.nextHolderCall()
	}
	if m.phase == leaving {
		return Call{Op: OpUnregister, Registration: format.Registration{Process: m.Self.Process}}, m.term == nil && l.registered
	}
	// Joining waits for a readable record, so that a member that cannot work
	// touches nothing, and a seat is never the first trace of a group.
	if !r.known || r.Record == nil && m.newcomer() {
		return Call{}, false
	}
	if l.seated && (l.own.Session < r.Session || m.term == nil && l.own.Registration.Unhealthy == m.fit()) {
		l.unseat()
	}
	// A takeover that may yet be confirmed relies on the seat that it was sent from.
	if !l.seated && m.term == nil && !m.mayHaveTaken() {
		member := m.Self
		member.Joined, member.Unhealthy = format.Stamp(m.now.Wall), !m.fit()
		return Call{Op: OpRegister, Member: member}, true
	}
	if watch := m.atFront(); !l.listed || watch && !l.watchingAll {
		return Call{Op: OpCandidates, Watch: watch}, true
	}
	if !m.inLine() || m.atFront() {
		return Call{}, false
	}
	if !m.eligible() {
		return m.watchCall(format.Targets{Registrations: []format.Registration{l.own.Registration}})
	}
	return m.watchCall(format.Targets{Registrations: append(m.ahead(), l.own.Registration)})
}

func (m *Machine) nextHolderCall() (Call, bool) {
	l := &m.line
	if !m.term.working {
		return Call{}, false
	}
	if i := slices.IndexFunc(l.seats, func(s format.Registration) bool { return s.Process == l.silent }); i >= 0 {
		l.silent = ""
		return Call{Op: OpUnregister, Registration: l.seats[i]}, true
	}
	if m.term.cause != nil {
		return Call{}, false
	}
	return m.watchCall(format.Targets{Registrations: []format.Registration{l.own.Registration}, Marker: true})
}

func (m *Machine) watchCall(targets format.Targets) (Call, bool) {
	w := m.line.watching
	same := w != nil && w.Marker == targets.Marker && slices.Equal(w.Registrations, targets.Registrations)
	return Call{Op: OpWatch, Targets: targets}, !same
}

func (m *Machine) seatReplied(call Call, reply Reply) {
	l := &m.line
	if reply.Err != nil {
		m.seatLane.retryAt = m.now.Clock + m.retryDelay()
		return
	}
	current := l.changes == l.changesAtSend
	switch call.Op {
	case OpRegister:
		l.invalidate()
		l.own, l.seated, l.seatedAt = reply.Registered, true, m.now.Clock
		m.noteStoreTime(reply.Registered.Time)
		if !m.established {
			m.established = true
			m.emit(Joined{})
			m.announceHolder(m.record.newest)
		}
	case OpUnregister:
		l.registered = l.registered && call.Registration.Process != m.Self.Process
	case OpCandidates:
		l.listed, l.watchingAll = current, current && call.Watch
		m.takeLine(reply.Candidates)
	case OpWatch:
		switch {
		case reply.Presence.Present && current:
			// The policy may have changed before the watch was set.
			l.watching, m.record.stale = &call.Targets, true
		case reply.Presence.Present:
		case call.Targets.Marker && reply.Presence.Session != l.own.Session:
			m.loseTerm(errSessionLost)
		case call.Targets.Marker:
			// This cannot hit a later term, which needs a new seat from this lane first.
			m.stopWork(ErrHandover)
		default:
			l.invalidate()
		}
	}
}

func (m *Machine) takeLine(seats []format.Registration) {
	l := &m.line
	l.listedAt, l.everListed = m.seatLane.sent, true
	l.seats, l.position = slices.Clone(seats), 0
	if !m.Ordered {
		slices.SortStableFunc(l.seats, format.ByPriority)
	}
	var found, orphan bool
	var duplicates []string
	for i, seat := range l.seats {
		m.noteLease(seat.Lease)
		switch {
		case seat.Key == l.own.Registration.Key:
			l.position, found = i, true
		case seat.Process == m.Self.Process:
			orphan = true
		case seat.ID == m.Self.ID:
			duplicates = append(duplicates, seat.Process)
			if !slices.Contains(l.duplicates, seat.Process) {
				m.emit(Duplicate{Registration: seat})
			}
		}
	}
	l.duplicates = duplicates
	// A holder learns of its seat from its own watch.
	if l.seated && m.term == nil && (!found || orphan) {
		l.seated = false
	}
}
