package baton

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
)

// noteEndTimeout bounds how long a note can hold up a member that is leaving.
const noteEndTimeout = 2 * time.Second

// Note says who paused a group or cordoned a member, when and why.
type Note struct {
	// By is USER@HOST, by that host's own word. Under sudo, the user is the one who called it.
	By string `json:"by"`
	// At is by that host's clock.
	At     time.Time `json:"at"`
	Reason string    `json:"reason,omitempty"`
}

// String returns the note as in "by ada@host1: a new kernel".
func (n Note) String() string {
	if n.Reason == "" {
		return "by " + n.By
	}
	return "by " + n.By + ": " + n.Reason
}

// noted returns a word such as "paused", with its note if there is one.
func noted(word string, note *Note) string {
	if note == nil {
		return word
	}
	return word + " " + note.String()
}

// NewNote returns a note by this process's user, dated now, for a package that has commands of its
// own for operators. It fails unless the reason is one line of up to 500 bytes.
func NewNote(reason string) (Note, error) {
	note, err := newNote(reason)
	return Note(note), err
}

func newNote(reason string) (format.Note, error) {
	name := strconv.Itoa(os.Getuid())
	if current, err := user.Current(); err == nil {
		name = current.Username
	}
	host, _ := os.Hostname() // The name alone is still of use.
	note := format.Note{By: format.Line(cmp.Or(os.Getenv("SUDO_USER"), name) + "@" + host), At: format.Stamp(time.Now()), Reason: strings.TrimSpace(reason)}
	return note, note.Validate()
}

// noteOnce returns the step of a change of policy that stores its note. That comes before the swap, so that
// whoever sees the change finds it. A command that is repeated without a reason keeps the first note.
func (g *Group) noteOnce(ctx context.Context, key string, note format.Note) func(repeated bool) error {
	stored := false
	return func(repeated bool) error {
		if stored || repeated && note.Reason == "" {
			return nil
		}
		if err := g.putNote(ctx, key, &note); err != nil {
			return fmt.Errorf("nothing was changed, because who and why could not be stored: %w", err)
		}
		stored = true
		return nil
	}
}

func (g *Group) putNote(ctx context.Context, key string, note *format.Note) error {
	_, err := observe(ctx, g, func(h *group.Handle) (any, error) { return nil, h.PutNote(ctx, key, note) })
	return err
}

// dropNote does not fail its command: a note is shown only beside its pause or cordon, which has gone.
func (g *Group) dropNote(ctx context.Context, key string) {
	if err := g.putNote(ctx, key, nil); err != nil {
		g.log.Warn("cannot delete an old note", "group", g.name, "error", err)
	}
}

// noteKeys returns those of the notes that belong to a record.
func (seen inspection) noteKeys() (keys []string) {
	r := seen.Record
	if r == nil {
		return nil
	}
	if r.Policy.Paused {
		keys = append(keys, group.PauseNote)
	}
	for _, id := range r.Policy.Cordoned {
		keys = append(keys, group.CordonNote(id))
	}
	if r.State == format.Held && !seen.inTerm() {
		keys = append(keys, group.EndNote(r.Token))
	}
	return keys
}

func (seen inspection) note(key string) *Note {
	if note, ok := seen.notes[key]; ok {
		return new(Note(note))
	}
	return nil
}

// withEndNote returns an entry with the reason that its holder gave for not releasing, if it gave one.
func withEndNote(entry format.HistoryEntry, notes map[string]format.Note) format.HistoryEntry {
	if note, ok := notes[group.EndNote(entry.Token)]; ok && entry.Lapsed() {
		entry.Reason, entry.Failed = note.Reason+", so the role was not released", true
	}
	return entry
}

// noteEnd tells the history why a term is left to run out.
func (e *elector) noteEnd(token int64, reason string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(e.alive), noteEndTimeout)
	defer cancel()
	if _, err := group.Retry(ctx, e.group.store, func() (any, error) { return nil, e.handle.NoteEnd(ctx, token, reason) }); err != nil {
		e.log.Warn("cannot store why the role is not released, so the history will say that the lease ran out", "error", err)
	}
}
