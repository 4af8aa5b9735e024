package format

import (
	"cmp"
	"time"
)

// Registration is what the election needs to know of a member that is present.
// It never changes: a member that has news registers again.
type Registration struct {
	// Key tells this registration from all others, past and future.
	Key       string
	ID        string
	Process   string
	Priority  int
	Lease     time.Duration
	Unhealthy bool
	// Progress is filled in only for a Ranked member that lists the candidates.
	Progress Progress
}

// Covers reports whether unregistering r removes other.
func (r Registration) Covers(other Registration) bool {
	return r.Process == other.Process && (r.Key == "" || r.Key == other.Key)
}

// Registered is a new registration and the session that it lasts for.
type Registered struct {
	Registration Registration
	Session      uint64
	// Time is the store's wall clock, from a store whose reads cannot tell it.
	Time time.Time
}

// Targets are what Watch looks at.
type Targets struct {
	Registrations []Registration
	// Marker adds the public sign that a takeover puts up and a release takes
	// down. An operator removes it to make the holder step down. In a store
	// that has none, it counts as present.
	Marker bool
}

// Presence is the answer to Watch. A new session explains why all has gone.
type Presence struct {
	Present bool
	Session uint64
}

// Change is a set of things that may have changed.
type Change uint8

// The kinds of change.
const (
	RecordChanged Change = 1 << iota
	MembersChanged
	PolicyChanged
	// Reconnected means that anything may have changed unnoticed.
	Reconnected
)

// ByPriority is the order of candidates, when used in a stable sort.
func ByPriority(a, b Registration) int { return cmp.Compare(b.Priority, a.Priority) }
