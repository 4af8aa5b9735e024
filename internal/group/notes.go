package group

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
)

// PauseNote is the key of the note on a pause.
const PauseNote = "pause"

const endPrefix = "end-"

// CordonNote returns the key of the note on a cordon. An ID may have any characters, and a key may not.
func CordonNote(id string) string {
	sum := sha256.Sum256([]byte(id))
	return fmt.Sprintf("cordon-%x", sum[:16])
}

// EndNote returns the key of the note on why a term was not released. These keys sort by token.
func EndNote(token int64) string { return fmt.Sprintf("%s%016d", endPrefix, token) }

// Notes returns those of the notes that exist and can be read. Nothing rests on a note, so one
// that is damaged or private is left out.
func (h *Handle) Notes(ctx context.Context, keys []string) (map[string]format.Note, error) {
	found, err := h.Get(ctx, format.NoteSpace, keys)
	if err != nil && !store.Permanent(err) {
		return nil, err
	}
	notes := make(map[string]format.Note)
	for key, data := range found {
		var note format.Note
		if format.Decode(key, data, &note) == nil {
			notes[key] = note
		}
	}
	return notes, nil
}

// PutNote stores a note, or deletes it if it is nil.
func (h *Handle) PutNote(ctx context.Context, key string, note *format.Note) error {
	value := format.Value{Key: key}
	if note != nil {
		value.Data = format.Encode(note)
	}
	return h.Put(ctx, format.NoteSpace, format.Fence{}, []format.Value{value})
}

// NoteEnd stores why a term's holder leaves its lease to run out. A write to the record would
// make the successor begin its wait again. It keeps as many such notes as the history can show.
func (h *Handle) NoteEnd(ctx context.Context, token int64, reason string) error {
	keys, err := h.Keys(ctx, format.NoteSpace)
	if err != nil {
		return err
	}
	own := EndNote(token)
	keys = slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(key, endPrefix) || key == own })
	slices.Sort(keys)
	values := []format.Value{{Key: own, Data: format.Encode(format.Note{Reason: format.Line(reason)})}}
	for _, key := range keys[:max(0, len(keys)+1-format.HistoryLength)] {
		values = append(values, format.Value{Key: key})
	}
	return h.Put(ctx, format.NoteSpace, format.Fence{}, values)
}
