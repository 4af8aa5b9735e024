package format

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// HistoryLength is how many past terms a store keeps.
const HistoryLength = 100

const reasonLapsed = "the lease ran out"

const (
	// BriefTerm is the longest term that may share an entry. It allows for a few hooks that time out.
	BriefTerm = 2 * time.Minute
	// RepeatWindow is how soon after a failure the same one counts as a repeat.
	RepeatWindow = 10 * time.Minute
	// maxFailures bounds Record.Failures. It is below HistoryLength, so their slots are still theirs.
	maxFailures = 32
)

// HistoryEntry is a term that has ended, or several of one ID that have failed alike. It
// then has the start of the first, and the token and the end of the last.
type HistoryEntry struct {
	Number  int64     `json:"number"`
	ID      string    `json:"id"`
	Token   int64     `json:"token"`
	Started time.Time `json:"started"`
	// Ended is the release or, failing that, the last renewal.
	Ended  time.Time `json:"ended"`
	Reason string    `json:"reason"`
	Clean  bool      `json:"clean"`
	Failed bool      `json:"failed,omitempty"`
	// Repeats counts the terms after the first, whose token is FirstToken if there are any.
	Repeats    int   `json:"repeats,omitempty"`
	FirstToken int64 `json:"first_token,omitempty"`
}

// First returns the token of the entry's first term.
func (e HistoryEntry) First() int64 { return cmp.Or(e.FirstToken, e.Token) }

// Covers reports whether the term of an ID with a token is one of the entry's.
func (e HistoryEntry) Covers(id string, token int64) bool {
	return e.ID == id && e.First() <= token && token <= e.Token
}

func (e HistoryEntry) brief() bool { return e.Ended.Sub(e.Started) <= BriefTerm }

// Retirement is what a takeover makes of the term before.
type Retirement struct {
	// Entry goes into the history, where it may replace one of earlier terms.
	Entry HistoryEntry
	// Number and Failures are those of the next record.
	Number   int64
	Failures []HistoryEntry
}

// Retire describes r's term as one that is over. A brief term that has failed as a recent one
// did takes no new place in the history, which a member in a loop would otherwise soon fill.
func (r Record) Retire() Retirement {
	// Another program's terms have no place in the history, and baton's last has yet to get its own.
	if r.Foreign() {
		return r.Displaced.Retire()
	}
	entry := r.HistoryEntry()
	if !entry.Failed || !entry.brief() {
		return Retirement{Entry: entry, Number: r.Number + 1}
	}
	recent := slices.DeleteFunc(slices.Clone(r.Failures), func(e HistoryEntry) bool { return e.Number <= r.Number-maxFailures })
	for i, e := range recent {
		if e.ID == entry.ID && e.Reason == entry.Reason && e.Clean == entry.Clean && entry.Started.Sub(e.Ended) <= RepeatWindow {
			entry.Number, entry.Started, entry.FirstToken, entry.Repeats = e.Number, e.Started, e.First(), e.Repeats+1
			return Retirement{Entry: entry, Number: r.Number, Failures: append(slices.Delete(recent, i, i+1), entry)}
		}
	}
	return Retirement{Entry: entry, Number: r.Number + 1, Failures: append(recent, entry)}
}

// HistoryEntry describes r's term as one that is over.
func (r Record) HistoryEntry() HistoryEntry {
	entry := HistoryEntry{Number: r.Number, ID: r.ID, Token: r.Token, Started: r.Since, Ended: r.Updated}
	switch r.State {
	case Released:
		entry.Reason, entry.Clean, entry.Failed = r.Reason, r.Clean, r.Failed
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
	return s.From.Record.Retire().Entry, true
}
