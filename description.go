package baton

import (
	"maps"
	"strings"
	"sync"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/role"
)

// SetMetadata changes one key of the metadata that the member shows, or removes it if value is
// empty. It may be called at any time, and does not wait for the store, which is told at most
// once a second. An active member keeps its term. A standby goes behind those of its priority.
func (m *Member) SetMetadata(key, value string) error {
	return m.redescribe(func(self *format.Member) error {
		if self.Metadata[key] = value; value == "" {
			delete(self.Metadata, key)
		}
		return nil
	})
}

// SetWarning shows a fault in [MemberStatus.Warning] that does not keep the member from the role,
// until it is called with an empty text. The text is stored, so it must hold no secret. It is cut
// to one line of 500 bytes. It takes effect as [Member.SetMetadata] does.
func (m *Member) SetWarning(text string) {
	_ = m.redescribe(func(self *format.Member) error { // Any line is valid.
		self.Warning = format.Line(text)
		return nil
	})
}

// SetFault keeps the member from the role, as a failed health check does but at once, until it is called
// with an empty text. The text is stored, so it must hold no secret. It may be called at any time.
func (m *Member) SetFault(text string) {
	m.description.mu.Lock()
	before := m.description.fault
	m.description.fault = text
	m.description.mu.Unlock()
	if e := m.lastElector.Load(); e != nil && text != before {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.sendHealth()
	}
}

// description is what the member says of itself. The election gets a copy, whose metadata is never changed.
type description struct {
	mu   sync.Mutex
	self format.Member
	// followFailure is shown beside the warning. fault is that of SetFault.
	followFailure, fault string
}

// redescribe makes a change to the description, if the result is valid.
func (m *Member) redescribe(change func(*format.Member) error) error {
	if err := m.description.update(change); err != nil {
		return err
	}
	if e := m.lastElector.Load(); e != nil {
		e.describe()
	}
	return nil
}

func (d *description) update(change func(*format.Member) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	self := d.self
	self.Metadata = make(map[string]string)
	maps.Copy(self.Metadata, d.self.Metadata)
	if err := change(&self); err != nil {
		return err
	}
	if err := self.Validate(); err != nil {
		return err
	}
	d.self = self
	return nil
}

// describe reads the description under the election's lock, so that an older one cannot come last.
func (e *elector) describe() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.description.mu.Lock()
	self, failure := e.description.self, e.description.followFailure
	e.description.mu.Unlock()
	e.sendLocked(election.Describe{Metadata: self.Metadata, Warning: format.Line(strings.Trim(failure+"; "+self.Warning, "; "))})
}

// showFollowFailure takes nil once there is none.
func (e *elector) showFollowFailure(err error) {
	e.description.mu.Lock()
	if e.description.followFailure = ""; err != nil {
		e.description.followFailure = format.FailureReason(role.HookFollow, err)
	}
	e.description.mu.Unlock()
	e.describe()
}
