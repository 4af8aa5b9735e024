package format

import "time"

// NoteSpace has what people are told of the record, and the election has no use for. In the
// record itself, the first release would erase it at its next renewal.
const NoteSpace Space = "space-baton.notes"

// Note says who did something, when and why.
type Note struct {
	By     string    `json:"by,omitempty"`
	At     time.Time `json:"at,omitzero"`
	Reason string    `json:"reason,omitempty"`
}

// Validate checks n against the limits.
func (n Note) Validate() error { return validateLine("reason", n.Reason, maxLine) }
