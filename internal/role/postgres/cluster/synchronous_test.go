package cluster

import (
	"regexp"
	"testing"
	"time"
)

func TestWhichStandbyIsSynchronous(t *testing.T) {
	// Each tick the primary writes 100 bytes. From tick 10 on, a fault gives a standby's position, or -1 if it is disconnected.
	const tick, faultAt = 100 * time.Millisecond, 10
	type fault = func(flushed LSN) LSN
	stalled, gone := func(LSN) LSN { return 100 * faultAt }, func(LSN) LSN { return -1 }
	slow := func(flushed LSN) LSN { return 100*faultAt + flushed/100 }
	for name, test := range map[string]struct {
		b, c   fault
		change func(b, c *Peer)
		want   string
		// The choice must not change before this tick.
		notBefore int
	}{
		"all is well":                   {want: "b"},
		"it stalls":                     {b: stalled, want: "c", notBefore: 19},
		"both stall":                    {b: stalled, c: stalled, want: "", notBefore: 19},
		"it is slow":                    {b: slow, want: "b"},
		"it stalls, the other is slow":  {b: stalled, c: slow, want: "", notBefore: 19},
		"it disconnects":                {b: gone, want: "c", notBefore: 12},
		"it is cordoned":                {change: func(b, _ *Peer) { b.Eligible = false }, want: "c"},
		"it is cordoned and the last":   {c: gone, change: func(b, _ *Peer) { b.Eligible = false }, want: "b"},
		"it stalls, the other is unfit": {b: stalled, change: func(_, c *Peer) { c.Eligible = false }, want: "", notBefore: 19},
		"the other has a priority":      {change: func(_, c *Peer) { c.Priority = 1 }, want: "c"},
		"the other has new data":        {b: gone, change: func(_, c *Peer) { c.Copy = "new" }, want: ""},
	} {
		chooser, current := Chooser{Stall: time.Second, Grace: 250 * time.Millisecond}, peer("b").Server()
		for i := 1; i <= 40; i++ {
			flushed, b, c := LSN(100*i), peer("b"), peer("c")
			var senders []Sender
			for id, fault := range map[string]fault{"b": test.b, "c": test.c} {
				position := flushed - 50
				if fault != nil && i >= faultAt {
					position = fault(flushed)
				}
				senders = append(senders, Sender{Name: peer(id).Server().Name(), Streaming: position >= 0, Flushed: position})
			}
			if test.change != nil && i >= faultAt {
				test.change(&b, &c)
			}
			if current = chooser.Choose(time.Duration(i)*tick, flushed, senders, []Peer{b, c}, current); current.ID != "b" && i < max(test.notBefore, faultAt) {
				t.Errorf("%s: chose %q as early as tick %d", name, current.ID, i)
			}
		}
		if current.ID != test.want {
			t.Errorf("%s: chose %q, want %q", name, current.ID, test.want)
		}
	}
}

func TestNamesFitPostgreSQLAndTellMembersApart(t *testing.T) {
	seen := make(map[string]bool)
	for _, id := range []string{"db-1", "db.1", "DB-1", "*", "a,b 'c'", string(make([]byte, 255)), "größe"} {
		name := Server{ID: id, Copy: "abcdefghijkl"}.Name()
		if len(name) > 63 || seen[name] || seen[Slot(id)] || !Names(name, id) || Names(name, "db_1") || !plainName.MatchString(name+Slot(id)) {
			t.Errorf("%q has the name %q and the slot %q", id, name, Slot(id))
		}
		seen[name], seen[Slot(id)] = true, true
	}
}

var plainName = regexp.MustCompile(`^[a-z0-9_]+$`)
