package member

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
)

// legacy is what earlier processes of this member have left.
type legacy struct {
	// token is that of a term whose last hook is owed, or zero.
	token int64
	ids   []string
}

// findInheritance returns a channel that yields once.
func (l *loop) findInheritance() (found <-chan legacy, stop func()) {
	if l.config.Hooks.Retry == nil || l.inheritanceKnown {
		return nil, func() {}
	}
	ctx, cancel := context.WithCancel(l.alive)
	inherited, done := make(chan legacy, 1), make(chan struct{})
	go func() {
		defer close(done)
		handle := l.store.Group(l.config.Group, group.Options{})
		defer handle.Close()
		search := inheritance{group: handle, self: l.Self(), key: l.config.restartKey, ids: []string{l.config.ID}}
		for ctx.Err() == nil {
			token, wait, err := search.look(ctx)
			if err != nil {
				wait = l.config.Lease / 4
			} else if wait == 0 {
				inherited <- legacy{token, search.gone}
				return
			}
			select {
			case <-time.After(wait):
			case <-ctx.Done():
			}
		}
	}()
	return inherited, func() { cancel(); <-done }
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

// rememberID lets the next process find this term in the history, although its ID will differ.
func (l *loop) rememberID(term *Term) error {
	key, values := l.config.restartKey, term.Values(format.FenceSpace)
	if key == "" {
		return nil
	}
	found, err := values.Get(term.ctx, key)
	if err != nil {
		return err
	}
	// What the former IDs owed has been done, or this term would not have begun.
	ids := slices.DeleteFunc(decodeIDs(key, found), func(id string) bool { return id == l.config.ID || slices.Contains(l.formerIDs, id) })
	ids = append(ids[max(0, len(ids)+1-maxRecentIDs):], l.config.ID)
	return values.Put(term.ctx, format.Value{Key: key, Data: format.Encode(recentIDs{ids})})
}

// inheritedTerm stands for a term of an earlier process, and is over.
func (l *loop) inheritedTerm(token int64) *Term {
	term := l.newTerm(election.Begin{Token: token})
	term.inherited = true
	term.end(errTermOver)
	return term
}

// Inherited reports whether the term was an earlier process's, of which only the token is known.
func (t *Term) Inherited() bool { return t.inherited }

type inheritance struct {
	group *group.Handle
	self  format.Member
	// key is the restartKey, until it has been read.
	key string
	// ids are those still to look at, and gone is those under the key whose processes have ended.
	ids, gone []string
	// held is the record under which another process had this ID at the last look.
	held *format.Record
}

// look returns the token of an ID's last term if its hook is owed, or how long until that is known.
func (i *inheritance) look(ctx context.Context) (token int64, wait time.Duration, err error) {
	if i.key != "" {
		found, err := i.group.Get(ctx, format.FenceSpace, []string{i.key})
		if err != nil {
			return 0, 0, err
		}
		seen, err := i.group.Inspect(ctx)
		if err != nil {
			return 0, 0, err
		}
		i.gone = slices.DeleteFunc(decodeIDs(i.key, found), func(id string) bool {
			return slices.ContainsFunc(seen.Members, func(m format.Member) bool { return m.ID == id && m.Process != i.self.Process })
		})
		i.ids, i.key = i.gone, ""
	}
	for ; len(i.ids) > 0; i.ids, i.held = i.ids[1:], nil {
		i.self.ID = i.ids[0]
		if token, wait, err = i.lookAtID(ctx); token != 0 || wait != 0 || err != nil {
			break
		}
	}
	return token, wait, err
}

func (i *inheritance) lookAtID(ctx context.Context) (token int64, wait time.Duration, err error) {
	seen, err := i.group.Inspect(ctx)
	if err != nil || seen.Record == nil {
		return 0, 0, err
	}
	if r := seen.Record; r.ID == i.self.ID && r.Process != i.self.Process {
		left := election.TimeLeft(seen)
		switch {
		case left == 0:
			return owedToken(r.HistoryEntry(), r.State != format.Released), 0, nil
		case i.held != nil && !i.held.SameSwap(*r):
			// That process lives, and the hook would stop the service under it.
			return 0, 0, nil
		}
		i.held = r
		return 0, left, nil
	}
	terms, err := i.group.History(ctx)
	terms = slices.DeleteFunc(terms, func(p format.HistoryEntry) bool { return p.ID != i.self.ID })
	if len(terms) == 0 {
		return 0, 0, err
	}
	last := slices.MaxFunc(terms, func(a, b format.HistoryEntry) int { return cmp.Compare(a.Token, b.Token) })
	return owedToken(last, last.Lapsed()), 0, nil
}

func owedToken(term format.HistoryEntry, unreleased bool) int64 {
	if unreleased || strings.HasPrefix(term.Reason, FailureReason(HookStandby, nil)) {
		return term.Token
	}
	return 0
}
