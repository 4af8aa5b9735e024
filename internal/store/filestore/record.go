package filestore

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/support/clock"
)

const recordFile = "lease.json"

// fields are those that this store adds to a record.
type fields struct {
	// Written is the host's uptime at the swap. It differs with each, and tells the
	// record's age whatever the wall clock does.
	Written time.Duration `json:"written_ns"`
	// Retired is the term before. A reader may see the takeover before that term's own file.
	Retired *format.HistoryEntry `json:"retired,omitempty"`
	// File is the identity of the file that the swap made. Older releases leave it out.
	File string `json:"file,omitempty"`
}

// stored is a record's file as it was read.
type stored struct {
	fields
	// data is nil, and version empty, if there is no file.
	data       store.Blob
	version    string
	connection uint64
}

// versionOf covers every byte, so a swap also fails on a record that was edited or made anew.
func versionOf(data []byte) string { return fmt.Sprintf("%.16x", sha256.Sum256(data)) }

func (s *Store) read(group string) (record stored, err error) {
	file, err := os.Open(s.path(group, recordFile))
	if err != nil {
		return stored{connection: s.connection(group, "")}, explain(ignoreMissing(err))
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	if err != nil {
		return record, explain(err)
	}
	record.data, record.version = store.Bytes(data), versionOf(data)
	_ = json.Unmarshal(data, &record.fields) // Whoever decodes the record reports the damage.
	var copied string
	if actual := identity(file); record.File != "" && record.File != actual {
		copied = actual
	}
	record.connection = s.connection(group, copied)
	return record, nil
}

// restores counts the copies that have been found in the place of a group's record.
type restores struct {
	count uint64
	last  string
}

// connection stands in for what a folder does not have. A record in another file than the one
// that it was written to has come from a backup, so each such copy counts as a new connection.
func (s *Store) connection(group, copied string) uint64 {
	s.mu.Lock()
	seen := s.restores[group]
	restored := copied != "" && copied != seen.last
	if restored {
		seen = restores{seen.count + 1, copied}
		s.restores[group] = seen
	}
	s.mu.Unlock()
	if restored {
		s.watches.Notify(group, store.Notification{Change: format.Reconnected})
	}
	return seen.count + 1
}

// Load implements store.Driver.
func (s *Store) Load(ctx context.Context, group string, query store.Query) (store.Record, error) {
	if err := s.usable(ctx); err != nil {
		return store.Record{}, err
	}
	if query.Watch {
		s.follow(s.path(group))
	}
	// The remnant is looked for first: a new group gets its record before its registrations.
	remnant := exists(s.path(group, membersFolder))
	found, err := s.read(group)
	record := store.Record{Data: found.data, Place: s.path(group, recordFile), Snapshot: format.Snapshot{
		Revision: format.Revision{Version: found.version, Connection: found.connection},
		Remnant:  remnant && found.data == nil, Session: onlySession,
	}}
	if found.data != nil {
		record.Age, record.HasAge = clock.Now()-found.Written, true
	}
	return record, err
}
