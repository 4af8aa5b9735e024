package election

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// crowd returns callers of one lock, which all have one ID.
func crowd(size int) []format.Registration {
	list := make([]format.Registration, size)
	for i := range list {
		list[i] = format.Registration{Key: fmt.Sprint("key", i), ID: "a", Process: fmt.Sprint("p", i), Lease: time.Second}
	}
	return list
}

// lister returns a function that gives a listing to the standby with the registration own,
// and returns the processes that it reports as duplicates.
func lister(t *testing.T, own format.Registration) func([]format.Registration) []string {
	m := New(Config{Self: format.Member{ID: own.ID, Process: own.Process, Lease: 1000}})
	held := format.Snapshot{Revision: format.Revision{Epoch: "e"}, Record: &format.Record{State: format.Held, Process: "p0", Token: 1, Lease: 1000}}
	return func(list []format.Registration) (duplicates []string) {
		events, listed := []Event{Changed{Change: format.MembersChanged}}, false
		if m.phase == outside {
			events[0] = Join{}
		}
		for ; len(events) > 0; events = events[1:] {
			for _, action := range m.Step(Now{}, events[0]) {
				switch action := action.(type) {
				case Duplicate:
					duplicates = append(duplicates, action.Registration.Process)
				case Call:
					listed = listed || action.Op == OpCandidates
					events = append(events, Reply{
						ID: action.ID, Snapshot: held, Registered: format.Registered{Registration: own},
						Candidates: list, Presence: format.Presence{Present: true},
					})
				}
			}
		}
		if !listed || &m.candidates.list[0] != &list[0] {
			t.Fatal("the machine did not take the list as it is")
		}
		return duplicates
	}
}

func TestALongListIsSharedAndNeedsNoMoreAllocations(t *testing.T) {
	allocations := func(size int) float64 {
		list := crowd(size)
		give := lister(t, list[size-1])
		count := testing.AllocsPerRun(10, func() { give(list) })
		if !slices.Equal(list, crowd(size)) {
			t.Error("the machine changed the list")
		}
		return count
	}
	if short, long := allocations(10), allocations(1000); long > short {
		t.Errorf("a listing of 10 takes %v allocations, and one of 1,000 takes %v", short, long)
	}
}

func TestOneDuplicateIsReportedUntilItHasGone(t *testing.T) {
	list := crowd(1000)
	give := lister(t, list[5])
	for i, step := range []struct {
		list []format.Registration
		want []string
	}{
		{list[:900], []string{"p899"}},
		{list, nil},
		{list[:800], []string{"p799"}},
		{list[5:6], nil},
	} {
		if got := give(step.list); !slices.Equal(got, step.want) {
			t.Errorf("listing %d reported %v, want %v", i+1, got, step.want)
		}
	}
}
