package baton

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/support/retry"
)

// past is what a member knows of the terms that it may have to demote.
type past struct {
	// promoted is the latest such term, which may stand for one of an earlier process.
	promoted *Term
	// key is the restartKey, if the ID changes with each restart and the role demotes.
	key string
	// formerIDs is the default IDs that earlier processes of this member may have had.
	formerIDs []string
}

// inheritance is what earlier processes of this member have left.
type inheritance struct {
	// token is that of a term whose demotion is pending, or zero.
	token int64
	ids   []string
}

// lookUpPast searches in the background, if that is needed, and yields once.
func (l *loop) lookUpPast() (found <-chan inheritance, stop func()) {
	if !l.life.AwaitsPast() {
		return nil, func() {}
	}
	ctx, cancel := context.WithCancel(l.alive)
	result, done := make(chan inheritance, 1), make(chan struct{})
	go func() {
		defer close(done)
		handle := l.group.store.Group(l.group.name, group.Options{})
		defer handle.Close()
		s := pastSearch{group: handle, process: l.process, key: l.past.key, ids: []string{l.config.ID}}
		for backoff := (retry.Backoff{First: l.config.Lease / 16, Max: l.config.Lease / 4}); ; {
			token, wait, err := s.look(ctx)
			if err != nil {
				wait = backoff.Next()
			} else if wait == 0 {
				result <- inheritance{token, s.gone}
				return
			}
			if !retry.Sleep(ctx, wait) {
				return
			}
		}
	}()
	return result, func() { cancel(); <-done }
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
func (l *loop) rememberTerm(term *Term) {
	if l.past.promoted = term; l.past.key == "" {
		return
	}
	if err := l.storeID(term); err != nil && term.ctx.Err() == nil {
		l.log.Warn("cannot store this member's ID, so a restart would not repeat a failed on-standby hook", "error", err)
	}
}

// storeID lets the next process find this term in the history, although its ID will differ.
func (l *loop) storeID(term *Term) error {
	key, values := l.past.key, Space{stored: format.FenceSpace, term: term}
	found, err := values.Get(term.ctx, key)
	if err != nil {
		return err
	}
	// The demotions of the former IDs have been done, or this term would not have begun.
	ids := slices.DeleteFunc(decodeIDs(key, found), func(id string) bool { return id == l.config.ID || slices.Contains(l.past.formerIDs, id) })
	ids = append(ids[max(0, len(ids)+1-maxRecentIDs):], l.config.ID)
	return values.Put(term.ctx, Value{Key: key, Data: format.Encode(recentIDs{ids})})
}

// pastSearch looks for the last term of this member's earlier processes.
type pastSearch struct {
	group   *group.Handle
	process string
	// key is the restartKey, until it has been read.
	key string
	// ids are those still to look at, and gone is those under the key whose processes have ended.
	ids, gone []string
	// held is the record under which another process had this ID at the last look.
	held *format.Record
}

// look returns the token of an ID's last term if its demotion is pending, or how long until that is known.
func (s *pastSearch) look(ctx context.Context) (token int64, wait time.Duration, err error) {
	if s.key != "" {
		found, err := s.group.Get(ctx, format.FenceSpace, []string{s.key})
		if err != nil {
			return 0, 0, err
		}
		seen, err := s.group.Inspect(ctx)
		if err != nil {
			return 0, 0, err
		}
		s.gone = slices.DeleteFunc(decodeIDs(s.key, found), func(id string) bool {
			return slices.ContainsFunc(seen.Members, func(m format.Member) bool { return m.ID == id && m.Process != s.process })
		})
		s.ids, s.key = s.gone, ""
	}
	for ; len(s.ids) > 0; s.ids, s.held = s.ids[1:], nil {
		if token, wait, err = s.lookAtID(ctx, s.ids[0]); token != 0 || wait != 0 || err != nil {
			break
		}
	}
	return token, wait, err
}

func (s *pastSearch) lookAtID(ctx context.Context, id string) (token int64, wait time.Duration, err error) {
	seen, err := s.group.InspectRecord(ctx)
	if err != nil || seen.Record == nil {
		return 0, 0, err
	}
	if r := seen.Record; r.ID == id && r.Process != s.process {
		left := election.TimeLeft(seen)
		switch {
		case left == 0:
			return pendingToken(r.HistoryEntry(), r.State != format.Released), 0, nil
		case s.held != nil && !s.held.SameSwap(*r):
			// That process lives, and the hook would stop the service under it.
			return 0, 0, nil
		}
		s.held = r
		return 0, left, nil
	}
	terms, err := s.group.History(ctx)
	terms = slices.DeleteFunc(terms, func(p format.HistoryEntry) bool { return p.ID != id })
	if len(terms) == 0 {
		return 0, 0, err
	}
	last := slices.MaxFunc(terms, func(a, b format.HistoryEntry) int { return cmp.Compare(a.Token, b.Token) })
	return pendingToken(last, last.Lapsed()), 0, nil
}

func pendingToken(term format.HistoryEntry, unreleased bool) int64 {
	if unreleased || strings.HasPrefix(term.Reason, format.FailureReason(format.HookStandby, nil)) {
		return term.Token
	}
	return 0
}
