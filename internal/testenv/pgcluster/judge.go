//go:build linux

package pgcluster

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Missing returns the acknowledged commits that a primary does not have.
func (w *Writers) Missing(primary *Host) []Commit {
	w.c.t.Helper()
	commits := slices.Clone(w.Commits())
	present := make(map[int64]bool)
	for field := range strings.FieldsSeq(primary.Query("SELECT id FROM acked")) {
		row, _ := strconv.ParseInt(field, 10, 64)
		present[row] = true
	}
	return slices.DeleteFunc(commits, func(commit Commit) bool { return present[commit.Row] })
}

// Overlap returns an error if two servers acknowledged commits on one timeline, or one took a commit after
// a later timeline had acknowledged one. An answer that merely arrived late, as after a freeze, is no overlap.
// The commits are in the order of their acknowledgement.
func Overlap(commits []Commit) error {
	firsts := make(map[int]Commit)
	for _, commit := range commits {
		if _, seen := firsts[commit.Timeline]; !seen {
			firsts[commit.Timeline] = commit
		}
		for timeline, first := range firsts {
			if timeline == commit.Timeline && first.Host != commit.Host || timeline > commit.Timeline && first.Acked.Before(commit.Sent) {
				return fmt.Errorf("two primaries: %v came after %v", commit, first)
			}
		}
	}
	return nil
}

// Verify stops the writers, and fails the test unless every acknowledged row is on the primary, no two
// servers acknowledged commits at once, and the given standbys come to have the same rows.
func (w *Writers) Verify(primary *Host, standbys ...*Host) {
	t := w.c.t
	t.Helper()
	w.Stop()
	if missing := w.Missing(primary); len(missing) > 0 {
		t.Errorf("%s lacks %d of %d acknowledged rows, from %v to %v", primary, len(missing), len(w.Commits()), missing[0], missing[len(missing)-1])
	}
	if err := Overlap(w.Commits()); err != nil {
		t.Error(err)
	}
	const digest = "SELECT count(*), md5(string_agg(id::text, ',' ORDER BY id)) FROM acked"
	for _, standby := range standbys {
		// An insert whose writer has gone may still commit.
		poll(w.c, fmt.Sprint(standby, " to have the rows of ", primary), func() bool { return standby.Answers(digest, primary.Query(digest)) })
	}
}
