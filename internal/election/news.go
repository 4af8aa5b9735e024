package election

import (
	"cmp"
	"errors"
	"maps"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// newsInterval is the least time between two registrations that only bring news.
const newsInterval = time.Second

// news is what the member tells people through its registration. No decision rests on it.
type news struct {
	// Each obstacle counts only while its cause lasts.
	check, suspension, backoff format.Obstacle
	// edition counts the changes of the member's description.
	edition int
	// sent is what the last registration said, and told what the last confirmed one did.
	sent, told report
	quietUntil time.Duration
}

type report struct {
	edition  int
	obstacle format.Obstacle
	joined   time.Time
	progress format.Progress
}

// Unhealthy returns a cause that matches ErrUnhealthy, and has the reason as its text.
func Unhealthy(reason string) error { return cause{ErrUnhealthy, cmp.Or(reason, ErrUnhealthy.Error())} }

func (m *Machine) describe(event Describe) {
	if event.Warning != m.Self.Warning || !maps.Equal(event.Metadata, m.Self.Metadata) {
		m.Self.Metadata, m.Self.Warning = event.Metadata, event.Warning
		m.news.edition++
	}
}

// obstacleSince returns an obstacle that begins now, or with the last one if that has lasted.
func (m *Machine) obstacleSince(last format.Obstacle, lasted bool, reason string, retryAt time.Duration) format.Obstacle {
	next := format.Obstacle{Reason: format.Line(reason), Since: last.Since}
	if !lasted {
		next.Since = format.Stamp(m.now.Wall)
	}
	if retryAt != 0 {
		next.NextTry = format.Stamp(m.now.Wall.Add(retryAt - m.now.Clock))
	}
	return next
}

// obstacle returns why the member is not healthy.
func (m *Machine) obstacle() format.Obstacle {
	switch {
	case m.suspended:
		return m.news.suspension
	case m.unhealthy:
		return m.news.check
	case !m.reached(m.backoffUntil):
		return m.news.backoff
	}
	return m.progress.failure
}

// explainEnd completes the reason for which the work has ended. It comes before the new backoff is set.
func (m *Machine) explainEnd() {
	t, n := &m.term, &m.news
	unhealthy := errors.Is(t.cause, ErrUnhealthy)
	t.ending.Failed = t.ending.Failed || unhealthy
	if t.ending.Reason == "" && t.cause != nil {
		t.ending.Reason = t.cause.Error()
	} else if unhealthy {
		t.ending.Reason += ", after " + t.cause.Error()
	}
	if t.ending.Backoff > 0 {
		// A member in a loop has been failing since its first try.
		repeat := n.backoff.Reason != "" && t.began-m.backoffUntil <= format.RepeatWindow && m.now.Clock-t.began <= format.BriefTerm
		n.backoff = m.obstacleSince(n.backoff, repeat, cmp.Or(t.ending.Reason, "its work failed"), m.now.Clock+t.ending.Backoff)
	} else {
		n.backoff = format.Obstacle{}
	}
}

// newsAt returns when to register again, only because the registration says something outdated.
func (m *Machine) newsAt() time.Duration {
	c, n := &m.candidates, &m.news
	due := n.edition != n.told.edition
	if m.term.state == noTerm {
		due = (due || m.obstacle() != n.told.obstacle) && c.registered && m.record.known && !m.mayHaveTaken()
	} else {
		due = due && m.term.state == running && m.holdsRecord()
	}
	return when(due && m.phase == inside, max(m.candidateSlot.readyAt(), n.quietUntil))
}

// introduce returns what a new registration says.
func (m *Machine) introduce(onlyNews bool) format.Member {
	self, n := m.Self, &m.news
	self.Joined, self.Unhealthy, self.Obstacle = format.Stamp(m.now.Wall), !m.healthy(), m.obstacle()
	if onlyNews {
		self.Joined = n.told.joined
	}
	self.Progress = m.ownProgress()
	n.sent = report{n.edition, self.Obstacle, self.Joined, self.Progress}
	return self
}
