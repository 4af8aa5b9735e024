package baton

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
)

// HistoryEntry describes one term, or several of one ID that have failed alike, each within two
// minutes and with no other kind of term between them. Its times are by its holder's clock.
type HistoryEntry struct {
	ID string `json:"id"`
	// Count is the number of terms. Started is that of the first, and Token and Ended are those
	// of the last. So the entries of members that fail in turn overlap.
	Count   int       `json:"count"`
	Token   int64     `json:"token"`
	Started time.Time `json:"started"`
	// Ended is nil for the present term. For one that was never released, it is
	// the last renewal.
	Ended  *time.Time `json:"ended"`
	Reason string     `json:"reason"`
	Clean  bool       `json:"clean"`
	// Failed is set if the health check, a hook or the work failed. Work that stopped in time after a
	// failed check is Clean too.
	Failed bool `json:"failed,omitempty"`
	// GapMillis is the time from the end of the term before, or nil if that is
	// not known. It is only as exact as the two hosts' clocks agree.
	GapMillis *int64 `json:"gap_ms"`
	// Stale is set on every entry if a server without a quorum has answered, as in [Status].
	// The last term may then have ended, and others may have followed.
	Stale bool `json:"stale,omitempty"`
}

// History returns the last 100 entries, oldest first, the present term included.
// It waits for the store until ctx is done.
func (g *Group) History(ctx context.Context) ([]HistoryEntry, error) {
	ctx = g.store.AllowStale(ctx)
	terms, present, err := g.terms(ctx)
	if err != nil {
		return nil, err
	}
	history := make([]HistoryEntry, len(terms))
	// latest is the entry, of those so far, that has the latest term.
	var latest format.HistoryEntry
	for i, term := range terms {
		history[i] = HistoryEntry{ID: term.ID, Count: 1 + term.Repeats, Token: term.Token, Started: term.Started, Stale: store.IsStale(ctx)}
		if term.Token != present {
			history[i].Ended, history[i].Reason, history[i].Clean, history[i].Failed = &term.Ended, term.Reason, term.Clean, term.Failed
		}
		if i > 0 && terms[i-1].Number+1 == term.Number && latest.Token < term.First() {
			history[i].GapMillis = new(max(term.Started.Sub(latest.Ended).Milliseconds(), 0))
		}
		if term.Token > latest.Token {
			latest = term
		}
	}
	return history[max(0, len(history)-format.HistoryLength):], nil
}

// terms returns the history with the record's term, and the token of that if it is not over.
func (g *Group) terms(ctx context.Context) (terms []format.HistoryEntry, present int64, err error) {
	// The record comes first, or a takeover in between would leave a hole.
	seen, err := g.inspect(ctx)
	if err != nil {
		return nil, 0, err
	}
	if terms, err = observe(ctx, g, func(h *group.Handle) ([]format.HistoryEntry, error) { return h.History(ctx) }); err != nil {
		return nil, 0, err
	}
	if r := seen.Record; r != nil && r.Number > 0 && !slices.ContainsFunc(terms, func(e format.HistoryEntry) bool { return e.Covers(r.ID, r.Token) }) {
		entry := r.Retire().Entry
		terms = append(slices.DeleteFunc(terms, func(e format.HistoryEntry) bool { return e.First() == entry.First() }), entry)
		if seen.inTerm() {
			present = r.Token
		}
	}
	slices.SortFunc(terms, func(a, b format.HistoryEntry) int { return cmp.Compare(a.First(), b.First()) })
	var keys []string
	for _, term := range terms {
		if term.Lapsed() && term.Token != present {
			keys = append(keys, group.EndNote(term.Token))
		}
	}
	notes, err := observe(ctx, g, func(h *group.Handle) (map[string]format.Note, error) { return h.Notes(ctx, keys) })
	for i, term := range terms {
		terms[i] = withEndNote(term, notes)
	}
	return terms, present, err
}
