package election

import (
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// The simulator covers the rules; this case is too rare for its seeds. Between
// the two reads a term began unseen, and the group was deleted and founded again.
func TestAGroupFoundedAgainIsNotTakenAtItsWord(t *testing.T) {
	m := New(Config{Self: format.Member{ID: "a", Process: "p", Lease: 1000}})
	founding := &format.Record{State: format.Released, Lease: 1000, Clean: true}
	for i, want := range []time.Duration{0, time.Second} {
		m.observe(format.Snapshot{Revision: format.Revision{Epoch: string(rune('a' + i)), Connection: 1}, Record: founding})
		if got := m.freeAt(); got != want {
			t.Errorf("founding %d is free after %v, want %v", i+1, got, want)
		}
	}
}
