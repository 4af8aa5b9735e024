package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/baton-ha/baton"
)

// BeatInterval is how often the primary stores a reading.
const BeatInterval = time.Second

// freshFor also allows for a small difference between the clocks of the primary and the observer.
const freshFor = 5 * BeatInterval

// Report is what the status and the dashboard show of a group's servers.
type Report struct {
	// State is the version that baton accept-loss asks for.
	State string `json:"state"`
	// Primary is the last one, which may be down. Synchronous is its standby, if it has one.
	Primary     string `json:"primary,omitempty"`
	Synchronous string `json:"synchronous,omitempty"`
	// AsyncMaxLag is set while replication is asynchronous.
	AsyncMaxLag int64 `json:"async_max_lag,omitempty"`
	// Measured is when the primary measured the lags. It is zero, and they are left out, unless that was just now.
	Measured time.Time      `json:"measured,omitzero"`
	Servers  []ServerReport `json:"servers"`
}

// ServerReport describes one member's server.
type ServerReport struct {
	ID string `json:"id"`
	// Role is primary, standby, empty or absent.
	Role     string `json:"role"`
	Timeline uint32 `json:"timeline,omitempty"`
	// Lag is how much of the primary's log a standby that streams has yet to flush.
	Lag         *int64 `json:"lag_bytes"`
	Streaming   bool   `json:"streaming"`
	Synchronous bool   `json:"synchronous"`
}

// Inspect returns nil unless a member of the group runs PostgreSQL.
func Inspect(ctx context.Context, group *baton.Group, status baton.Status) (*Report, error) {
	if len(Peers(status)) == 0 || status.Stale {
		return nil, nil
	}
	stored, err := Read(ctx, group.Space(SpaceName))
	if err != nil {
		return nil, err
	}
	return NewReport(stored.State, status, time.Now()), nil
}

// NewReport takes a state that may be nil.
func NewReport(s *State, status baton.Status, now time.Time) *Report {
	peers := Peers(status)
	report := &Report{State: NewestVersion(s, peers).String()}
	if s == nil {
		s = new(State)
	}
	report.Primary, report.Synchronous, report.AsyncMaxLag = s.Primary.ID, s.Sync.ID, s.MaxLag
	serving := status.Active != nil && status.Active.Token == s.Token && s.Stopped == 0
	if serving && now.Sub(s.Reading.At).Abs() < freshFor {
		report.Measured = s.Reading.At
	}
	servers := make(map[string]ServerReport)
	for _, m := range s.Members {
		servers[m.ID] = ServerReport{Role: "absent"}
	}
	for _, p := range peers {
		servers[p.ID] = ServerReport{Role: map[bool]string{true: "empty", false: "standby"}[p.System == ""], Timeline: p.Timeline}
	}
	for _, id := range slices.Sorted(maps.Keys(servers)) {
		server := servers[id]
		server.ID, server.Synchronous = id, id == s.Sync.ID
		if flushed, streams := s.Reading.Standbys[id]; streams && !report.Measured.IsZero() {
			server.Streaming, server.Timeline, server.Lag = true, s.Reading.Timeline, new(max(int64(s.Reading.Flushed-flushed), 0))
		} else if serving && id == s.Primary.ID {
			server.Role, server.Timeline = "primary", s.Reading.Timeline
		}
		report.Servers = append(report.Servers, server)
	}
	return report
}

// WithoutProfiles returns a status whose members show only their users' metadata.
func WithoutProfiles(status baton.Status) baton.Status {
	status.Members = slices.Clone(status.Members)
	for i := range status.Members {
		status.Members[i].Metadata = maps.Clone(status.Members[i].Metadata)
		delete(status.Members[i].Metadata, MetadataKey)
	}
	return status
}
