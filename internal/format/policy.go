package format

import "slices"

// MaxCordons bounds a list that is written with every renewal.
const MaxCordons = 256

// Policy is the operator's word on who may take the role. It names members by
// ID, so that it outlasts their restarts.
type Policy struct {
	// Paused keeps the role for its last holder, or a handover's target.
	Paused   bool     `json:"paused,omitempty"`
	Cordoned []string `json:"cordoned,omitempty"`
	Handover Handover `json:"handover,omitzero"`
	// HandsOff asks the holder not to demote its service when its term ends.
	HandsOff bool `json:"hands_off,omitempty"`
	// LeftActive is the holder's answer: its service may be active without a term, so no other member may take the role.
	LeftActive bool `json:"left_active,omitempty"`
}

// Handover asks the holder to step down. The next takeover clears it.
type Handover struct {
	Asked bool `json:"asked"`
	// To is empty if the role goes to the next candidate.
	To string `json:"to,omitempty"`
	// Preempts is set if the target asked, by right of its priority.
	Preempts bool `json:"preempts,omitempty"`
}

// Cordons reports whether the member with an ID must not hold the role.
func (p Policy) Cordons(id string) bool { return slices.Contains(p.Cordoned, id) }

// Admits reports whether a member may take the role.
func (p Policy) Admits(r Registration) bool { return !r.Unhealthy && !p.Cordons(r.ID) }

// Equal reports whether two policies say the same.
func (p Policy) Equal(other Policy) bool {
	return p.Paused == other.Paused && p.Handover == other.Handover && slices.Equal(p.Cordoned, other.Cordoned) &&
		p.HandsOff == other.HandsOff && p.LeftActive == other.LeftActive
}
