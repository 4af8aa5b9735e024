//go:build linux

package testenv

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Acts is a log to which members append "+ TOKEN ID PID UPTIME_NS" for everything
// they do. When the test ends, it fails if two terms overlapped or a token fell.
type Acts struct {
	Path string

	t     testing.TB
	mu    sync.Mutex
	file  *os.File
	rest  []byte
	terms map[termKey]*Term
}

// Two members under one token are two terms.
type termKey struct {
	token int64
	id    string
}

// Term is the acts of one member under one token.
type Term struct {
	Token int64
	ID    string
	// PIDs are the processes that acted, in order of their first act.
	PIDs        []int
	First, Last time.Duration
}

// NewActs returns an empty log, which is judged when the test ends.
func NewActs(t testing.TB) *Acts {
	t.Helper()
	a := NewUnjudgedActs(t)
	t.Cleanup(func() { Must(t, Judge(a.Terms())) })
	return a
}

// NewUnjudgedActs returns an empty log for members that may overlap.
func NewUnjudgedActs(t testing.TB) *Acts {
	t.Helper()
	a := &Acts{Path: filepath.Join(t.TempDir(), "acts"), t: t, terms: make(map[termKey]*Term)}
	var err error
	a.file, err = os.Create(a.Path)
	Must(t, err)
	t.Cleanup(func() { _ = a.file.Close() })
	return a
}

// Judge returns an error if terms, in order of their first act, overlap or fall.
func Judge(terms []Term) error {
	for i := 1; i < len(terms); i++ {
		before, after := terms[i-1], terms[i]
		if after.First <= before.Last {
			return fmt.Errorf("%+v acted %v into the term of %+v", before, before.Last-after.First, after)
		}
		if after.Token <= before.Token {
			return fmt.Errorf("the token did not rise from %+v to %+v", before, after)
		}
	}
	return nil
}

// Terms returns the terms so far, in order of their first act.
func (a *Acts) Terms() []Term {
	a.t.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	more, err := io.ReadAll(a.file)
	Must(a.t, err)
	a.rest = append(a.rest, more...)
	whole := bytes.LastIndexByte(a.rest, '\n') + 1
	for line := range strings.Lines(string(a.rest[:whole])) {
		a.add(line)
	}
	a.rest = a.rest[whole:]

	terms := make([]Term, 0, len(a.terms))
	for _, term := range a.terms {
		terms = append(terms, *term)
	}
	slices.SortFunc(terms, func(x, y Term) int { return cmp.Compare(x.First, y.First) })
	return terms
}

func (a *Acts) add(line string) {
	// A kill can cut a write short at a page's end, and the next act then shares its line.
	fields := strings.Fields(line[strings.LastIndexByte(line, '+')+1:])
	if len(fields) != 4 {
		a.t.Fatalf("bad act %q", line)
	}
	number := func(i int) int64 {
		value, err := strconv.ParseInt(fields[i], 10, 64)
		Must(a.t, err)
		return value
	}
	key, pid, at := termKey{number(0), fields[1]}, int(number(2)), time.Duration(number(3))
	term := a.terms[key]
	if term == nil {
		term = &Term{Token: key.token, ID: key.id, First: at}
		a.terms[key] = term
	}
	term.First, term.Last = min(term.First, at), max(term.Last, at)
	if !slices.Contains(term.PIDs, pid) {
		term.PIDs = append(term.PIDs, pid)
	}
}

// Latest returns the term that began last, or the zero Term.
func (a *Acts) Latest() Term {
	a.t.Helper()
	if terms := a.Terms(); len(terms) > 0 {
		return terms[len(terms)-1]
	}
	return Term{}
}

// AwaitNext returns the first term that began after the given one.
func (a *Acts) AwaitNext(after Term) (next Term) {
	a.t.Helper()
	Wait(a.t, fmt.Sprintf("a term after %+v", after), func() bool {
		terms := a.Terms()
		i := slices.IndexFunc(terms, func(t Term) bool {
			return t.First > after.First && (t.Token != after.Token || t.ID != after.ID)
		})
		if i >= 0 {
			next = terms[i]
		}
		return i >= 0
	})
	return next
}

// Refresh returns a term with its acts up to now.
func (a *Acts) Refresh(term Term) Term {
	a.t.Helper()
	a.Terms()
	a.mu.Lock()
	defer a.mu.Unlock()
	return *a.terms[termKey{term.Token, term.ID}]
}

// AwaitActAfter returns the latest term once it has acted after a time.
func (a *Acts) AwaitActAfter(at time.Duration) (latest Term) {
	a.t.Helper()
	Wait(a.t, "an act", func() bool {
		latest = a.Latest()
		return latest.Last > at
	})
	return latest
}
