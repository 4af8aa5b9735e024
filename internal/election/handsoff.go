package election

import "github.com/baton-ha/baton/internal/format"

// ownsRecord reports whether the latest term was this member's, in this process or an earlier one.
func (m *Machine) ownsRecord() bool {
	return m.heldLast() && m.record.newest.Address == m.Self.Address
}

// handsOff reports whether the member may leave its service active (rule 13).
func (m *Machine) handsOff() bool {
	return m.Self.HandsOff && m.policy().HandsOff && m.policy().LeftActive && m.ownsRecord()
}

// mustAnswerHandsOff reports whether the holder's next renewal changes Policy.LeftActive. Only a term
// whose work runs may clear it, as only such a term is sure to be followed by a demotion.
func (m *Machine) mustAnswerHandsOff(policy format.Policy) bool {
	return m.term.state == running && m.term.started && policy.LeftActive != (policy.HandsOff && m.Self.HandsOff)
}
