package format

import "strings"

// Progress is how up to date a member was when it found the role free.
type Progress struct {
	// Token and Serial are those of the record that the member had seen when it registered.
	Token  int64 `json:"token"`
	Serial int64 `json:"serial"`
	// Known is set if Value was read while that record could be taken.
	Known bool  `json:"known,omitempty"`
	Value int64 `json:"value,omitempty"`
}

// For reports whether p was read for the takeover of r.
func (p Progress) For(r *Record) bool { return p.Known && p.Token == r.Token && p.Serial == r.Serial }

// RankedSuffix ends the name of a process that reports its progress. A plain listing then shows whom to wait for.
const RankedSuffix = "_p"

// Ranked reports whether a process reports its progress.
func Ranked(process string) bool { return strings.HasSuffix(process, RankedSuffix) }
