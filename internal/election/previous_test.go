package election

import (
	"fmt"
	"testing"

	"github.com/baton-ha/baton/internal/format"
)

// The simulator's runs are too short for so many takeovers without a start.
func TestTheHolderThatRanIsNotForgottenBehindThoseThatCrashedWhileFencing(t *testing.T) {
	record := format.Record{State: format.Held, ID: "ran", Token: 1}
	for i := range 100 {
		record = format.Record{State: format.Held, ID: fmt.Sprint("crashed-", i), Token: record.Token + 1, Starting: true, Unfenced: previousOf(record).Unfenced}
	}
	if unfenced := previousOf(record).Unfenced; len(unfenced) != 101 || unfenced[0].ID != "ran" {
		t.Errorf("there are %d to fence, from %s on", len(unfenced), unfenced[0].ID)
	}
}
