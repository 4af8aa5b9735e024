package kvstore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// seat is stored under its process, so that taking a new one removes the old.
type seat struct {
	format.Member
	Key     string `json:"seat"`
	Session string `json:"session"`
	// data is what was read.
	data []byte
}

func (g *group) members() string { return g.bucket("members") }

// seats returns those of the processes or, for nil, all: first the living in order of arrival, then the dead.
func (g *group) seats(ctx context.Context, l *link, processes []string) (living, dead []seat, err error) {
	entries, err := l.Read(ctx, g.members(), processes)
	if err != nil {
		return nil, nil, err
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Or(cmp.Compare(b.Age, a.Age), cmp.Compare(a.Key, b.Key)) })
	var all []seat
	var owners []string
	for _, entry := range entries {
		found := seat{data: entry.Data}
		if format.Decode(entry.Key, entry.Data, &found) == nil && found.Process == entry.Key {
			all, owners = append(all, found), append(owners, found.Session)
		}
	}
	alive, err := g.store.living(ctx, l, owners)
	for _, found := range all {
		if alive[found.Session] {
			living = append(living, found)
		} else {
			dead = append(dead, found)
		}
	}
	return living, dead, err
}

func (g *group) Register(ctx context.Context, member format.Member) (format.Registered, error) {
	taken := seat{Member: member, Key: member.Process + "-" + newID(), Session: g.store.session}
	g.track(member.Process, func(r *registration) { r.handle, r.key = g, taken.Key })
	err := do(ctx, g.store, func(ctx context.Context, l *link) error {
		edits := []Edit{{Bucket: g.members(), Key: member.Process, Data: format.Encode(taken)}, g.store.beginSession(member.Lease.Duration())}
		_, err := l.announce(ctx, Write{Edits: edits}, notice{g.name, ofSeats, member.Process})
		if err != nil {
			g.track(member.Process, func(r *registration) { r.failed = time.Now() })
		}
		return err
	})
	if err != nil {
		g.abandon(member.Registration(taken.Key), true)
	}
	return format.Registered{Registration: member.Registration(taken.Key), Session: onlySession}, err
}

func (g *group) Unregister(ctx context.Context, target format.Registration) error {
	err := do(ctx, g.store, func(ctx context.Context, l *link) error {
		return g.removeIf(ctx, l, []string{target.Process}, func(s seat) bool { return target.Covers(s.Registration(s.Key)) })
	})
	g.abandon(target, err != nil)
	return err
}

func (g *group) removeIf(ctx context.Context, l *link, processes []string, unwanted func(seat) bool) error {
	living, dead, err := g.seats(ctx, l, processes)
	if err != nil {
		return err
	}
	return g.remove(ctx, l, nil, slices.DeleteFunc(append(living, dead...), func(s seat) bool { return !unwanted(s) }))
}

// remove spares a seat that has been taken since these were read.
func (g *group) remove(ctx context.Context, l *link, guard *Guard, seats []seat) error {
	if len(seats) == 0 {
		return nil
	}
	write := Write{Guard: guard}
	for _, s := range seats {
		write.Edits = append(write.Edits, Edit{Bucket: g.members(), Key: s.Process, Was: s.data})
	}
	change := notice{group: g.name, kind: ofSeats}
	if len(seats) == 1 {
		change.process = seats[0].Process
	}
	_, err := l.announce(ctx, write, change)
	return err
}

func (g *group) Candidates(ctx context.Context, watch bool) ([]format.Registration, error) {
	if watch {
		g.watcher.WatchLine()
		g.store.watch()
	}
	return call(ctx, g.store, func(ctx context.Context, l *link) (line []format.Registration, err error) {
		living, dead, err := g.seats(ctx, l, nil)
		if err == nil && g.member && len(dead) > 0 {
			err = g.reap(ctx, l, dead)
		}
		for _, s := range living {
			line = append(line, s.Registration(s.Key))
		}
		return line, err
	})
}

// reap spares the holder's seat, whose loss would end a term that may have outlasted a late heartbeat.
func (g *group) reap(ctx context.Context, l *link, dead []seat) error {
	found, err := g.load(ctx, l)
	if err != nil && !isVerdict(err) {
		return err
	} else if found.Record == nil {
		return nil
	}
	dead = slices.DeleteFunc(dead, func(s seat) bool { return found.Record.State == format.Held && s.Process == found.Record.Process })
	// One of the others may take over before the removal lands.
	return g.remove(ctx, l, &Guard{Group: g.name, Is: found.data}, dead)
}

func (g *group) Watch(ctx context.Context, targets format.Targets) (format.Presence, error) {
	// Notices name processes.
	byProcess := make([]format.Registration, len(targets.Registrations))
	for i, target := range targets.Registrations {
		byProcess[i].Key = target.Process
	}
	g.watcher.WatchSeats(byProcess, func(string) bool { return true })
	g.store.watch()
	members, err := g.Describe(ctx, targets.Registrations)
	missing := slices.ContainsFunc(targets.Registrations, func(s format.Registration) bool { return members[s.Key].Process == "" })
	if missing {
		// There is no marker to remove here, so a holder's seat has gone with the store's data, and not by a handover.
		return format.Presence{Session: onlySession + 1}, err
	}
	return format.Presence{Present: true, Session: onlySession}, err
}

func (g *group) Describe(ctx context.Context, seats []format.Registration) (map[string]format.Member, error) {
	var processes []string
	wanted := make(map[string]bool)
	for _, s := range seats {
		processes, wanted[s.Key] = append(processes, s.Process), true
	}
	return call(ctx, g.store, func(ctx context.Context, l *link) (map[string]format.Member, error) {
		members := make(map[string]format.Member)
		if len(seats) == 0 {
			return members, nil
		}
		living, _, err := g.seats(ctx, l, processes)
		for _, s := range living {
			if wanted[s.Key] {
				members[s.Key] = s.Member
			}
		}
		return members, err
	})
}
