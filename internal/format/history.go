package format

import (
	"errors"
	"fmt"
	"time"
)

// HistoryLength is how many past terms a store keeps.
const HistoryLength = 100

const reasonLapsed = "the lease ran out"

// HistoryEntry is a term that has ended.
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

// HistoryEntry describes r's term as one that is over.
func (r Record) HistoryEntry() HistoryEntry {
	entry := HistoryEntry{Number: r.Number, ID: r.ID, Token: r.Token, Started: r.Since, Ended: r.Updated}
	switch r.State {
	case Released:
		entry.Reason, entry.Clean = r.Reason, r.Clean
	case Held:
		entry.Reason = reasonLapsed
	case Lost:
		entry.Reason = "the group's record was lost"
	}
	return entry
}

// Lapsed reports whether the term was taken over without a release.
func (e HistoryEntry) Lapsed() bool { return e.Reason == reasonLapsed }

// Slot names the place of e in a ring, which needs no pruning.
func (e HistoryEntry) Slot() string { return fmt.Sprintf("%02d", e.Number%HistoryLength) }

// Validate refuses an entry that no member could have written.
func (e HistoryEntry) Validate() error {
	if e.Token <= 0 {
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
