package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Doubt is how much reason there is to think that the store has lost a newer state.
type Doubt int

// The doubts, from the least.
const (
	Trusted Doubt = iota
	// Restarted is for a store that may have lost its last writes, although nobody has missed any.
	Restarted
	// Lost is for a store that is known to have lost data.
	Lost
)

// Candidate is a member that asks whether it may be promoted, with all that it knows.
type Candidate struct {
	Self Peer
	// Known is the newest state that its folder keeps, and Pending one that it may have stored since.
	Known, Pending *State
	// Followed is the last promotion that its data is known to descend from.
	Followed int64
	// Position is the end of its log.
	Position LSN

	Stored Stored
	Doubt  Doubt
	// Peers are the other members.
	Peers []Peer
	// RollCall, if set, is what a peer must have answered to count as present.
	RollCall string
	// Settled is set a lease after the member has joined.
	Settled bool
}

// Verdict allows a promotion.
type Verdict struct {
	// Base is the newest state, or nil if the group has had none.
	Base *State
	// Lossy is set unless the candidate provably has every acknowledged commit.
	Lossy bool
	// Consent is set if only an operator's word allows it.
	Consent *Consent
	// Compared is set if it rests on what the peers have said, and so needs a roll call.
	Compared bool
}

// Refusal is why a candidate may not be promoted.
type Refusal struct {
	Why string
	// Acceptable is set if an operator can overrule it, for the state with the given version.
	Acceptable bool
	Version    Version
	// Absent is set if it waits only for members to answer.
	Absent bool
}

func (r *Refusal) Error() string { return r.Why }

func refuse(format string, args ...any) *Refusal {
	return &Refusal{Why: fmt.Sprintf(format, args...), Acceptable: true}
}

// Decide says whether the candidate may be promoted.
func (c Candidate) Decide() (Verdict, *Refusal) {
	v := Verdict{Base: Newer(c.Stored.State, c.Known)}
	newest := NewestVersion(v.Base, c.Peers)
	var refusal *Refusal
	switch stored := c.Stored.State; {
	case c.Self.System == "":
		return v, c.mayCreate(newest)
	case v.Base != nil && v.Base.System != c.Self.System:
		return v, &Refusal{Why: "its data folder is of another cluster"}
	case v.Base == nil:
		v.Lossy, refusal = true, c.mayBeFirst(newest)
	case stored == nil || newest != stored.Version:
		v.Compared, refusal = true, c.mayResume(v.Base, Lost)
	case c.Doubt != Trusted:
		v.Compared, refusal = true, c.mayResume(v.Base, c.Doubt)
	default:
		v.Lossy, refusal = c.maySucceed(stored)
	}
	if refusal == nil {
		return v, nil
	}
	if consent := c.Stored.Consent; refusal.Acceptable && consent != nil && consent.Server == c.Self.Server() && consent.Version == newest {
		return Verdict{Base: v.Base, Lossy: true, Consent: consent}, nil
	}
	refusal.Version = newest
	return v, refusal
}

var unsettled = Refusal{Why: "it waits a lease for members that have data"}

// mayCreate is for an empty member, which would run initdb.
func (c Candidate) mayCreate(newest Version) *Refusal {
	switch i := slices.IndexFunc(c.Peers, func(p Peer) bool { return p.System != "" }); {
	case newest != Version{}:
		return &Refusal{Why: "it is empty, and the group has had data"}
	case i >= 0:
		return &Refusal{Why: fmt.Sprintf("it is empty, and %s has data", c.Peers[i].ID)}
	case !c.Settled:
		return new(unsettled)
	}
	return nil
}

// mayBeFirst is for a folder from before baton's time.
func (c Candidate) mayBeFirst(newest Version) *Refusal {
	switch {
	case !c.Settled:
		return new(unsettled)
	case newest != Version{}:
		return refuse("the store has lost data, and other members have been in this group for longer")
	case !c.Self.WasPrimary:
		return refuse("its data folder was a standby's, and may lack commits; start the member that has the primary's")
	}
	for _, p := range c.Peers {
		switch {
		case p.System == "":
		case p.System != c.Self.System:
			return refuse("%s has the data of another cluster; stop the member that does not belong", p.ID)
		case p.WasPrimary:
			return refuse("the data folder of %s was a primary's too; stop the member whose data is out of date", p.ID)
		case p.Timeline > c.Self.Timeline:
			return refuse("%s is on a later timeline, so another server was primary after this one", p.ID)
		}
	}
	return nil
}

