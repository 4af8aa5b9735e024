// Package cluster is what the members of a PostgreSQL group share, and the rules that they apply to it:
// who may be promoted, which standby is synchronous, and how a data folder rejoins. The rules have no clock or I/O.
package cluster

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
)

// LSN is a position in the write-ahead log.
type LSN int64

func (l LSN) String() string { return fmt.Sprintf("%X/%X", uint64(l)>>32, uint32(l)) }

// ParseLSN reads a position as PostgreSQL writes it.
func ParseLSN(text string) (LSN, error) {
	var high, low uint32
	if _, err := fmt.Sscanf(text, "%X/%X", &high, &low); err != nil {
		return 0, fmt.Errorf("%.40q is not a position in the log", text)
	}
	return LSN(high)<<32 | LSN(low), nil
}

// Version orders states. Term is the token of the writer's term, unless that would not be higher than every earlier one.
type Version struct {
	Term int64 `json:"term"`
	Seq  int64 `json:"seq"`
}

func (v Version) String() string { return fmt.Sprintf("%d.%d", v.Term, v.Seq) }

// Compare is negative if v is the older.
func (v Version) Compare(other Version) int {
	return cmp.Or(cmp.Compare(v.Term, other.Term), cmp.Compare(v.Seq, other.Seq))
}

// ParseVersion undoes String.
func ParseVersion(text string) (v Version, ok bool) {
	_, err := fmt.Sscanf(text, "%d.%d", &v.Term, &v.Seq)
	return v, err == nil && v.String() == text
}

// Server is a member with one data folder. Copy is random, and is renewed by each clone and rewind.
type Server struct {
	ID   string `json:"id"`
	Copy string `json:"copy"`
}

// Name returns the server's application_name as a standby.
func (s Server) Name() string { return "baton_" + s.Copy + nameOf(s.ID) }

// SlotPrefix begins the name of each of baton's replication slots.
const SlotPrefix = "baton_"

// Slot returns the name of a member's replication slot.
func Slot(id string) string { return SlotPrefix + nameOf(id) }

// nameOf keeps to what a slot's name may hold. The hash tells apart the IDs that this makes alike.
func nameOf(id string) string {
	sum := sha256.Sum256([]byte(id))
	return fmt.Sprintf("%x_%.32s", sum[:4], strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(id)))
}

// Member is one that the primary has seen lately.
type Member struct {
	ID string `json:"id"`
	// Folder is random, and changes only if the data folder is wiped, and with it all that the member knew.
	Folder string `json:"folder"`
	// MaxLag is zero unless the member allows asynchronous replication.
	MaxLag int64 `json:"max_lag,omitempty"`
}

// Promotion is one step in the descent of the primary's data.
type Promotion struct {
	// Term is zero for the data from before baton's time.
	Term int64 `json:"term"`
	// Lossy is set if the server was not proved to have every acknowledged commit. It was then on the timeline From.
	Lossy bool   `json:"lossy,omitempty"`
	From  uint32 `json:"from,omitempty"`
}

// maxPromotions bounds the state. A folder that has missed more is kept aside, and cloned anew.
const maxPromotions = 64

// State says which data folders have every acknowledged commit. Only the holder of a term writes it.
type State struct {
	Version
	// System is PostgreSQL's system identifier.
	System string `json:"system"`
	// Token and Loss are those of the writer's term.
	Token int64 `json:"token"`
	Loss  int64 `json:"loss,omitempty"`

	Primary Server `json:"primary"`
	Address string `json:"address"`
	// Sync, unless zero, has every acknowledged commit, and the primary acknowledges none without it.
	Sync Server `json:"sync,omitzero"`
	// MaxLag is set while replication is asynchronous.
	MaxLag int64 `json:"max_lag,omitempty"`
	// Stopped is the position of the shutdown checkpoint, once the primary has stopped cleanly.
	Stopped LSN `json:"stopped,omitempty"`

	Members []Member `json:"members"`
	// Promotions ends with the primary's.
	Promotions []Promotion `json:"promotions"`
	Reading    Reading     `json:"reading"`
}

// Reading is what the primary last measured. It changes without a new version.
type Reading struct {
	Beat int64 `json:"beat"`
	// At is by the primary's clock.
	At       time.Time `json:"at"`
	Timeline uint32    `json:"timeline,omitempty"`
	Flushed  LSN       `json:"flushed,omitempty"`
	// Floor is a position that the primary and its synchronous standby have both reached.
	// A folder that is short of it was put back from a backup or a snapshot.
	Floor LSN `json:"floor,omitempty"`
	// Standbys has the flushed position of each that streams, by its ID.
	Standbys map[string]LSN `json:"standbys,omitempty"`
}

// Promotion returns the term in which the primary was promoted.
func (s *State) Promotion() int64 { return s.Promotions[len(s.Promotions)-1].Term }

// version is zero for a nil state.
func (s *State) version() Version {
	if s == nil {
		return Version{}
	}
	return s.Version
}

// Newer returns the newer of two states, or the first if they have one version. Either may be nil.
func Newer(a, b *State) *State {
	if a == nil || b.version().Compare(a.Version) > 0 {
		return b
	}
	return a
}

// descent returns the promotions since the one that a folder has followed, and whether that is among them at all.
func (s *State) descent(followed int64) (since []Promotion, found bool) {
	i := slices.IndexFunc(s.Promotions, func(p Promotion) bool { return p.Term == followed })
	return s.Promotions[i+1:], i >= 0
}

// Supersedes reports whether the primary provably has every acknowledged commit of a folder that has followed a promotion.
func (s *State) Supersedes(followed int64) bool {
	since, found := s.descent(followed)
	return found && !slices.ContainsFunc(since, func(p Promotion) bool { return p.Lossy })
}

// Names reports whether an application_name is that of a member, with any data folder.
func Names(name, id string) bool {
	return strings.HasPrefix(name, "baton_") && strings.HasSuffix(name, nameOf(id))
}
