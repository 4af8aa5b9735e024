package format

import (
	"errors"
	"fmt"
	"time"
)

// HistoryLength is how many past terms a store keeps.
const HistoryLength = 100

const reasonLapsed = "the lease ran out"

// Past is a term that has ended.
type HistoryEntry struct {
	Number  int64     `json:"number"`
	ID      string    `json:"id"`
	Token   int64     `json:"token"`
	Started time.Time `json:"started"`
	// Ended is the release or, failing that, the last renewal.
	Ended  time.Time `json:"ended"`
	Reason string    `json:"reason"`
	Clean  bool      `json:"clean"`
}

// Past describes r's term as one that is over.
func (r Record) HistoryEntry() HistoryEntry {
	past := HistoryEntry{Number: r.Number, ID: r.ID, Token: r.Token, Started: r.Since, Ended: r.Updated}
	switch r.State {
	case Released:
		past.Reason, past.Clean = r.Reason, r.Clean
	case Held:
		past.Reason = reasonLapsed
	case Lost:
		past.Reason = "the group's record was lost"
	}
	return past
}

// Lapsed reports whether the term was taken over without a release.
func (p HistoryEntry) Lapsed() bool { return p.Reason == reasonLapsed }

// Slot names the place of p in a ring, which needs no pruning.
func (p HistoryEntry) Slot() string { return fmt.Sprintf("%02d", p.Number%HistoryLength) }

// Validate refuses an entry that no member could have written.
func (p HistoryEntry) Validate() error {
	if p.Token <= 0 {
		return errors.New("it has no token")
	}
	return nil
}

// Retires returns the term that the swap adds to the history, if any.
func (s Swap) Retires() (HistoryEntry, bool) {
	if !s.Takes() || s.From.Record == nil || s.From.Record.Number == 0 {
		return HistoryEntry{}, false
	}
	return s.From.Record.HistoryEntry(), true
}
