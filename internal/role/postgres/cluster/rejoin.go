package cluster

import (
	"fmt"
	"slices"
	"strings"
)

// Switch is the end of a timeline in a later one's history.
type Switch struct {
	Timeline uint32
	At       LSN
}

// History is a timeline with those that it descends from, oldest first.
type History struct {
	Timeline uint32
	Switches []Switch
}

// HistoryFile returns the name of a timeline's file in pg_wal.
func HistoryFile(timeline uint32) string { return fmt.Sprintf("%08X.history", timeline) }

// ParseHistory reads a timeline's history file.
func ParseHistory(timeline uint32, text string) (History, error) {
	h := History{Timeline: timeline}
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		var s Switch
		var at string
		_, err := fmt.Sscanf(line, "%d %s", &s.Timeline, &at)
		if err == nil {
			s.At, err = ParseLSN(at)
		}
		if err != nil {
			return h, fmt.Errorf("%s is damaged: %w", HistoryFile(timeline), err)
		}
		h.Switches = append(h.Switches, s)
	}
	return h, nil
}

// end returns where a timeline ends in h, whose own ends at last.
func (h History) end(timeline uint32, last LSN) (LSN, bool) {
	if i := slices.IndexFunc(h.Switches, func(s Switch) bool { return s.Timeline == timeline }); i >= 0 {
		return h.Switches[i].At, true
	}
	return last, timeline == h.Timeline
}

// Rejoin is what a data folder must go through to follow the primary.
type Rejoin int

// The ways to rejoin.
const (
	Follow Rejoin = iota
	Rewind
	// Clone replaces the folder, and CloneAndKeep also keeps the old one aside.
	Clone
	CloneAndKeep
)

// Log describes a server's write-ahead log.
type Log struct {
	// History is the newest that the server has. A standby may not have replayed as far as its timeline.
	History  History
	Timeline uint32
	// Oldest is the first position that a primary still has.
	Oldest, End LSN
}

// Rejoin says how a folder that has followed a promotion can follow the state's primary.
func (s *State) Rejoin(followed int64, own, primary Log) Rejoin {
	end, shared := primary.History.end(own.Timeline, primary.End)
	_, sharedNewest := primary.History.end(own.History.Timeline, primary.End)
	n := len(own.History.Switches)
	onPath := shared && sharedNewest && own.End <= end && n <= len(primary.History.Switches) && slices.Equal(own.History.Switches, primary.History.Switches[:n])
	// Two servers that never saw each other's promotion take the same number for their timelines,
	// and on an idle cluster the same history too. Only the descent tells them apart.
	since, found := s.descent(followed)
	if !found || slices.ContainsFunc(since, func(p Promotion) bool { return p.Lossy && own.Timeline > p.From }) {
		return CloneAndKeep
	}
	switch {
	case onPath && own.End >= primary.Oldest:
		return Follow
	case onPath:
		return Clone
	case !s.Supersedes(followed):
		return CloneAndKeep
	case own.Timeline == primary.Timeline:
		// The primary has less than it once sent, so it is the one that has lost something.
		return CloneAndKeep
	case shared && end < primary.Oldest:
		return Clone
	}
	return Rewind
}
