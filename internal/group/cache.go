package group

import (
	"slices"
	"sort"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

const (
	// longList is the most registrations that are listed afresh each time.
	longList = 32
	// headLength covers the holder, the standbys that watch the record, and a margin.
	headLength = 6
	// A list is kept for this long for each registration, so the share of time that goes
	// into listing does not grow with its length.
	keepEach, maxKeep = time.Millisecond, time.Second
)

// cache keeps a long list of candidates, so that the cost of a hand-off does not grow with the
// number that wait. This client's own changes go into it at once. shared.mu guards it.
type cache struct {
	// list is handed out, so no element of it is ever overwritten.
	list    []format.Registration
	expires time.Time
	// timed is set once a timer will fire the list's watchers when it expires.
	timed bool
	// unwatched is set if the store may not report the first change after the latest listing.
	unwatched bool
	// own has the keys of this client's registrations.
	own map[string]bool
	// filling is set while a listing is under way, and since has the changes that it may miss.
	filling bool
	since   []change
	basis   basis
}

type change struct {
	format.Registration
	added bool
}

// basis is what must stay the same in the record for a list to be of use. After a loss of
// data the election needs every member's lease, and for a handover its target.
type basis struct {
	connection    uint64
	epoch, target string
}

func (c *cache) checkAgainst(seen format.Snapshot) {
	now := basis{connection: seen.Revision.Connection, epoch: seen.Revision.Epoch}
	if seen.Record != nil {
		now.target = seen.Record.Policy.Handover.To
	}
	if now != c.basis {
		c.basis = now
		c.drop()
	}
}

func (c *cache) drop() { c.list, c.filling, c.since = nil, false, nil }

// beginFill leaves the list in use. Calls would otherwise queue for another listing during each one, without end.
func (c *cache) beginFill(watch bool) { c.filling, c.since, c.unwatched = true, nil, !watch }

// fill keeps a listing, if it is long.
func (c *cache) fill(list []format.Registration) {
	filling, since := c.filling, c.since
	if c.drop(); !filling || len(list) <= longList {
		return
	}
	lifetime := min(keepEach*time.Duration(len(list)), maxKeep)
	c.list, c.expires, c.timed = slices.Clip(list), time.Now().Add(lifetime), false
	for _, change := range since {
		if change.added {
			c.add(change.Registration)
		} else {
			c.remove(change.Registration)
		}
	}
}

// usable reports whether there is a list that has not expired.
func (c *cache) usable() bool { return len(c.list) > 0 && time.Now().Before(c.expires) }

// read returns the list unless it has expired, and the other clients' registrations at its head.
// Those behind all of this client's are left out. They cannot delay it, and a watch on one would outlast its turn.
// atHead is set if one of this client's is at the head.
func (c *cache) read() (list, foreign []format.Registration, atHead bool) {
	if !c.usable() {
		return nil, nil, false
	}
	own := 0
	for i, healthy := 0, 0; i < len(c.list) && healthy < headLength; i++ {
		r := c.list[i]
		if !r.Unhealthy {
			healthy++
		}
		if c.own[r.Key] {
			if own++; own == len(c.own) {
				break
			}
		} else if !r.Unhealthy {
			foreign = append(foreign, r)
		}
	}
	return slices.Clip(c.list), foreign, own > 0
}

func (c *cache) index(key string) int {
	return slices.IndexFunc(c.list, func(r format.Registration) bool { return r.Key == key })
}

// add notes a registration of this client's, and reports whether it has gone before any other.
func (c *cache) add(r format.Registration) bool {
	if c.own[r.Key] = true; c.filling {
		c.since = append(c.since, change{r, true})
	}
	if c.list == nil || c.index(r.Key) >= 0 {
		return false
	}
	at := sort.Search(len(c.list), func(i int) bool { return c.list[i].Priority < r.Priority })
	if at == len(c.list) {
		c.list = append(c.list, r)
		return false
	}
	c.list = slices.Insert(slices.Clip(c.list), at, r)
	return true
}

// remove reports whether the registration was in the list.
func (c *cache) remove(r format.Registration) bool {
	if delete(c.own, r.Key); c.filling {
		c.since = append(c.since, change{r, false})
	}
	at := c.index(r.Key)
	if at == 0 {
		c.list = c.list[1:]
	} else if at > 0 {
		c.list = slices.Concat(c.list[:at], c.list[at+1:])
	}
	return at >= 0
}
