package baton

import (
	"context"
	"fmt"
	"time"

	"github.com/baton-ha/baton/internal/election"
	"github.com/baton-ha/baton/internal/store"
)

// Group is a set of members of which one is active.
type Group struct {
	client *Client
	name   string
}

// Name returns the group's name.
func (g *Group) Name() string { return g.name }

// Status is a group as an observer sees it. It may be out of date by the time it
// is read, so only a [Term] can justify acting.
type Status struct {
	Store string `json:"store"`
	Group string `json:"group"`
	// Paused is set while an operator holds the role in place.
	Paused bool `json:"paused"`
	// Active is nil if no term is valid.
	Active *Active `json:"active"`
	// Members are in order of arrival.
	Members []MemberStatus `json:"members"`
}

// Active describes the present term.
type Active struct {
	ID      string `json:"id"`
	Token   int64  `json:"token"`
	Address string `json:"address"`
	// Since is when the term began, by its holder's clock.
	Since time.Time `json:"since"`
}

// Role is what a member is doing.
type Role string

// The roles of a member.
const (
	RoleActive  Role = "active"
	RoleStandby Role = "standby"
)

// MemberStatus describes one member. On ZooKeeper, one that died unannounced is
// listed as a standby until its session expires.
type MemberStatus struct {
	ID       string            `json:"id"`
	Role     Role              `json:"role"`
	Address  string            `json:"address"`
	Priority int               `json:"priority"`
	Metadata map[string]string `json:"metadata,omitempty"`
	// Joined is when the member last went to the back of the line, by its clock.
	Joined time.Time `json:"joined"`
}

// Status reads the group's state without joining it. A holder whose lease has
// run out is not reported as active. Status waits for the store until ctx is done.
func (g *Group) Status(ctx context.Context) (Status, error) {
	if err := store.ValidateGroup(g.name); err != nil {
		return Status{}, err
	}
	handle := g.client.store.Group(g.name, store.GroupOptions{})
	defer handle.Close()
	seen, err := observe(ctx, g.client, func() (store.Inspection, error) { return handle.Inspect(ctx) })
	if err != nil {
		return Status{}, err
	}
	status := Status{Store: g.client.Store(), Group: g.name, Members: []MemberStatus{}}
	r := seen.Record
	valid := r != nil && r.State == store.Held && seen.Age >= 0 && seen.Age < election.Validity(r.Lease.Duration())
	for _, m := range seen.Members {
		role := RoleStandby
		if valid && m.Process == r.Process {
			role = RoleActive
			status.Active = &Active{ID: r.ID, Token: r.Token, Address: r.Address, Since: r.Since}
		}
		status.Members = append(status.Members, MemberStatus{
			ID: m.ID, Role: role, Address: m.Address, Priority: m.Priority, Metadata: m.Metadata, Joined: m.Joined,
		})
	}
	return status, nil
}

// observe repeats a read that a passing fault cut short.
func observe[T any](ctx context.Context, c *Client, read func() (T, error)) (T, error) {
	var cause error
	for {
		value, err := read()
		if err == nil {
			return value, nil
		}
		// The last try may know only that the time is up.
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		if store.Permanent(err) {
			return value, fmt.Errorf("%s: %w", c.Store(), err)
		}
		select {
		case <-ctx.Done():
			return value, fmt.Errorf("%s: %w (%w)", c.Store(), cause, ctx.Err())
		case <-time.After(50 * time.Millisecond):
		}
	}
}
