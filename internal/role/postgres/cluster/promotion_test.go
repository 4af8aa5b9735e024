package cluster

import (
	"slices"
	"strings"
	"testing"
)

func peer(id string) Peer {
	return Peer{ID: id, Eligible: true, Profile: Profile{Folder: "folder-" + id, Copy: "copy" + id, System: "7", Knows: Version{10, 2}, Timeline: 2}}
}

// healthy has the primary a, its synchronous standby b, and c.
func healthy() *State {
	return &State{
		Version: Version{10, 2}, System: "7", Token: 10, Primary: peer("a").Server(), Sync: peer("b").Server(),
		Members:    []Member{peer("a").Member(), peer("b").Member(), peer("c").Member()},
		Promotions: []Promotion{{}, {Term: 10, Lossy: true, From: 1}}, Reading: Reading{Flushed: 1000, Floor: 900},
	}
}

func candidate(id string, present ...string) Candidate {
	c := Candidate{Self: peer(id), Known: healthy(), Followed: 10, Position: 950, Stored: Stored{State: healthy()}, Settled: true}
	for _, other := range present {
		c.Peers = append(c.Peers, peer(other))
	}
	return c
}

func TestWhoMayBePromoted(t *testing.T) {
	const lossless, lossy = "lossless", "lossy"
	type change = func(*Candidate)
	alone := func(c *Candidate) { c.Stored.State.Sync = Server{} }
	stopped := func(c *Candidate) { c.Stored.State.Stopped = 940 }
	async := func(c *Candidate) { alone(c); c.Stored.State.MaxLag, c.Self.MaxLag = 60, 60 }
	wiped := func(c *Candidate) { c.Stored = Stored{} }
	restarted := func(c *Candidate) { c.Doubt = Restarted }
	unmarked := func(c *Candidate) {
		c.Stored, c.Known, c.Followed, c.Self.WasPrimary = Stored{}, nil, 0, true
		for i := range c.Peers {
			c.Peers[i].Knows = Version{}
		}
	}
	empty := func(c *Candidate) { c.Self.System = "" }
	consent := func(c *Candidate) { c.Stored.Consent = &Consent{Server: c.Self.Server(), Version: Version{10, 2}} }
	for name, test := range map[string]struct {
		c       Candidate
		changes []change
		want    string
	}{
		"the primary":                     {candidate("a"), nil, lossless},
		"the synchronous standby":         {candidate("b"), nil, lossless},
		"another standby, although ahead": {candidate("c"), []change{func(c *Candidate) { c.Position = 2000 }}, "only a and b have"},
		"a standby of a lone primary":     {candidate("b"), []change{alone}, "only a has"},
		"a new clone of the standby":      {candidate("b"), []change{func(c *Candidate) { c.Self.Copy = "new" }}, "only a has"},
		"a new clone of the primary":      {candidate("a"), []change{func(c *Candidate) { c.Self.Copy = "new" }}, "not the one that was last primary"},
		"a snapshot of the standby":       {candidate("b"), []change{func(c *Candidate) { c.Position = 899 }}, "older copy"},
		"a copy under another ID":         {candidate("c"), []change{func(c *Candidate) { c.Self.Copy = "copyb" }}, "may lack"},
		"another cluster":                 {candidate("b"), []change{consent, func(c *Candidate) { c.Self.System = "8" }}, "another cluster"},

		"past the shutdown checkpoint":  {candidate("c"), []change{stopped}, lossless},
		"short of it":                   {candidate("c"), []change{stopped, func(c *Candidate) { c.Position = 940 }}, "may lack"},
		"past it, on an older timeline": {candidate("c"), []change{stopped, func(c *Candidate) { c.Followed = 0 }}, "may lack"},

		"within the lag":          {candidate("c"), []change{async}, lossy},
		"beyond its own limit":    {candidate("c"), []change{async, func(c *Candidate) { c.Self.MaxLag = 49 }}, "50 bytes behind"},
		"beyond the group's":      {candidate("c"), []change{async, func(c *Candidate) { c.Stored.State.MaxLag = 49 }}, "50 bytes behind"},
		"without the flag":        {candidate("c"), []change{async, func(c *Candidate) { c.Self.MaxLag = 0 }}, "may lack"},
		"alone with the flag":     {candidate("c"), []change{async, func(c *Candidate) { c.Stored.State.MaxLag = 0 }}, "may lack"},
		"asynchronous, diverged":  {candidate("c"), []change{async, func(c *Candidate) { c.Followed = 0 }}, "may lack"},
		"asynchronous, own data":  {candidate("a"), []change{async}, lossless},
		"with consent":            {candidate("c"), []change{consent}, lossy},
		"with needless consent":   {candidate("b"), []change{consent}, lossless},
		"with an older consent":   {candidate("c"), []change{consent, func(c *Candidate) { c.Stored.State.Seq++ }}, "may lack"},
		"with another's consent":  {candidate("c"), []change{consent, func(c *Candidate) { c.Stored.Consent.Server.Copy = "old" }}, "may lack"},
		"empty, with consent":     {candidate("c"), []change{consent, empty}, "has had data"},
		"after a wipe, consented": {candidate("c"), []change{wiped, consent}, lossy},

		"the standby after a restart":       {candidate("b", "a", "c"), []change{restarted}, "only the last primary, a"},
		"the standby after a wipe":          {candidate("b", "a", "c"), []change{wiped}, "only the last primary, a"},
		"the standby that knows more":       {candidate("b"), []change{func(c *Candidate) { c.Known.Seq++ }}, "only the last primary, a"},
		"the standby whose peer knows more": {candidate("b", "c"), []change{func(c *Candidate) { c.Peers[0].Knows.Seq++ }}, "only the last primary, a"},
		"the primary with its standby":      {candidate("a", "b"), []change{restarted}, lossless},
		"the primary without it":            {candidate("a", "c"), []change{restarted}, "b may have been primary"},
		"the primary that had stopped":      {candidate("a", "b"), []change{restarted, stopped}, "c may have been primary"},
		"the primary that was naming one":   {candidate("a"), []change{restarted, alone, func(c *Candidate) { c.Pending = healthy() }}, "b may have been primary"},
		"the primary that was alone":        {candidate("a"), []change{restarted, alone}, lossless},
		"the primary with all":              {candidate("a", "b", "c"), []change{wiped}, lossless},
		"the primary without one":           {candidate("a", "b"), []change{wiped}, "c may have been primary"},
		"the primary with a wiped one":      {candidate("a", "b", "c"), []change{wiped, func(c *Candidate) { c.Peers[0].Folder = "new" }}, "b may have been primary"},
		"the primary with a stale profile": {
			candidate("a", "b", "c"), []change{wiped, func(c *Candidate) { c.RollCall, c.Peers[0].Answer = "now", "now" }}, "c may have been primary",
		},
		"an earlier primary": {candidate("a", "b", "c"), []change{func(c *Candidate) { c.Peers[1].Knows.Term++ }}, "c knows of a later primary"},

		"the first member":            {candidate("a"), []change{unmarked, empty}, lossless},
		"the first member, too soon":  {candidate("a"), []change{unmarked, empty, func(c *Candidate) { c.Settled = false }}, "waits a lease"},
		"empty, beside data":          {candidate("a", "b"), []change{unmarked, empty}, "b has data"},
		"empty, remembering the past": {candidate("a"), []change{wiped, empty}, "has had data"},
		"an adopted primary":          {candidate("a", "b"), []change{unmarked}, lossy},
		"an adopted standby":          {candidate("a"), []change{unmarked, func(c *Candidate) { c.Self.WasPrimary = false }}, "was a standby's"},
		"two adopted primaries":       {candidate("a", "b"), []change{unmarked, func(c *Candidate) { c.Peers[0].WasPrimary = true }}, "a primary's too"},
		"an outdated adopted primary": {candidate("a", "b"), []change{unmarked, func(c *Candidate) { c.Peers[0].Timeline++ }}, "later timeline"},
		"adopted after a wipe":        {candidate("a", "b"), []change{unmarked, func(c *Candidate) { c.Peers[0].Knows.Term = 3 }}, "for longer"},
	} {
		for _, change := range test.changes {
			change(&test.c)
		}
		verdict, refusal := test.c.Decide()
		got := map[bool]string{true: lossy, false: lossless}[verdict.Lossy]
		if refusal != nil {
			got = refusal.Why
		}
		if !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestASuccessorNamesNoStandbyAndOutranksEveryKnownState(t *testing.T) {
	c := candidate("b", "d")
	c.Stored.State.Stopped = 940
	verdict, _ := c.Decide()
	next := c.Succeed(verdict, 3, false)
	if next.Version != (Version{11, 0}) || next.Primary != c.Self.Server() || next.Sync != (Server{}) || next.Stopped != 0 || len(next.Members) != 4 {
		t.Errorf("the new state is %+v", next)
	}
	if !next.Supersedes(10) || next.Supersedes(0) || next.Promotion() != 11 || len(c.Stored.State.Promotions) != 2 {
		t.Errorf("the promotions are %v, after %v", next.Promotions, c.Stored.State.Promotions)
	}
}

func TestAPrimaryThatWasLeftRunningKeepsItsStandby(t *testing.T) {
	c := candidate("a")
	verdict, _ := c.Decide()
	if next := c.Succeed(verdict, 20, true); next.Term != 20 || next.Sync.ID != "b" || !slices.Equal(next.Promotions, healthy().Promotions) {
		t.Errorf("the new state is %+v", next)
	}
}

func TestReplicationIsAsynchronousOnlyIfAllAgree(t *testing.T) {
	if all, some := AgreedLag([]Member{{MaxLag: 9}, {MaxLag: 5}}), AgreedLag([]Member{{MaxLag: 9}, {}}); all != 5 || some != 0 {
		t.Errorf("the limits are %d and %d", all, some)
	}
}
