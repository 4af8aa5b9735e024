package format

import (
	"fmt"
	"time"
)

// Revision names one state of a record, as read over one connection.
type Revision struct {
	// Epoch is random, and changes when the record is made anew. It is empty if
	// there is no record.
	Epoch string
	// Version changes with each swap, and means nothing across epochs. Only its store can read it.
	Version string
	// Connection counts connections. A store cannot be restored from a backup without
	// breaking them, so a swap is refused on any but the one that read.
	Connection uint64
}

// String leaves out the random epoch, so that a simulation's trace is the same each time.
func (r Revision) String() string { return fmt.Sprintf("%s@%d", r.Version, r.Connection) }

// Snapshot is the result of a read.
type Snapshot struct {
	Revision Revision
	// Record is nil if there is none.
	Record *Record
	// Remnant is set if there is no record, but a sign that there was one.
	Remnant bool
	// Session counts sessions. Registrations and terms do not outlive theirs.
	Session uint64
	// Recovery and Time are given by Read, and only by a store that can know them.
	Recovery Recovery
	// Time is the store's wall clock, at the read or shortly before.
	Time time.Time
	// SinceOutage, unless zero, is the age of a connection that was made only after
	// dials had failed. The store may have been restored meanwhile. A store whose Read
	// waits for a connection must give it, as its caller never sees those failures.
	SinceOutage time.Duration
}

// Recovery describes a server's last start or promotion. The zero value says
// that it lost nothing.
type Recovery struct {
	// Lossy is set if it may have lost writes, or if that cannot be seen.
	Lossy bool
	// Ago is at most the time that has passed since. If the server's age cannot
	// be seen, it is the age of the connection.
	Ago time.Duration
	// Guessed is set if Ago is the age of the connection.
	Guessed bool
}

// Swap is a conditional change of the record.
type Swap struct {
	From Snapshot
	To   Record
}

// Takes reports whether the swap begins a term.
func (s Swap) Takes() bool {
	return s.To.State == Held && (s.From.Record == nil || s.From.Record.Token != s.To.Token)
}

// UpdatesPolicy reports whether the swap changes only the policy.
func (s Swap) UpdatesPolicy() bool {
	return s.From.Record != nil && s.To.SameSwap(*s.From.Record) && !s.To.Policy.Equal(s.From.Record.Policy)
}

// Renews reports whether the swap extends a term.
func (s Swap) Renews() bool { return s.To.State == Held && !s.Takes() && !s.UpdatesPolicy() }

// Releases reports whether the swap ends a term.
func (s Swap) Releases() bool {
	return s.To.State == Released && s.From.Record != nil && !s.UpdatesPolicy()
}

// Inspection is a group's state in full.
type Inspection struct {
	Snapshot
	// Age is the time since the last swap, by the store's clock.
	Age time.Duration
	// Members are in order of arrival.
	Members []Member
}

// SinceRenewal is Age, but counts from the holder's last swap and not an operator's.
func (i Inspection) SinceRenewal() time.Duration { return i.Age + i.Record.Aged.Duration() }
