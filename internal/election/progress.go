package election

import (
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// progress is the member's reading for the present vacancy. It is zero while the role is not free.
type progress struct {
	// reading has the record's token and serial from the first Measure on.
	reading format.Progress
	// asked numbers the Measure that is under way, or is zero.
	asked uint64
	// since is when the member began to wait for the others' readings, if begun is set.
	since time.Duration
	begun bool
	// failure is why there is no reading, until retryAt.
	failure format.Obstacle
	retryAt time.Duration
}

func (m *Machine) ranked() bool { return format.Ranked(m.Self.Process) }

// measureAt returns when to read the progress: not before the last holder is sure to have stopped.
func (m *Machine) measureAt() time.Duration {
	if p := &m.progress; m.wantsReading() && p.asked == 0 && !p.reading.Known {
		return max(m.freeAt(), p.retryAt)
	}
	return Never
}

func (m *Machine) wantsReading() bool {
	return m.ranked() && m.phase == inside && m.term.state == noTerm && !m.dataLost() &&
		m.fit() && !m.policy().Cordons(m.Self.ID) && m.allowed()
}

// updateProgress drops a reading that may have become old, and asks for one that is due.
func (m *Machine) updateProgress() {
	p, r := &m.progress, m.record.Record
	if p.begun && (!m.wantsReading() || !m.reached(m.freeAt()) || p.reading.Token != r.Token || p.reading.Serial != r.Serial) {
		*p = progress{}
	}
	if m.reached(m.measureAt()) {
		m.lastMeasure++
		p.reading, p.asked, p.since, p.begun = format.Progress{Token: r.Token, Serial: r.Serial}, m.lastMeasure, m.now.Clock, true
		m.emit(Measure{ID: p.asked})
	}
}

func (m *Machine) measured(result Measured) {
	p := &m.progress
	if result.ID != p.asked {
		return
	}
	if p.asked = 0; result.Failure == "" {
		p.reading.Known, p.reading.Value, p.failure = true, result.Value, format.Obstacle{}
		return
	}
	p.failure, p.retryAt = m.obstacleSince(p.failure, p.failure.Reason != "", result.Failure, 0), m.now.Clock+min(m.lease/4, time.Second)
}

// ownProgress returns what a new registration says. Even without a reading, it shows that its
// member has outlived the record's term.
func (m *Machine) ownProgress() format.Progress {
	if m.progress.reading.Known || !m.ranked() || m.term.state != noTerm {
		return m.progress.reading
	}
	return format.Progress{Token: m.record.newest.Token}
}

// readingUnsent reports whether the others have yet to be told of this member's reading.
func (m *Machine) readingUnsent() bool {
	return m.progress.reading.Known && m.progress.reading != m.news.told.progress
}

// rankAt returns when the candidates that may be more up to date have had their time (rule 12).
func (m *Machine) rankAt() time.Duration {
	c, p := &m.candidates, &m.progress
	if m.ranked() && (!p.reading.Known || m.readingUnsent()) {
		return Never
	} else if !c.ranked {
		return atOnce
	}
	open, _, contested := m.turn()
	if !contested {
		return atOnce
	}
	if m.ranked() {
		open = max(open, p.since)
	}
	var better, silent time.Duration
	competes := m.ranked() && m.competes(format.Registration{Process: m.Self.Process, Progress: p.reading})
	for i := range c.list {
		switch other := &c.list[i]; {
		case !format.Ranked(other.Process) || other.Process == m.Self.Process || !m.policy().Admits(*other) || !m.competes(*other):
		case !competes:
			better++
		case !other.Progress.For(m.record.Record):
			// They all answer within the same time.
			silent = 1
		case other.Progress.Value > p.reading.Value, other.Progress.Value == p.reading.Value && i < c.position:
			better++
		}
	}
	return open + (better+silent)*(m.ProgressTimeout+m.lease/4)
}

// competes reports whether a candidate's progress counts. The last holder's is likely to be the
// highest, so it does not if that member has given the role up, or may be dead.
func (m *Machine) competes(candidate format.Registration) bool {
	switch r := m.record.Record; {
	case candidate.Process != r.Process:
		return true
	case r.State == format.Released:
		return r.Policy.Handover.Preempts || !r.Policy.Handover.Asked && r.Reason == ErrNotRenewed.Error()
	default:
		return candidate.Progress.Token == r.Token
	}
}
