package filestore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/clock"
)

const (
	membersFolder = "members"
	seatSuffix    = ".json"
	lockSuffix    = ".lock"
	draftSuffix   = ".draft"
)

type liveSeat struct {
	key    string
	member format.Member
}

// seatLock keeps a seat alive, at most until the handle that took it is closed.
type seatLock struct {
	*flock.Flock
	taker *group
}

// newKey sorts by arrival, and names the process.
func newKey(process string) string { return fmt.Sprintf("%020d-%s", int64(clock.Now()), process) }

func seatOfKey(key string) format.Registration {
	_, process, _ := strings.Cut(key, "-")
	return format.Registration{Key: key, Process: process}
}

// keys lists the seats that have a file with the suffix.
func (g *group) keys(suffix string) ([]string, error) {
	names, err := list(g.members)
	var keys []string
	for _, name := range names {
		if key, ok := strings.CutSuffix(name, suffix); ok {
			keys = append(keys, key)
		}
	}
	return keys, err
}

// alive reports whether a seat's lock is held. The kernel frees it when the
// process dies. Probes share the lock, so a frozen one misleads no other.
func (g *group) alive(key string) (bool, error) {
	probe := flock.New(filepath.Join(g.members, key+lockSuffix), flock.SetFlag(os.O_RDONLY))
	free, err := probe.TryRLock()
	if err != nil {
		return false, explain(ignoreMissing(err))
	}
	return !free, probe.Close()
}

func (g *group) liveSeats(ctx context.Context) ([]liveSeat, error) {
	if err := g.store.usable(ctx); err != nil {
		return nil, err
	}
	keys, err := g.keys(seatSuffix)
	if err != nil {
		return nil, err
	}
	var seats []liveSeat
	for _, key := range keys {
		alive, err := g.alive(key)
		if err != nil {
			return nil, err
		}
		seat, path := liveSeat{key: key}, filepath.Join(g.members, key+seatSuffix)
		data, err := os.ReadFile(path)
		if ignoreMissing(err) != nil {
			return nil, explain(err)
		}
		// One damaged seat must not stop the election. Its owner takes a new one.
		if alive && err == nil && format.Decode(path, data, &seat.member) == nil {
			seats = append(seats, seat)
		}
	}
	return seats, nil
}

func (g *group) Register(ctx context.Context, member format.Member) (format.Registered, error) {
	if err := g.Unregister(ctx, format.Registration{Process: member.Process}); err != nil {
		return format.Registered{}, err
	}
	if err := os.MkdirAll(g.members, folderMode); err != nil {
		return format.Registered{}, explain(err)
	}
	if err := g.sweep(); err != nil {
		return format.Registered{}, err
	}
	key := newKey(member.Process)
	if err := g.takeSeat(filepath.Join(g.members, key), member); err != nil {
		return format.Registered{}, errors.Join(explain(err), g.removeSeat(key))
	}
	return format.Registered{Registration: member.Registration(key), Session: onlySession}, nil
}

// takeSeat locks first, so that nobody sees the seat and takes it for dead.
func (g *group) takeSeat(seat string, member format.Member) error {
	lock := flock.New(seat+lockSuffix, flock.SetPermissions(fileMode))
	if locked, err := lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return fmt.Errorf("%s is locked by another process", lock.Path())
	}
	g.store.mu.Lock()
	closed := g.store.closed
	if !closed {
		g.store.locks[seat] = seatLock{lock, g}
	}
	g.store.mu.Unlock()
	if closed {
		return errors.Join(store.ErrClosed, lock.Close())
	}
	if err := os.WriteFile(seat+draftSuffix, append(format.Encode(member), '\n'), fileMode); err != nil {
		return err
	}
	return os.Rename(seat+draftSuffix, seat+seatSuffix)
}

// sweep removes the seats of dead processes.
func (g *group) sweep() error {
	keys, err := g.keys(seatSuffix)
	for _, key := range keys {
		if alive, err := g.alive(key); err == nil && !alive {
			_ = g.removeSeat(key) // It is ignored all the same.
		}
	}
	return err
}

func (g *group) Unregister(ctx context.Context, doomed format.Registration) error {
	if err := g.store.usable(ctx); err != nil {
		return err
	}
	keys, err := g.keys(seatSuffix)
	// A seat of ours that someone deleted still has its lock open here.
	g.store.mu.Lock()
	for seat := range g.store.locks {
		if filepath.Dir(seat) == g.members {
			keys = append(keys, filepath.Base(seat))
		}
	}
	g.store.mu.Unlock()
	for _, key := range keys {
		if doomed.Covers(seatOfKey(key)) {
			err = errors.Join(err, g.removeSeat(key))
		}
	}
	return err
}

func (g *group) removeSeat(key string) error {
	seat := filepath.Join(g.members, key)
	g.store.mu.Lock()
	lock, ours := g.store.locks[seat]
	delete(g.store.locks, seat)
	g.store.mu.Unlock()
	if ours {
		_ = lock.Close() // Nothing was written through it.
	}
	return removeSeatFiles(seat)
}

func removeSeatFiles(seat string) error {
	// The seat's own file goes last: a sweep finds the rest by it.
	for _, suffix := range []string{draftSuffix, lockSuffix, seatSuffix} {
		if err := os.Remove(seat + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return explain(err)
		}
	}
	return nil
}

func (g *group) Candidates(ctx context.Context, watch bool) ([]format.Registration, error) {
	if watch {
		g.watcher.WatchLine()
		g.store.follow(g.members)
	}
	live, err := g.liveSeats(ctx)
	seats := make([]format.Registration, len(live))
	for i, seat := range live {
		seats[i] = seat.member.Registration(seat.key)
	}
	return seats, err
}

func (g *group) Describe(ctx context.Context, seats []format.Registration) (map[string]format.Member, error) {
	live, err := g.liveSeats(ctx)
	members := make(map[string]format.Member)
	for _, seat := range live {
		if slices.Contains(seats, seat.member.Registration(seat.key)) {
			members[seat.key] = seat.member
		}
	}
	return members, err
}

func (g *group) Watch(ctx context.Context, targets format.Targets) (format.Presence, error) {
	if err := g.store.usable(ctx); err != nil {
		return format.Presence{}, err
	}
	g.store.follow(g.members)
	var err error
	present := g.watcher.WatchSeats(targets.Registrations, func(key string) (alive bool) {
		alive, err = g.alive(key)
		return alive && exists(filepath.Join(g.members, key+seatSuffix))
	})
	return format.Presence{Present: present, Session: onlySession}, err
}
