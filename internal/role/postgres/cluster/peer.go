package cluster

import (
	"encoding/json"

	"github.com/baton-ha/baton"
)

// MetadataKey is that of a member's Profile.
const MetadataKey = "baton.postgres"

// Profile is what a member publishes of its data folder. It may be a second or two old.
type Profile struct {
	Folder string `json:"folder"`
	Copy   string `json:"copy"`
	// System is empty while the folder has no data.
	System string `json:"system,omitempty"`
	// Knows is the newest state that the member has seen.
	Knows      Version `json:"knows,omitzero"`
	WasPrimary bool    `json:"was_primary,omitempty"`
	Timeline   uint32  `json:"timeline,omitempty"`
	MaxLag     int64   `json:"max_lag,omitempty"`
	// Answer is the last roll call that the member has seen. The rest was read after that.
	Answer string `json:"answer,omitempty"`
}

func (p Profile) String() string {
	text, _ := json.Marshal(p) // It has only plain fields.
	return string(text)
}

// Peer is a registered member that has a profile.
type Peer struct {
	ID string
	Profile
	// Eligible is set if it is healthy and not cordoned.
	Eligible bool
	Priority int
}

// Server returns the peer's name with that of its data.
func (p Peer) Server() Server { return Server{p.ID, p.Copy} }

// Member returns what the state keeps of the peer.
func (p Peer) Member() Member { return Member{p.ID, p.Folder, p.MaxLag} }

// Peers returns the members of a status that run PostgreSQL.
func Peers(status baton.Status) (peers []Peer) {
	for _, m := range status.Members {
		peer := Peer{ID: m.ID, Eligible: m.Healthy && !m.Cordoned, Priority: m.Priority}
		if json.Unmarshal([]byte(m.Metadata[MetadataKey]), &peer.Profile) == nil {
			peers = append(peers, peer)
		}
	}
	return peers
}

// NewestVersion returns the newest that a state or any peer shows.
func NewestVersion(state *State, peers []Peer) Version {
	newest := state.version()
	for _, p := range peers {
		if p.Knows.Compare(newest) > 0 {
			newest = p.Knows
		}
	}
	return newest
}
