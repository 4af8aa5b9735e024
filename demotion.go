package baton

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/support/retry"
)

// past is what a member knows of the terms that it may have to demote.
type past struct {
	// promoted is the latest such term, which may stand for one of an earlier process.
	promoted *Term
	// key is the restartKey, if the ID changes with each restart and the role demotes.
	key string
	// formerIDs is the IDs that earlier processes of this member may have had.
	formerIDs []string
}

// inheritance is what earlier processes of this member have left.
type inheritance struct {
	// token is that of a term whose demotion is pending, or zero.
	token int64
	ids   []string
}

// restartKey names a member by what a restart keeps: its command line, its folder and its address.
func restartKey(address string) string {
	folder, _ := os.Getwd()
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%q%q", os.Args, folder, address))
	return fmt.Sprintf("id-%x", sum[:8])
}

// recentIDs is stored under a restartKey. It is a list because members that differ only in their environment share one.
type recentIDs struct {
	IDs []string `json:"ids"`
}

const maxRecentIDs = 16

func (recentIDs) Validate() error { return nil }

func decodeIDs(key string, found map[string][]byte) []string {
	var recent recentIDs
	_ = format.Decode(key, found[key], &recent) // Without the list, no earlier process is known.
	return recent.IDs
}

// rememberTerm notes a term that is about to be promoted.
func (e *elector) rememberTerm(term *Term) {
	if e.past.promoted = term; e.past.key == "" {
		return
	}
	if err := e.storeID(term); err != nil && term.ctx.Err() == nil {
		e.log.Warn("cannot store this member's ID, so a restart would not repeat a failed on-standby hook", "error", err)
	}
}

// storeID lets the next process find this term in the history, although its ID will differ.
func (e *elector) storeID(term *Term) error {
	key, values := e.past.key, Space{stored: format.FenceSpace, term: term}
	found, err := values.Get(term.ctx, key)
	if err != nil {
		return err
	}
	// The demotions of the former IDs have been done, or this term would not have begun.
	ids := slices.DeleteFunc(decodeIDs(key, found), func(id string) bool { return id == e.config.ID || slices.Contains(e.past.formerIDs, id) })
	ids = append(ids[max(0, len(ids)+1-maxRecentIDs):], e.config.ID)
	return values.Put(term.ctx, Value{Key: key, Data: format.Encode(recentIDs{ids})})
}

// lookUpPast yields what earlier processes have left, unless the member is out first.
func (e *elector) lookUpPast(found chan<- inheritance) {
	backoff := retry.Backoff{First: e.config.Lease / 16, Max: e.config.Lease / 4}
	_ = retry.Do(e.alive, backoff, func(error) bool { return false }, func() error {
		ids, err := e.earlierIDs()
		var token int64
		for i := 0; i < len(ids) && token == 0 && err == nil; i++ {
			token, err = e.pendingUnder(ids[i])
		}
		// Only a member that has read the record knows whether its hands are off.
		for state := e.State(); token != 0 && err == nil && e.config.HandsOff && !state.Joined; state = e.State() {
			select {
			case <-state.Changed:
			case <-e.alive.Done():
				err = e.alive.Err()
			}
		}
		if err == nil {
			found <- inheritance{token, ids}
		}
		return err
	})
}

// earlierIDs returns the member's ID or, if that changes with each restart, those under
// its restartKey whose processes have ended.
func (e *elector) earlierIDs() ([]string, error) {
	key := e.past.key
	if key == "" {
		return []string{e.config.ID}, nil
	}
	found, err := e.handle.Get(e.alive, format.FenceSpace, []string{key})
	if err != nil {
		return nil, err
	}
	seen, err := e.handle.Inspect(e.alive)
	return slices.DeleteFunc(decodeIDs(key, found), func(id string) bool {
		return slices.ContainsFunc(seen.Members, func(m format.Member) bool { return m.ID == id && m.Process != e.process })
	}), err
}

// pendingUnder returns the token of an ID's last term if its demotion is pending. If another
// process holds the role under that ID, it waits until that term is renewed or has run out.
func (e *elector) pendingUnder(id string) (token int64, err error) {
	var held *format.Record
	for {
		seen, err := e.handle.InspectRecord(e.alive)
		switch r, left := seen.Record, election.TimeLeft(seen); {
		case err != nil || r == nil:
			return 0, err
		case r.ID != id || r.Process == e.process:
			return e.pendingInHistory(id)
		case left == 0:
			return pendingToken(r.HistoryEntry(), r.State != format.Released || r.Policy.LeftActive), nil
		case held != nil && !held.SameSwap(*r):
			// That process lives, and the hook would stop the service under it.
			return 0, nil
		case !retry.Sleep(e.alive, left):
			return 0, e.alive.Err()
		}
		held = seen.Record
	}
}

func (e *elector) pendingInHistory(id string) (token int64, err error) {
	terms, err := e.handle.History(e.alive)
	terms = slices.DeleteFunc(terms, func(p format.HistoryEntry) bool { return p.ID != id })
	if len(terms) == 0 {
		return 0, err
	}
	last := slices.MaxFunc(terms, func(a, b format.HistoryEntry) int { return cmp.Compare(a.Token, b.Token) })
	return pendingToken(last, last.Lapsed()), nil
}

func pendingToken(term format.HistoryEntry, unreleased bool) int64 {
	if unreleased || strings.HasPrefix(term.Reason, format.ReasonHandsOff) || strings.HasPrefix(term.Reason, format.FailureReason(format.HookStandby, nil)) {
		return term.Token
	}
	return 0
}
