package store

import (
	"errors"
	"fmt"
	"time"
)

// State says whether a record may be taken at once.
type State string

// The states of a record.
const (
	// Held means that the holder may be acting.
	Held State = "held"
	// Released means that nobody is acting.
	Released State = "released"
	// Lost replaces a record that vanished. Someone may be acting on the old one.
	Lost State = "lost"
)

// maxToken is the largest integer that every JSON parser reads exactly.
const maxToken = 1<<53 - 1

// Record says who may act. When it is not held, it describes the last term.
type Record struct {
	State   State  `json:"state"`
	ID      string `json:"id,omitempty"`
	Process string `json:"process,omitempty"`
	Address string `json:"address,omitempty"`
	Token   int64  `json:"token"`
	Lease   Millis `json:"lease_ms"`
	// Since is for people to read. The election trusts no wall clock.
	Since time.Time `json:"since,omitzero"`
	// Serial counts swaps, so that a record from a backup shows its age.
	Serial int64 `json:"serial"`
	// Attempt tells the writer which of its swaps this was.
	Attempt uint64 `json:"attempt"`
	// Clean and Reason say how a released term ended.
	Clean  bool   `json:"clean,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Millis is a length of time as it is stored.
type Millis int64

// MillisOf rounds d down to whole milliseconds.
func MillisOf(d time.Duration) Millis { return Millis(d.Milliseconds()) }

// Duration converts m.
func (m Millis) Duration() time.Duration { return time.Duration(m) * time.Millisecond }

func (m Millis) validLease() bool { return m >= MillisOf(MinLease) && m <= MillisOf(MaxLease) }

// OlderThan reports whether r comes before other in a group's history.
func (r Record) OlderThan(other Record) bool {
	return r.Token < other.Token || r.Token == other.Token && r.Serial < other.Serial
}

// HeldBy reports whether r is that very term of that very process.
func (r Record) HeldBy(process string, token int64) bool {
	return r.State == Held && r.Process == process && r.Token == token
}

// Release returns the record that ends r's term.
func (r Record) Release(clean bool, reason string) Record {
	r.State, r.Clean, r.Reason = Released, clean, reason
	r.Serial++
	return r
}

// Validate refuses a record that no member could have written.
func (r Record) Validate() error {
	switch {
	case r.State != Held && r.State != Released && r.State != Lost:
		return errors.New("its state is not held, released or lost")
	case r.Token < 0 || r.Token >= maxToken:
		return fmt.Errorf("its token %d is out of range", r.Token)
	case !r.Lease.validLease():
		return fmt.Errorf("its lease of %d ms is out of range", r.Lease)
	}
	return nil
}
