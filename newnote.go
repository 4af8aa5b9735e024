package baton

// NewNote returns a note by this user, now, for a package that stores its own, as package cron does.
// The reason must be one short line.
func NewNote(reason string) (Note, error) {
	note, err := newNote(reason)
	return Note(note), err
}
