package format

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
	State    State  `json:"state"`
	ID       string `json:"id,omitempty"`
	Process  string `json:"process,omitempty"`
	Address  string `json:"address,omitempty"`
	Token    int64  `json:"token"`
	Lease    Millis `json:"lease_ms"`
	Priority int    `json:"priority,omitempty"`
	// Since and Updated are for people to read. The election trusts no wall clock.
	Since   time.Time `json:"since,omitzero"`
	Updated time.Time `json:"updated,omitzero"`
	// Number is the term's place in the history, unless it repeats one of Failures.
	Number int64 `json:"number,omitempty"`
	// Serial counts swaps, so that a record from a backup shows its age.
	Serial int64 `json:"serial"`
	// Attempt tells the writer which of its swaps this was.
	Attempt uint64 `json:"attempt"`
	// Clean and Reason say how a released term ended.
	Clean  bool   `json:"clean,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Failed is set if its check, a hook or its work failed. It may have ended clean all the same.
	Failed bool `json:"failed,omitempty"`
	// Failures are the history's entries for the failed terms just before this one.
	Failures []HistoryEntry `json:"failures,omitempty"`
	// Lock is set if the holder wanted one term only.
	Lock bool `json:"lock,omitempty"`
	// Chosen is set if the term began with an operator's handover, which no member may preempt.
	Chosen bool `json:"chosen,omitempty"`
	// Starting is set until the holder's hooks have succeeded, and Idle on the
	// release of a term whose work never started.
	Starting bool `json:"starting,omitempty"`
	Idle     bool `json:"idle,omitempty"`
	// LastServed is the last ID whose work started, until this term's does.
	LastServed string `json:"last_served,omitempty"`
	// Unfenced are the holders whose terms ended unclean since work last started.
	Unfenced []Holder `json:"unfenced,omitempty"`

	// Policy is in the record so that no takeover can miss a change of it.
	Policy Policy `json:"policy,omitzero"`
	// Loss names the latest time that the store was found to have lost data. What was
	// stored under another Loss may be out of date.
	Loss int64 `json:"loss,omitempty"`
	// Aged is how old the holder's last swap was when the policy was changed.
	Aged Millis `json:"aged_ms,omitempty"`

	// Displaced is the last record that baton wrote, if this one is Foreign.
	Displaced *Record `json:"-"`
}

// Holder names the member of an earlier term.
type Holder struct {
	ID      string `json:"id"`
	Address string `json:"address,omitempty"`
	// Token is at least that of its latest term, where it is set. Older releases erase it.
	Token int64 `json:"token,omitempty"`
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

// SameSwap reports whether r and other differ at most by a change of policy.
func (r Record) SameSwap(other Record) bool {
	return r.State == other.State && r.Process == other.Process && r.Token == other.Token &&
		r.Serial == other.Serial && r.Attempt == other.Attempt && r.Lease == other.Lease
}

// Renew returns the record that extends r's term.
func (r Record) Renew(now time.Time) Record {
	r.Serial, r.Updated, r.Aged = r.Serial+1, Stamp(now), 0
	if !r.HistoryEntry().brief() {
		r.Failures = nil
	}
	return r
}

// Release returns the record that ends r's term.
func (r Record) Release(now time.Time, clean bool, reason string) Record {
	r.State, r.Clean, r.Reason, r.Starting = Released, clean && !r.Policy.LeftActive, reason, false
	return r.Renew(now)
}

// WithPolicy returns r, whose last swap has the given age, under another policy.
func (r Record) WithPolicy(policy Policy, age time.Duration) Record {
	r.Policy, r.Aged = policy, max(r.Aged, MillisOf(age))
	return r
}

// Stamp returns a time as it is stored.
func Stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

// Validate refuses a record that no member could have written.
func (r Record) Validate() error {
	switch {
	case r.State != Held && r.State != Released && r.State != Lost:
		return errors.New("its state is not held, released or lost")
	case r.Token < 0 || r.Token >= maxToken:
		return fmt.Errorf("its token %d is out of range", r.Token)
	case r.Number < 0 || r.Aged < 0:
		return errors.New("its number or age is negative")
	case !r.Lease.validLease():
		return fmt.Errorf("its lease of %d ms is out of range", r.Lease)
	}
	return nil
}