// maySucceed applies a state that is the last one written.
func (c Candidate) maySucceed(s *State) (lossy bool, refusal *Refusal) {
	self, follows := c.Self.Server(), c.Followed == s.Promotion()
	switch {
	case self == s.Primary, self == s.Sync:
		return false, c.intact(s)
	case follows && s.Stopped != 0 && c.Position > s.Stopped:
		return false, nil
	case s.MaxLag > 0 && c.Self.MaxLag > 0 && follows:
		if lag, limit := int64(s.Reading.Flushed-c.Position), min(s.MaxLag, c.Self.MaxLag); lag > limit {
			return false, refuse("it is %d bytes behind %s, and --async-max-lag allows %d", lag, s.Primary.ID, limit)
		}
		return true, nil
	case self.ID == s.Primary.ID:
		return false, refuse("its data folder is not the one that was last primary")
	case s.Sync == Server{} || s.Sync.ID == self.ID:
		return false, refuse("it may lack commits that only %s has; start that member", s.Primary.ID)
	}
	return false, refuse("it may lack commits that only %s and %s have; start one of those", s.Primary.ID, s.Sync.ID)
}

func (c Candidate) intact(s *State) *Refusal {
	if c.Position < s.Reading.Floor {
		return refuse("its log ends at %v, but had reached %v, so its data folder was put back from an older copy", c.Position, s.Reading.Floor)
	}
	return nil
}

// mayResume applies the newest state that is known, after which others may have been written and lost.
// Only its primary can know that it did not go on to commit alone.
func (c Candidate) mayResume(s *State, doubt Doubt) *Refusal {
	const cause = "the store may have lost data"
	for _, p := range c.Peers {
		if p.System != "" && p.System != s.System && c.Stored.State == nil {
			return refuse("%s, and %s has the data of another cluster; stop the member that does not belong", cause, p.ID)
		} else if p.Knows.Term > s.Term {
			return refuse("%s, and %s knows of a later primary; start every member", cause, p.ID)
		}
	}
	if c.Self.Server() != s.Primary {
		return refuse("%s, so only the last primary, %s, is sure to have every commit; start that member", cause, s.Primary.ID)
	}
	var absent []string
	for _, m := range slices.Concat(s.successors(doubt), c.Pending.successors(doubt)) {
		if m.ID != c.Self.ID && !slices.ContainsFunc(c.Peers, func(p Peer) bool {
			return p.ID == m.ID && p.Folder == m.Folder && (c.RollCall == "" || p.Answer == c.RollCall)
		}) {
			absent = append(absent, m.ID)
		}
	}
	if slices.Sort(absent); len(absent) > 0 {
		refusal := refuse("%s, and %s may have been primary since; start that member with its data folder", cause, strings.Join(slices.Compact(absent), " or "))
		refusal.Absent = true
		return refusal
	}
	return c.intact(s)
}

// successors returns the members that may have been promoted from a state. Once data is known
// to be lost, an operator's consent may have been lost with it, so that is all of them.
func (s *State) successors(doubt Doubt) []Member {
	switch {
	case s == nil:
		return nil
	case doubt == Lost || s.Stopped != 0 || s.MaxLag > 0:
		return s.Members
	}
	return slices.DeleteFunc(slices.Clone(s.Members), func(m Member) bool { return m.ID != s.Sync.ID })
}

// Succeed returns the state that the candidate stores before it is promoted. running is set if it is still the primary.
func (c Candidate) Succeed(v Verdict, token int64, running bool) *State {
	next := State{System: c.Self.System, Promotions: []Promotion{{Term: c.Followed}}}
	if v.Base != nil {
		next = *v.Base
	}
	next.Version = Version{Term: max(token, NewestVersion(v.Base, c.Peers).Term+1)}
	next.Token, next.Stopped = token, 0
	next.Members = WithPeers(next.Members, append(slices.Clip(c.Peers), c.Self))
	if running && !v.Lossy && next.Primary == c.Self.Server() {
		return &next
	}
	next.Primary, next.Sync, next.MaxLag = c.Self.Server(), Server{}, 0
	next.Reading = Reading{Flushed: c.Position, Floor: next.Reading.Floor}
	promotion := Promotion{Term: next.Term}
	if v.Lossy {
		// What the candidate has not followed is no longer part of the data's descent.
		since, found := next.descent(c.Followed)
		if next.Promotions = next.Promotions[:len(next.Promotions)-len(since)]; !found {
			next.Promotions = []Promotion{{Term: c.Followed}}
		}
		promotion.Lossy, promotion.From, next.Reading.Floor = true, c.Self.Timeline, 0
	}
	next.Promotions = append(slices.Clone(next.Promotions[max(len(next.Promotions)+1-maxPromotions, 0):]), promotion)
	return &next
}

// WithPeers returns a list of members that is up to date for the peers. The last registration of an ID counts.
func WithPeers(members []Member, peers []Peer) []Member {
	members = slices.Clone(members)
	for _, p := range peers {
		if i := slices.IndexFunc(members, func(m Member) bool { return m.ID == p.ID }); i >= 0 {
			members[i] = p.Member()
		} else {
			members = append(members, p.Member())
		}
	}
	return members
}

// AgreedLag returns the limit for asynchronous replication, which is zero unless every member allows that.
func AgreedLag(members []Member) int64 {
	return slices.MinFunc(members, func(a, b Member) int { return cmp.Compare(a.MaxLag, b.MaxLag) }).MaxLag
}
