package baton

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/role"
)

// Condition is a group's state in one word.
type Condition string

// The conditions, from the worst to the calmest.
const (
	// ConditionDown means that no member's work runs.
	ConditionDown Condition = "down"
	// ConditionUnknown means that the status is stale, or could not be read.
	ConditionUnknown Condition = "unknown"
	// ConditionDegraded means that a member is active, but something needs attention.
	ConditionDegraded Condition = "degraded"
	ConditionOK       Condition = "ok"
	// ConditionFree is that of a lock that nobody holds.
	ConditionFree Condition = "free"
	// ConditionMoved is for a list of groups to show. [Group.Status] itself fails with [ErrMoved].
	ConditionMoved Condition = "moved"
)

// Rank orders conditions. The worst has the lowest.
func (c Condition) Rank() int {
	return slices.Index([]Condition{ConditionDown, ConditionUnknown, ConditionDegraded, ConditionOK, ConditionFree, ConditionMoved}, c)
}

// diagnosis works out a group's condition. Its texts have no times, so a watch sees one change only with the group.
type diagnosis struct {
	Status
	seen   inspection
	record format.Record
}

func (d diagnosis) result() (Condition, string) {
	holder := slices.IndexFunc(d.seen.Members, func(m format.Member) bool { return d.record.HeldBy(m.Process, d.record.Token) })
	// A holder joins the line again only once its term is over.
	gaveUp := holder >= 0 && d.Members[holder].Joined.After(d.record.Since)
	if d.Active == nil && holder >= 0 && !gaveUp {
		// It has probably died, and is listed only until its session expires.
		d.Members = slices.Delete(slices.Clone(d.Members), holder, holder+1)
	}
	switch {
	case d.Active != nil && gaveUp && !d.Members[holder].Healthy:
		return ConditionDown, fmt.Sprintf("%s has stopped without releasing the role (%s); mend that, while the others wait out its lease",
			d.Active.ID, d.Members[holder].Reason)
	case d.Stale:
		return ConditionUnknown, "the server that answered has no quorum; bring more of the ensemble back"
	case d.Active != nil && d.Active.Starting && len(d.Unfenced) > 0:
		return ConditionDown, fmt.Sprintf("%s waits for the fence of %s; %s", d.Active.ID, d.unfenced(), d.fenceAdvice())
	case d.Active != nil:
		if faults := d.faults(); len(faults) > 0 {
			return ConditionDegraded, enumerate(faults, "; ")
		}
		return ConditionOK, ""
	case d.record.Lock && !d.Paused && len(d.Unfenced) == 0 && !slices.ContainsFunc(d.seen.Members, func(m format.Member) bool { return !m.Lock }):
		return ConditionFree, ""
	}
	return ConditionDown, d.outage()
}

// outage says why no member is active, and what to do.
func (d diagnosis) outage() string {
	eligible := slices.DeleteFunc(slices.Clone(d.Members), func(m MemberStatus) bool { return m.Reason != "" })
	exempt := func(m MemberStatus) bool {
		return m.ID == d.record.ID || m.ID == d.record.LastServed || m.ID == d.record.Policy.Handover.To
	}
	reasons := enumerate(d.obstacles(), "; ")
	switch {
	case d.HandsOff != "":
		return leftActiveAdvice(d.HandsOff)
	case d.Paused && (len(eligible) > 0 || d.record.Lock) && !slices.ContainsFunc(eligible, exempt):
		return fmt.Sprintf("failover is %s; run baton resume, or baton handover --to ID", noted("paused", d.PauseNote))
	case len(d.Members) == 0 && d.record.ID == "":
		return "no member is running; start one"
	case len(d.Members) == 0 && len(d.Unfenced) > 0:
		return fmt.Sprintf("no member is running, and a fence is owed for %s; start one that has a fence hook", d.unfenced())
	case len(d.Members) == 0:
		return fmt.Sprintf("no member is running (%s); start one", d.lastTerm())
	case len(d.Unfenced) > 0 && slices.ContainsFunc(d.Members, cannotFence):
		return fmt.Sprintf("%s is not fenced (%s); %s", d.unfenced(), reasons, d.fenceAdvice())
	case len(eligible) == 0 && slices.ContainsFunc(d.Members, func(m MemberStatus) bool { return m.Healthy }):
		return fmt.Sprintf("no member can take the role (%s); run baton uncordon ID", reasons)
	case len(eligible) == 0:
		return fmt.Sprintf("no member can take the role (%s); mend that, and see the member's log for more", reasons)
	case d.record.ID == "":
		return fmt.Sprintf("%s is about to take the role; if this lasts, see its log", eligible[0].ID)
	}
	return fmt.Sprintf("a standby is about to take over (%s); if this lasts, see the log of %s", d.lastTerm(), eligible[0].ID)
}

