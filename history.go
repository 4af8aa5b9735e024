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

// HistoryEntry describes one term. Its times are by its holder's clock.
type HistoryEntry struct {
	ID      string    `json:"id"`
	Token   int64     `json:"token"`
	Started time.Time `json:"started"`
	// Ended is nil for the present term. For one that was never released, it is
	// the last renewal.
	Ended  *time.Time `json:"ended"`
	Reason string     `json:"reason"`
	Clean  bool       `json:"clean"`
	// GapMillis is the time from the end of the term before, or nil if that is
	// not known. It is only as exact as the two hosts' clocks agree.
	GapMillis *int64 `json:"gap_ms"`
	// Stale is set on every entry if a server without a quorum has answered, as in [Status].
	// The last term may then have ended, and others may have followed.
	Stale bool `json:"stale,omitempty"`
}

// History returns the last 100 terms, oldest first, the present one included.
// It waits for the store until ctx is done.
func (g *Group) History(ctx context.Context) ([]HistoryEntry, error) {
	return g.history(g.store.AllowStale(ctx))
}

func (g *Group) history(ctx context.Context) ([]HistoryEntry, error) {
	// The record comes first, or a takeover in between would leave a hole.
	seen, err := g.inspect(ctx)
	if err != nil {
		return nil, err
	}
	terms, err := observe(ctx, g, func(h *group.Handle) ([]format.HistoryEntry, error) { return h.History(ctx) })
	if err != nil {
		return nil, err
	}
	var present int64
	if r := seen.Record; r != nil && r.Number > 0 && !slices.ContainsFunc(terms, func(p format.HistoryEntry) bool { return p.Token == r.Token }) {
		if terms = append(terms, r.HistoryEntry()); seen.inTerm() {
			present = r.Token
		}
	}
	slices.SortFunc(terms, func(a, b format.HistoryEntry) int { return cmp.Compare(a.Token, b.Token) })
	history := make([]HistoryEntry, len(terms))
	for i, term := range terms {
		history[i] = HistoryEntry{ID: term.ID, Token: term.Token, Started: term.Started, Stale: store.IsStale(ctx)}
		if term.Token != present {
			history[i].Ended, history[i].Reason, history[i].Clean = &term.Ended, term.Reason, term.Clean
		}
		if i > 0 && terms[i-1].Number+1 == term.Number {
			history[i].GapMillis = new(max(term.Started.Sub(terms[i-1].Ended).Milliseconds(), 0))
		}
	}
	return history[max(0, len(history)-format.HistoryLength):], nil
}
