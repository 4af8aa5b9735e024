package baton

import (
	"cmp"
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
	// Condition sums the group up. If it is not fine, Problem is one line on why, and what to do.
	Condition Condition `json:"condition"`
	Problem   string    `json:"problem,omitempty"`
	// Paused is set while an operator holds the role in place.
	Paused bool `json:"paused"`
	// HandsOff is the ID of the member that leaves its service active, after [Group.PauseHandsOff].
	HandsOff string `json:"hands_off,omitempty"`
	// Cordoned are the IDs that may not hold the role, present or not.
	Cordoned []string `json:"cordoned"`
	// PauseNote and CordonNotes, by ID, are missing for what an older release has done.
	PauseNote   *Note           `json:"pause_note,omitempty"`
	CordonNotes map[string]Note `json:"cordon_notes,omitempty"`
	// Active is nil if no term is valid, or if the status is stale.
	Active *Active `json:"active"`
	// Stale is set if a server without a quorum has answered, which needs [WithReadOnly]. Anything may
	// have changed since that server was cut off, so nobody is known to be active, or not to be.
	Stale bool `json:"stale,omitempty"`
	// LastActive is set in a stale status, unless the last term that the server knows of was released.
	LastActive *LastActive `json:"last_active,omitempty"`
	// LastToken is that of the latest term, which may be over, or zero if there has been none.
	LastToken int64 `json:"last_token,omitempty"`
	// Members are those that are registered, in order of arrival. The active one is
	// missing if it has lost its registration, which does not end its term.
	Members []MemberStatus `json:"members"`
	// SharedIDs are those that several members have. One that was killed and has restarted is
	// among them until its old session expires. Callers of [Group.Lock] do not count.
	SharedIDs []string `json:"shared_ids,omitempty"`
	// Unfenced are those that must be fenced before any work starts. It is empty in a
	// group that no member with a [Config.Fence] has joined. See [Group.MarkFenced].
	Unfenced []Unfenced `json:"unfenced,omitempty"`
}

// has reports whether a member with the ID is registered or active.
func (s Status) has(id string) bool {
	return s.Active != nil && s.Active.ID == id || slices.ContainsFunc(s.Members, func(m MemberStatus) bool { return m.ID == id })
}

// Outdated returns the IDs of the members, active or not, that run baton's first release. They take
// part in the election, but know nothing of what has been added since.
func (s Status) Outdated() []string {
	var ids []string
	if s.Active != nil && s.Active.Outdated {
		ids = append(ids, s.Active.ID)
	}
	for _, m := range s.Members {
		if m.Outdated {
			ids = append(ids, m.ID)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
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
	// Outdated is as in [Status.Outdated].
	Outdated bool `json:"outdated,omitempty"`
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
	// Joined is when the member last joined the line, by its clock.
	Joined time.Time `json:"joined"`
	// Reason says why a member that is unhealthy or cordoned cannot take the role, and Since from
	// when. NextTry is set if it tries again at a set time. A health check goes on all the time.
	Reason  string    `json:"reason,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	NextTry time.Time `json:"next_try,omitzero"`
	// Warning is the text of [Member.SetWarning].
	Warning string `json:"warning,omitempty"`
	// AllowsHandsOff is its [Config.HandsOff], and HasProgress is set if it has a [Config.Progress].
	AllowsHandsOff bool `json:"allows_hands_off,omitempty"`
	HasProgress    bool `json:"has_progress,omitempty"`
	// Outdated is as in [Status.Outdated].
	Outdated bool `json:"outdated,omitempty"`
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

// inspection adds the holders that are owed a fence, and the record's notes.
type inspection struct {
	format.Inspection
	owed  []format.Holder
	notes map[string]format.Note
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
		if err == nil {
			seen.notes, err = handle.Notes(ctx, seen.noteKeys())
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
		Store: g.store.Name(), Group: g.Name(), Paused: r.Policy.Paused, Stale: seen.stale, LastToken: r.Token,
		Cordoned: append([]string{}, r.Policy.Cordoned...), Members: []MemberStatus{},
		PauseNote: seen.note(group.PauseNote), SharedIDs: sharedIDs(seen.Members),
	}
	if r.Policy.LeftActive {
		status.HandsOff = r.ID
	}
	for _, id := range status.Cordoned {
		if note := seen.note(group.CordonNote(id)); note != nil {
			if status.CordonNotes == nil {
				status.CordonNotes = make(map[string]Note)
			}
			status.CordonNotes[id] = *note
		}
	}
	for _, h := range seen.owed {
		status.Unfenced = append(status.Unfenced, Unfenced{ID: h.ID, Address: h.Address})
	}
	switch holder := (Active{ID: r.ID, Token: r.Token, Address: r.Address, Since: r.Since, Starting: r.Starting, Outdated: format.Outdated(r.Process)}); {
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
		status.Members = append(status.Members, seen.memberStatus(m, role, r.Policy.Cordons(m.ID)))
	}
	status.Condition, status.Problem = diagnosis{status, seen, r}.result()
	return status
}

func (seen inspection) memberStatus(m format.Member, role Role, cordoned bool) MemberStatus {
	status := MemberStatus{
		ID: m.ID, Role: role, Healthy: !m.Unhealthy, Cordoned: cordoned, Address: m.Address, Priority: m.Priority,
		Metadata: m.Metadata, Joined: m.Joined, Warning: m.Warning, Outdated: format.Outdated(m.Process),
		AllowsHandsOff: m.HandsOff, HasProgress: format.Ranked(m.Process),
	}
	if m.Unhealthy {
		status.Reason, status.Since, status.NextTry = cmp.Or(m.Reason, "unhealthy, and only its log says why"), cmp.Or(m.Since, m.Joined), m.NextTry
	} else if cordoned {
		note := seen.note(group.CordonNote(m.ID))
		if status.Reason = noted("cordoned", note); note != nil {
			status.Since = note.At
		}
	}
	return status
}

func sharedIDs(members []format.Member) (shared []string) {
	processes := make(map[string]string)
	for _, m := range members {
		if m.Lock {
			continue
		}
		if other, taken := processes[m.ID]; taken && other != m.Process {
			shared = append(shared, m.ID)
		}
		processes[m.ID] = m.Process
	}
	slices.Sort(shared)
	return slices.Compact(shared)
}
