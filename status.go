package baton

import (
	"context"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
)

// Status is a group as an observer sees it. It may be out of date by the time it
// is read, so only a [Term] can justify acting.
type Status struct {
	Store string `json:"store"`
	Group string `json:"group"`
	// Paused is set while an operator holds the role in place.
	Paused bool `json:"paused"`
	// Cordoned are the IDs that may not hold the role, present or not.
	Cordoned []string `json:"cordoned"`
	// Active is nil if no term is valid, or if the status is stale.
	Active *Active `json:"active"`
	// Stale is set if a server without a quorum has answered, which needs [WithReadOnly]. Anything may
	// have changed since that server was cut off, so nobody is known to be active, or not to be.
	Stale bool `json:"stale,omitempty"`
	// LastActive is set in a stale status, unless the last term that the server knows of was released.
	LastActive *LastActive `json:"last_active,omitempty"`
	// Members are those that are registered, in order of arrival. The active one is
	// missing if it has lost its registration, which does not end its term.
	Members []MemberStatus `json:"members"`
	// Unfenced are those that must be fenced before any work starts. It is empty in a
	// group that no member with a [Config.Fence] has joined. See [Group.MarkFenced].
	Unfenced []Unfenced `json:"unfenced,omitempty"`
}

// has reports whether a member with the ID is registered or active.
func (s Status) has(id string) bool {
	return s.Active != nil && s.Active.ID == id || slices.ContainsFunc(s.Members, func(m MemberStatus) bool { return m.ID == id })
}

// Active describes the present term.
type Active struct {
	ID      string `json:"id"`
	Token   int64  `json:"token"`
	Address string `json:"address"`
	// Since is when the term began, by its holder's clock.
	Since time.Time `json:"since"`
	// Starting is set until the takeover delay has passed and the hooks have succeeded.
	Starting bool `json:"starting"`
}

// LastActive describes a term that may have ended since.
type LastActive struct {
	Active
	// Renewed is the last renewal that is known, by the holder's clock.
	Renewed time.Time `json:"renewed"`
}

// Role is what a member is doing.
type Role string

// The roles of a member.
const (
	RoleActive  Role = "active"
	RoleStandby Role = "standby"
	// RoleUnknown is every member's in a status that is stale.
	RoleUnknown Role = "unknown"
)

// MemberStatus describes one member. One that died unannounced is
// listed as a standby until its session expires.
type MemberStatus struct {
	ID   string `json:"id"`
	Role Role   `json:"role"`
	// Healthy is false while the member fails its check, or backs off after a failure.
	Healthy  bool              `json:"healthy"`
	Cordoned bool              `json:"cordoned"`
	Address  string            `json:"address"`
	Priority int               `json:"priority"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// Joined is when the member last registered, by its clock.
	Joined time.Time `json:"joined"`
}

// Status reads the group's state without joining it. A holder whose lease has
// run out is not reported as active. A group that does not exist yet has an empty
// status. Status waits for the store until ctx is done.
func (g *Group) Status(ctx context.Context) (Status, error) {
	seen, err := g.inspect(g.store.AllowStale(ctx))
	if err != nil {
		return Status{}, err
	}
	return g.statusOf(seen), nil
}

// inspection adds the holders that are owed a fence.
type inspection struct {
	format.Inspection
	owed  []format.Holder
	stale bool
}

// inTerm reports whether the record shows a term that is not over. The age of a stale record
// says only how long its server has been cut off.
func (seen inspection) inTerm() bool {
	if seen.stale {
		return seen.Record != nil && seen.Record.State == format.Held
	}
	return election.TimeLeft(seen.Inspection) > 0
}

func (g *Group) inspect(ctx context.Context) (inspection, error) {
	return observe(ctx, g, func(handle *group.Handle) (seen inspection, err error) {
		if seen.Inspection, err = handle.Inspect(ctx); err == nil {
			seen.stale = store.IsStale(ctx)
			seen.owed, err = handle.Fences().Owed(ctx, seen.unfenced())
		}
		// The quorum may have gone between any two reads.
		seen.stale = store.IsStale(ctx)
		return seen, err
	})
}

func (seen inspection) unfenced() []format.Holder {
	if seen.Record == nil {
		return nil
	}
	return election.Unfenced(*seen.Record, !seen.inTerm())
}

func (g *Group) statusOf(seen inspection) Status {
	var r format.Record
	if seen.Record != nil {
		r = *seen.Record
	}
	status := Status{
		Store: g.store.Name(), Group: g.Name(), Paused: r.Policy.Paused, Stale: seen.stale,
		Cordoned: append([]string{}, r.Policy.Cordoned...), Members: []MemberStatus{},
	}
	for _, h := range seen.owed {
		status.Unfenced = append(status.Unfenced, Unfenced{ID: h.ID, Address: h.Address})
	}
	switch holder := (Active{ID: r.ID, Token: r.Token, Address: r.Address, Since: r.Since, Starting: r.Starting}); {
	case !seen.inTerm():
	case seen.stale:
		status.LastActive = &LastActive{holder, r.Updated}
	default:
		status.Active = &holder
	}
	for _, m := range seen.Members {
		role := RoleStandby
		if seen.stale {
			role = RoleUnknown
		} else if status.Active != nil && m.Process == r.Process {
			role = RoleActive
		}
		status.Members = append(status.Members, MemberStatus{
			ID: m.ID, Role: role, Healthy: !m.Unhealthy, Cordoned: r.Policy.Cordons(m.ID),
			Address: m.Address, Priority: m.Priority, Metadata: m.Metadata, Joined: m.Joined,
		})
	}
	return status
}