func cannotFence(m MemberStatus) bool {
	return m.Reason == reasonNoFence || strings.HasPrefix(m.Reason, format.FailureReason(role.HookFence, nil))
}

func (d diagnosis) lastTerm() string {
	last := withEndNote(d.record.HistoryEntry(), d.seen.notes)
	return fmt.Sprintf("%s was last active: %s", last.ID, cmp.Or(last.Reason, "it gave no reason"))
}

func (d diagnosis) unfenced() string {
	var ids []string
	for _, u := range d.Unfenced {
		ids = append(ids, cmp.Or(u.ID, "a forgotten holder"))
	}
	return enumerate(ids, ", ")
}

func (d diagnosis) fenceAdvice() string {
	return fmt.Sprintf("mend the fence, or make that host safe and run baton fenced %q", d.Unfenced[0].ID)
}

// obstacles returns each reason that keeps members from the role, with their IDs.
func (d diagnosis) obstacles() []string {
	return d.byText(func(m MemberStatus) string { return m.Reason })
}

// byText returns each text that members have, behind their IDs. It is sorted, because the
// order of the members changes with each try.
func (d diagnosis) byText(text func(MemberStatus) string) (lines []string) {
	ids := make(map[string][]string)
	for _, m := range d.Members {
		if text := text(m); text != "" {
			ids[text] = append(ids[text], m.ID)
		}
	}
	for text, ids := range ids {
		slices.Sort(ids)
		lines = append(lines, enumerate(slices.Compact(ids), ", ")+": "+text)
	}
	slices.Sort(lines)
	return lines
}

// faults returns what is amiss in a group that has an active member, the most pressing first.
func (d diagnosis) faults() (faults []string) {
	if d.record.Foreign() {
		faults = append(faults, d.Active.ID+" is "+foreignHolder)
	} else if !slices.ContainsFunc(d.Members, func(m MemberStatus) bool { return m.Role == RoleActive }) {
		faults = append(faults, d.Active.ID+" is not registered, and may have died")
	}
	failed := 0
	for _, entry := range d.record.Failures {
		failed += 1 + entry.Repeats
	}
	// One failure is a failover. More are a loop, which this term may be part of.
	if failed > 1 {
		last := d.record.Failures[len(d.record.Failures)-1]
		faults = append(faults, fmt.Sprintf("the last %d terms failed (%s: %s)", failed, last.ID, last.Reason))
	}
	if d.Active.Starting {
		faults = append(faults, d.Active.ID+" is still starting")
	}
	if d.HandsOff != "" {
		faults = append(faults, "failover is "+noted("paused hands-off", d.PauseNote))
	} else if d.Paused {
		faults = append(faults, "failover is "+noted("paused", d.PauseNote))
	}
	if slices.ContainsFunc(d.Members, func(m MemberStatus) bool { return m.HasProgress }) {
		faults = append(faults, d.byText(func(m MemberStatus) string {
			return map[bool]string{false: "it reports no progress, unlike the others"}[m.HasProgress]
		})...)
	}
	faults = slices.Concat(faults, d.obstacles(), d.byText(func(m MemberStatus) string { return m.Warning }))
	if len(d.SharedIDs) > 0 {
		faults = append(faults, "several members have the ID "+enumerate(d.SharedIDs, ", "))
	}
	return faults
}

// enumerate joins the first few of a list, and counts the rest.
func enumerate(items []string, separator string) string {
	const most = 3
	if len(items) <= most {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:most], separator), separator, len(items)-most)
}
