package format

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// foreignProcess stands for any program that is not baton. No member has it as its name.
const foreignProcess = "foreign" + processSuffix

// Claim is who holds a record, in the terms that other programs' elections share with baton's.
type Claim struct {
	// Holder is empty if the record is free.
	Holder string
	// Lease is how long others must see no change before they take it.
	Lease time.Duration
	// Since and Updated are for people to read.
	Since, Updated time.Time
}

// Forever is the lease of a claim that only a later swap ends.
const Forever = time.Duration(1<<63 - 1)

// Claim returns what keeps other programs from r for as long as it keeps members from it.
func (r Record) Claim() Claim {
	claim := Claim{Lease: r.Lease.Duration(), Since: r.Since, Updated: r.Updated}
	switch {
	case r.State == Lost:
		claim.Holder = "baton: the record was lost"
	case r.State == Held || r.Policy.LeftActive:
		// A program with the same identity would take the record for its own.
		claim.Holder = r.ID + "_" + r.Process
	}
	if r.Policy.LeftActive {
		claim.Lease = Forever
	}
	return claim
}

// SealClaim keeps other programs from a sealed group, which may be active on another store.
var SealClaim = Claim{Holder: "baton: the group is sealed", Lease: Forever}

// Foreign reports whether r stands for another program's claim.
func (r Record) Foreign() bool { return r.Displaced != nil && r.Process == foreignProcess }

// DisplacedBy returns the record as members must see it once another program has written a
// claim over r, which is the zero Record if baton has written none. write tells that
// program's writes apart. All members make the same of it, so it need not be stored.
func (r Record) DisplacedBy(claim Claim, write uint64) (Record, error) {
	next := Record{
		State: Held, ID: Line(claim.Holder), Process: foreignProcess, Lease: MillisOf(max(claim.Lease, MinLease)),
		Token: r.Token + 1, Number: r.Number, Serial: r.Serial + 1, Attempt: write, Since: claim.Since, Updated: claim.Updated,
		// No member asks for a handover that would never come.
		Priority: maxPriority, Unfenced: slices.Clone(r.Unfenced), Policy: r.Policy, Loss: r.Loss, Displaced: &r,
	}
	// Nothing shows that the program has waited for r's holder. One that gives up its own
	// term late can even blank a successor's claim.
	mayAct := r.State == Held || r.State == Lost
	if mayAct {
		next.Lease = max(next.Lease, r.Lease)
	}
	switch {
	case claim.Holder == "" && mayAct:
		next.State, next.ID, next.Address = Lost, r.ID, r.Address
	case claim.Holder == "":
		next.State, next.ID, next.Clean, next.Reason = Released, "another program", true, "it released the role"
	case claim.Lease > MaxLease:
		return Record{}, fmt.Errorf("%s holds it with a lease of %v, and baton waits for none above 1h", next.ID, claim.Lease)
	}
	if r.ID != "" && (mayAct || !r.Clean && !r.Idle) {
		next.Unfenced = append(next.Unfenced, Holder{ID: r.ID, Address: r.Address, Token: r.Token})
	}
	next.Lease, next.LastServed = min(next.Lease, MillisOf(MaxLease)), cmp.Or(r.LastServed, r.ID)
	return next, nil
}
