package election

import (
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// candidateState is what the member knows of its own registration and of the others.
type candidateState struct {
	own format.Registered
	// registered is set while the member means to keep own, and inStore while the
	// store may have any registration of this process.
	registered, inStore bool
	registeredAt        time.Duration
	// replacing is set from the sending of news until a registration is confirmed. own may have gone
	// meanwhile, which a holder must not take for an operator's word to step down.
	replacing bool

	// list is in the order in which candidates try, with own at position. Other machines may share it.
	list     []format.Registration
	position int
	// ranked is set if any in list reports its progress.
	ranked bool
	// listed is set while list is current as far as the member knows.
	listed bool
	// overtaken is set if a notification has come since the call under way was sent.
	overtaken   bool
	watchingAll bool
	watching    *format.Targets

	// steadySince is when the holder or the policy last changed.
	steadySince time.Duration
	// dead is the registration of the process that this one took a held record from. It
	// could outlast that process by a session, and cost the next takeover L/4.
	dead *format.Registration
	// duplicate is the process that was last reported to have this member's ID.
	duplicate string
}

func (c *candidateState) invalidate() {
	c.overtaken, c.listed, c.watchingAll, c.watching = true, false, false, nil
}

// noteChanges takes in a record that follows the newest one seen.
func (c *candidateState) noteChanges(last, next *format.Record, self string, now time.Duration) {
	if next.Token != last.Token || !next.Policy.Equal(last.Policy) {
		c.steadySince = now
	}
	if last.State == format.Held && last.Process != self && next.Process == self {
		if i := slices.IndexFunc(c.list, func(r format.Registration) bool { return r.Process == last.Process }); i >= 0 {
			c.dead = &c.list[i]
		}
	}
}

// requeue sends a member whose term is over to the back, by making it register again.
func (m *Machine) requeue(released bool) {
	m.candidates.registered = false
	m.candidates.invalidate()
	// The store commits in order, so registering at once would delay the successor.
	if released {
		m.candidateSlot.retryAt = m.now.Clock + 5*time.Millisecond
	}
}

// isCandidate reports whether the member stands by, is registered, and knows roughly where.
func (m *Machine) isCandidate() bool {
	c := &m.candidates
	return m.phase == inside && m.term.state == noTerm && c.registered && c.own.Session == m.record.Session &&
		c.position < len(c.list) && c.list[c.position].Key == c.own.Registration.Key
}

// nextCandidateCall returns the next call that is not about the record, and when it is due.
func (m *Machine) nextCandidateCall() (Op, time.Duration) {
	op, at := m.nextElectionCall()
	if news := m.newsAt(); news < at && !m.reached(at) {
		return OpRegister, news
	}
	return op, at
}

// mustRegister reports whether the election needs a new registration of a member that has no term.
func (m *Machine) mustRegister() bool {
	c := &m.candidates
	return !c.registered || c.own.Session < m.record.Session || c.own.Registration.Unhealthy == m.healthy() || m.readingUnsent()
}

// nextElectionCall is nextCandidateCall without the news.
func (m *Machine) nextElectionCall() (Op, time.Duration) {
	c, r, t, ready := &m.candidates, &m.record, &m.term, m.candidateSlot.readyAt()
	holds, watchesRecord := m.holdsRecord(), m.watchesRecord()
	switch {
	case ready == Never:
		return "", Never
	case m.phase == inside && m.longLeaseUnused():
		return OpCandidates, ready
	case holds && t.working() && c.dead != nil:
		return OpUnregister, ready
	case holds:
		return OpWatch, when(t.state == running && !c.replacing && !m.isWatching(), ready)
	case m.phase == leaving:
		return OpUnregister, when(t.state == noTerm && c.inStore, ready)
	case !r.known || r.Record == nil && m.newcomer():
		// Joining waits for a readable record, so that a member that cannot work
		// touches nothing, and a registration is never a group's first remnant.
		return "", Never
	case m.mustRegister() && t.state == noTerm && !m.mayHaveTaken():
		// A takeover that may yet be confirmed relies on the registration that it was sent with.
		return OpRegister, ready
	case !c.listed || watchesRecord && !c.watchingAll:
		return OpCandidates, ready
	}
	listAt := m.listAt()
	if !m.reached(listAt) && m.isCandidate() && !watchesRecord && !m.isWatching() {
		return OpWatch, ready
	}
	return OpCandidates, max(ready, listAt)
}

// listAt returns when a swap needs a new listing, although no notification has said so.
func (m *Machine) listAt() time.Duration {
	switch ready := m.swapReadyAt(); {
	case m.dataLost():
		return when(!m.listedSince(m.record.since), ready)
	case !m.mayContend():
		return Never
	case m.safeAt() == Never:
		return ready
	default:
		return max(ready, m.relistAt())
	}
}

// targets appends to buffer the registrations to watch: those just ahead of a candidate,
// and its own. A holder watches its own and the marker.
func (m *Machine) targets(buffer []format.Registration) format.Targets {
	standby := m.term.state == noTerm
	if standby && m.eligible() {
		nearest, count := m.ahead()
		for _, other := range nearest[:count] {
			buffer = append(buffer, *other)
		}
	}
	return format.Targets{Registrations: append(buffer, m.candidates.own.Registration), Marker: !standby}
}

func (m *Machine) isWatching() bool {
	is, should := m.candidates.watching, m.targets(make([]format.Registration, 0, watchers+1))
	return is != nil && is.Marker == should.Marker && slices.Equal(is.Registrations, should.Registrations)
}

func (m *Machine) sendCandidateCall(op Op) {
	c, call := &m.candidates, Call{Op: op}
	switch {
	case op == OpRegister:
		call.News = m.term.state != noTerm || !m.mustRegister()
		call.Member = m.introduce(call.News)
		c.registered, c.inStore, c.replacing = false, true, call.News
	case op == OpUnregister && m.term.working():
		call.Registration, c.dead = *c.dead, nil
	case op == OpUnregister:
		call.Registration.Process = m.Self.Process
	case op == OpCandidates:
		call.Watch = m.watchesRecord()
	case op == OpWatch:
		call.Targets = m.targets(nil)
	}
	c.overtaken = false
	m.send(&m.candidateSlot, call)
}

func (m *Machine) candidateReplied(call Call, reply Reply) {
	c := &m.candidates
	switch {
	case reply.Err != nil:
		m.candidateSlot.retryAt = m.retryAt()
	case call.Op == OpRegister:
		c.own, c.registered, c.replacing, m.news.told = reply.Registered, true, false, m.news.sent
		if call.News {
			m.news.quietUntil = m.now.Clock + newsInterval
		} else {
			c.registeredAt = m.now.Clock
		}
		c.invalidate()
		m.record.storeTime = max(m.record.storeTime, reply.Registered.Time.UnixMilli())
		if !m.established {
			m.established = true
			m.emit(Joined{})
			m.reportHolder(&m.record.newest)
		}
	case call.Op == OpUnregister:
		c.inStore = c.inStore && call.Registration.Process != m.Self.Process
	case call.Op == OpCandidates:
		c.listed, c.watchingAll = !c.overtaken, !c.overtaken && call.Watch
		m.takeListing(reply.Candidates)
	default:
		m.watchReplied(call.Targets, reply.Presence)
	}
}

func (m *Machine) watchReplied(targets format.Targets, presence format.Presence) {
	switch c := &m.candidates; {
	case presence.Present && !c.overtaken:
		// The policy may have changed before the watch was set.
		c.watching, m.record.recheck = &targets, true
	case presence.Present:
	case targets.Marker && presence.Session != m.term.session:
		m.stopWork(lost, errSessionLost)
	case targets.Marker:
		// This cannot hit a later term, which first needs a new registration through this slot.
		m.stopWork(draining, ErrHandover)
	default:
		c.invalidate()
	}
}

// takeListing makes one pass and no copy, as each of a thousand machines may be given the same list.
func (m *Machine) takeListing(list []format.Registration) {
	c, r := &m.candidates, &m.record
	c.list, c.position, r.listedAt, r.listedLease = list, len(list), m.candidateSlot.sent, 0
	c.ranked = false
	var orphan, reported bool
	var duplicate *format.Registration
	for i := range list {
		other := &list[i]
		r.listedLease, c.ranked = max(r.listedLease, other.Lease), c.ranked || format.Ranked(other.Process)
		switch {
		case other.Key == c.own.Registration.Key:
			c.position = i
		case other.Process == m.Self.Process:
			// A registration whose reply was lost. Registering again removes it.
			orphan = true
		case other.ID == m.Self.ID:
			duplicate, reported = other, reported || other.Process == c.duplicate
		}
	}
	m.noteLease(r.listedLease)
	if duplicate != nil && !reported {
		c.duplicate = duplicate.Process
		m.emit(Duplicate{Registration: *duplicate})
	}
	// A holder learns of its registration from its own watch.
	if m.term.state == noTerm && (c.position == len(list) || orphan) {
		c.registered = false
	}
}
