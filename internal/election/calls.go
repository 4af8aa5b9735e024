package election

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// maxReported bounds the reports of one outage.
const maxReported = 4

var errNoAnswer = errors.New("the store did not answer in time")

// calls is the state of the member's calls to the store.
type calls struct {
	// There are two slots so that a slow listing cannot delay a renewal.
	recordSlot, candidateSlot slot
	lastID                    uint64
	// doublings lengthens a standby's timeouts while its writes use them up. Making
	// a group takes many round trips, and over a slow network would never finish.
	doublings int
	// reported has the cause of each error that was reported in this outage.
	reported []string
}

// slot carries one call at a time, so that its replies come in order.
type slot struct {
	// call has ID zero when the slot is free.
	call          Call
	sent, retryAt time.Duration
	// err is set during an outage. It last came from failedOp, at failedAt.
	err      error
	failedOp Op
	failedAt time.Duration
}

func (s *slot) busy() bool { return s.call.ID != 0 }

func (s *slot) readyAt() time.Duration { return when(!s.busy(), s.retryAt) }

func (s *slot) timeoutAt() time.Duration { return when(s.busy(), s.call.Deadline) }

// when returns at if the condition holds, and otherwise Never.
func when(condition bool, at time.Duration) time.Duration {
	if condition {
		return at
	}
	return Never
}

// onGrid rounds a time down to a multiple of L/100. The machines of a process share
// a clock, so their periodic calls fall due together and the client can batch them.
// The step divides L/4, so a machine keeps its place and renews no more often.
func (m *Machine) onGrid(at time.Duration) time.Duration { return at.Truncate(m.lease / 100) }

// retryAt keeps a failing store from being called in a tight loop.
func (m *Machine) retryAt() time.Duration { return m.now.Clock + min(m.lease/32, 500*time.Millisecond) }

// standbyTimeout is also how long a member waits before it says why it cannot join.
func (m *Machine) standbyTimeout() time.Duration {
	return min(max(m.lease/2, 3*time.Second), 5*time.Second) << m.doublings
}

// readAt returns when to read the record. One read a lease bounds the cost of a lost
// notification, and is all that candidates far from the front do.
func (m *Machine) readAt() time.Duration {
	r := &m.record
	at := m.onGrid(r.lastRead + m.lease)
	switch {
	case r.stale, r.recheck, !r.watched && m.watchesRecord():
		at = atOnce
	case m.term.working() && !m.term.renewable():
		// No renewal can fail any more, so only a read tells this work of a successor.
		at = m.onGrid(r.lastRead + m.lease/4)
	}
	return max(m.recordSlot.readyAt(), min(at, when(m.recordSlot.err != nil, r.lastRead+m.standbyTimeout())))
}

func (m *Machine) sendRead() {
	m.record.stale, m.record.recheck, m.record.watched = false, false, m.watchesRecord()
	m.send(&m.recordSlot, Call{Op: OpRead, Watch: m.record.watched})
}

func (m *Machine) send(s *slot, call Call) {
	m.lastID++
	call.ID, call.Deadline = m.lastID, m.now.Clock+m.standbyTimeout()
	// A slow store may use all the time that a holder has. The store itself gives up
	// sooner on a connection that is silent.
	if s == &m.recordSlot && m.term.valid() {
		call.Deadline = max(m.deadlines().Stop, m.now.Clock+m.lease/4)
	}
	s.call, s.sent = call, m.now.Clock
	m.emit(call)
}

func (m *Machine) timeOut(s *slot) {
	if m.reached(s.timeoutAt()) {
		m.receive(Reply{ID: s.call.ID, Err: errNoAnswer})
	}
}

func (m *Machine) receive(reply Reply) {
	s, handle := &m.recordSlot, m.recordReplied
	if reply.ID == m.candidateSlot.call.ID {
		s, handle = &m.candidateSlot, m.candidateReplied
	}
	if !s.busy() || reply.ID != s.call.ID {
		return
	}
	call := s.call
	s.call = Call{}
	if store.Permanent(reply.Err) && !m.established {
		m.exit(reply.Err)
		return
	}
	if errors.Is(reply.Err, store.ErrClosed) {
		m.failure = reply.Err
		m.stopWork(lost, errSessionLost)
		m.leave()
	}
	if call.Op == OpSwap || call.Op == OpRegister {
		if reply.Err == nil {
			m.doublings = 0
		} else if m.term.state == noTerm && m.now.Clock-s.sent > (call.Deadline-s.sent)*3/4 {
			m.doublings = min(m.doublings+1, 3)
		}
	}
	m.reportOutage(s, call.Op, reply.Err, reply.Snapshot.Revision)
	handle(call, reply)
}

// reportOutage reports the start, the causes and the end of an outage, and not each retry.
func (m *Machine) reportOutage(s *slot, op Op, err error, read format.Revision) {
	wasFine := m.storeError() == nil
	if err != nil && !errors.Is(err, store.ErrConflict) {
		if wasFine {
			m.reported = nil
		}
		// The first error may be a bare timeout, and only a later one name the cause.
		// What precedes the cause may differ each time, as a port or a temporary file does.
		cause := err.Error()[strings.LastIndex(err.Error(), ":")+1:]
		isNew := len(m.reported) < maxReported && !slices.Contains(m.reported, cause)
		if isNew || store.Permanent(err) && !store.Permanent(s.err) {
			m.reported = append(m.reported, cause)
			m.emit(StoreError{Err: err})
		}
		s.err, s.failedOp, s.failedAt = err, op, m.now.Clock
		return
	}
	// A read that works says nothing of a refusal to write. Nor does it of a full disk,
	// unless another member's swap has succeeded or the write is no longer being tried.
	unchanged := read.Epoch == m.record.Revision.Epoch && read.Version == m.record.Revision.Version
	unwritten := s.failedOp == OpRegister || s.failedOp == OpSwap && unchanged
	if s.failedOp != op && (store.Permanent(s.err) || unwritten && !m.reached(s.failedAt+m.standbyTimeout())) {
		return
	}
	s.err = nil
	if !wasFine && m.storeError() == nil {
		m.emit(StoreError{})
	}
}
