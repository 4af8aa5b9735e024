package filestore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/clock"
)

const (
	membersFolder = "members"
	policyFile    = "policy"
	dataSuffix    = ".json"
	lockSuffix    = ".lock"
	draftSuffix   = ".draft"
)

// newKey sorts by arrival, and names the process.
func newKey(process string) string { return fmt.Sprintf("%020d-%s", int64(clock.Now()), process) }

func processOf(key string) string {
	_, process, _ := strings.Cut(key, "-")
	return process
}

// Members implements store.Driver.
func (s *Store) Members(ctx context.Context, group string, query store.MemberQuery) (store.Members, error) {
	found := store.Members{Described: make(map[string]format.Member), Session: onlySession}
	if err := s.usable(ctx); err != nil {
		return found, err
	}
	if query.Watch {
		s.follow(s.path(group, membersFolder))
	}
	var keys []string
	var err error
	if query.Only == nil {
		keys, err = listData(s.path(group, membersFolder))
	}
	for _, r := range query.Only {
		if r == store.Marker {
			found.Registrations = append(found.Registrations, r)
		} else {
			keys = append(keys, r.Key)
		}
	}
	if err != nil {
		return found, err
	}
	if err = s.readMembers(group, keys, query, &found); err != nil || query.Only != nil || len(found.Registrations) == len(keys) {
		return found, err
	}
	// One that has gone since the listing may have been replaced by one that it did not show.
	later, err := listData(s.path(group, membersFolder))
	later = slices.DeleteFunc(later, func(key string) bool { return key <= keys[len(keys)-1] })
	return found, errors.Join(err, s.readMembers(group, later, query, &found))
}

func (s *Store) readMembers(group string, keys []string, query store.MemberQuery, found *store.Members) error {
	for _, key := range keys {
		member, err := s.readMember(group, key, query.Spare != nil)
		if err != nil {
			return explain(err)
		}
		if member != nil {
			found.Registrations, found.Described[key] = append(found.Registrations, member.Registration(key)), *member
		}
	}
	return nil
}

// readMember returns nil unless the registration's lock is held. The kernel frees that when
// the process dies. Probes share the lock, so a frozen one misleads no other.
func (s *Store) readMember(group, key string, sweep bool) (*format.Member, error) {
	path := s.path(group, membersFolder, key)
	probe := flock.New(path+lockSuffix, flock.SetFlag(os.O_RDONLY))
	free, err := probe.TryRLock()
	if err := errors.Join(ignoreMissing(err), probe.Close()); err != nil {
		return nil, err
	}
	if free || err != nil {
		if sweep {
			_ = s.remove(group, key) // It is ignored all the same.
		}
		return nil, nil
	}
	data, err := os.ReadFile(path + dataSuffix)
	// One damaged registration must not stop the election. Its owner makes a new one.
	if member := new(format.Member); err == nil && format.Decode(path, data, member) == nil {
		return member, nil
	}
	return nil, ignoreMissing(err)
}

// Register implements store.Driver.
func (s *Store) Register(ctx context.Context, group string, member format.Member, replace bool) (format.Registered, error) {
	err := s.usable(ctx)
	if err == nil {
		err = explain(os.MkdirAll(s.path(group, membersFolder), folderMode))
	}
	if err != nil {
		return format.Registered{}, err
	}
	key := newKey(member.Process)
	if err := s.add(group, key, member); err != nil {
		return format.Registered{}, errors.Join(explain(err), s.remove(group, key))
	}
	// Only now, so that the process is never missing from the list.
	if replace {
		err = s.removeOthers(group, member.Process, key)
	}
	return format.Registered{Registration: member.Registration(key), Session: onlySession}, err
}

// add locks first, so that nobody sees the registration and takes it for dead.
func (s *Store) add(group, key string, member format.Member) error {
	path := s.path(group, membersFolder, key)
	lock := flock.New(path+lockSuffix, flock.SetPermissions(fileMode))
	if locked, err := lock.TryLock(); err != nil {
		return err
	} else if !locked {
		return fmt.Errorf("%s is locked by another process", lock.Path())
	}
	if !s.keep(group, key, lock) {
		return errors.Join(store.ErrClosed, lock.Close())
	}
	if err := os.WriteFile(path+draftSuffix, append(format.Encode(member), '\n'), fileMode); err != nil {
		return err
	}
	return os.Rename(path+draftSuffix, path+dataSuffix)
}

// keep notes a registration's lock for Close, and reports false if that has come first.
func (s *Store) keep(group, key string, lock *flock.Flock) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open.Err() != nil {
		return false
	}
	if s.locks[group] == nil {
		s.locks[group] = make(map[string]*flock.Flock)
	}
	s.locks[group][key] = lock
	return true
}

// Unregister implements store.Driver.
func (s *Store) Unregister(ctx context.Context, group string, target format.Registration) error {
	if err := s.usable(ctx); err != nil {
		return err
	}
	if target.Key != "" {
		return s.remove(group, target.Key)
	}
	return s.removeOthers(group, target.Process, "")
}

// removeOthers removes a process's registrations, but for one.
func (s *Store) removeOthers(group, process, keep string) error {
	keys, err := listData(s.path(group, membersFolder))
	// One of ours whose files someone has deleted still has its lock open here.
	s.mu.Lock()
	keys = slices.AppendSeq(keys, maps.Keys(s.locks[group]))
	s.mu.Unlock()
	for _, key := range keys {
		if processOf(key) == process && key != keep {
			err = errors.Join(err, s.remove(group, key))
		}
	}
	return err
}

func (s *Store) remove(group, key string) error {
	s.mu.Lock()
	lock := s.locks[group][key]
	if delete(s.locks[group], key); len(s.locks[group]) == 0 {
		delete(s.locks, group)
	}
	s.mu.Unlock()
	if lock != nil {
		_ = lock.Close() // Nothing was written through it.
	}
	return s.removeFiles(group, key)
}

func (s *Store) removeFiles(group, key string) error {
	// The data goes last: a sweep finds the rest by it.
	for _, suffix := range []string{draftSuffix, lockSuffix, dataSuffix} {
		if err := ignoreMissing(os.Remove(s.path(group, membersFolder, key+suffix))); err != nil {
			return explain(err)
		}
	}
	return nil
}
