package format

import (
	"encoding/json"
	"errors"
	"fmt"
)

// sealVersion is no record's version. A release that knows no seals stops its work at one and never
// overwrites it. An unknown state would do that too, but that release would then advise deleting it.
const sealVersion = 2

// MovesSpace has a key for each move that has brought the group to where it is.
const MovesSpace Space = "moves"

// MoverID is the member that a move joins the old store as.
const MoverID = "baton-move"

// ErrMoved marks the record of a group that has gone to another store.
var ErrMoved = errors.New("the group has moved")

// Seal stands in the place of a group's record, so that no member can hold the role. One
// with neither From nor To is that of a group that is being removed.
type Seal struct {
	// Move is the random name of a move, which its two seals share.
	Move string `json:"move,omitempty"`
	// From names the store that the group is being copied from.
	From string `json:"from,omitempty"`
	// To names the store that the group has left for.
	To string `json:"to,omitempty"`
	// Copied is set once that store has all of the group. It has no active member before.
	Copied bool `json:"copied,omitempty"`
	// Record is what that store gets.
	Record *Record `json:"record,omitempty"`
	// Left is the seal that was here before a group began to come back.
	Left *Seal `json:"left,omitempty"`
}

// SealedError is what a reader of the record gets of a seal.
type SealedError struct {
	Epoch string `json:"epoch"`
	Seal  *Seal  `json:"seal"`
}

func (e *SealedError) Error() string {
	switch s := e.Seal; {
	case s.From != "":
		return fmt.Sprintf("the group is being moved here from %s; if baton move has stopped, run it again", s.From)
	case s.To == "":
		return "the group is being removed; if baton remove has stopped, run it again"
	case !s.Copied:
		return fmt.Sprintf("the group is being moved to %s; if baton move has stopped, run it again", s.To)
	}
	return fmt.Sprintf("%v to %s; use that store", ErrMoved, e.Seal.To)
}

// Is makes a holder stop at a seal, as at any record that it cannot read.
func (e *SealedError) Is(target error) bool {
	return target == ErrUnreadable || target == ErrMoved && e.Seal.Copied
}

// EncodeSeal returns what is stored of a seal.
func EncodeSeal(epoch string, seal Seal) []byte {
	data, err := json.Marshal(struct {
		Version int `json:"version"`
		SealedError
	}{sealVersion, SealedError{epoch, &seal}})
	if err != nil {
		panic("baton: encode a seal: " + err.Error())
	}
	return data
}

// decodeSeal returns nil for anything but a whole seal.
func decodeSeal(data []byte) *SealedError {
	var sealed SealedError
	whole := json.Unmarshal(data, &sealed) == nil && sealed.Seal != nil && ValidateGroup(sealed.Epoch) == nil
	if s := sealed.Seal; whole && s.To != "" {
		whole = s.Record != nil && s.Record.Validate() == nil
	}
	if !whole {
		return nil
	}
	return &sealed
}

// Carried returns r, whose term must be over, as another store gets it. A term that was not
// released stays unclean, so its holder is still owed a fence.
func (r Record) Carried() Record {
	if r.State != Released {
		r.Reason, r.Idle = r.HistoryEntry().Reason, false
	}
	r.State, r.Starting, r.Aged, r.Policy.Handover = Released, false, 0, Handover{}
	r.Serial++
	return r
}
