// Package storetest is the suite that every store must pass.
package storetest

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
)

// Backend is one empty store, and an operator's hands on it.
type Backend struct {
	// Open opens a new session.
	Open func() store.Driver
	// DeleteRecord removes a group's record and nothing else.
	DeleteRecord func(group string)
	// OverwriteRecord puts bytes in the record's place, and ReadRecord returns
	// what is there. They are nil for a store that keeps no bytes.
	OverwriteRecord func(group, data string)
	ReadRecord      func(group string) string
	// DeleteMarker is nil for a store that has no marker.
	DeleteMarker func(group string)
	// Backup copies the data, and returns what puts the copy back in the way that an operator would.
	Backup func() (restore func())
}

// Run tests a store. Each test gets a backend of its own.
func Run(t *testing.T, newBackend func(t *testing.T) Backend) {
	for name, test := range map[string]func(*suite){
		"an empty group stays empty when read":              emptyGroup,
		"a swap stores every field":                         roundTrip,
		"a stale swap is refused":                           staleSwap,
		"of racing swaps exactly one wins":                  racingSwaps,
		"a revision does not survive its record":            recreatedRecord,
		"a deleted record leaves a remnant":                 remnant,
		"an unreadable record is never overwritten":         unreadableRecord,
		"a change of the record is notified":                recordNotification,
		"registrations are in order of arrival":             arrivalOrder,
		"a process has one registration":                    oneRegistrationPerProcess,
		"unregistering removes just what it names":          unregister,
		"registrations end with their session":              sessionEnd,
		"registrations end with their handle":               handleEnd,
		"changes of the list are notified":                  listNotification,
		"the removal of a watched registration is notified": removalNotification,
		"the marker follows the term":                       marker,
		"inspection shows members and the record age":       inspection,
		"an examination times writes and stores nothing":    examination,
		"a change of policy is atomic and notified":         policyChange,
		"the history keeps the last terms":                  history,
		"registrations are described":                       description,
		"values are stored, listed and deleted":             values,
		"only the holder writes values":                     fencedValues,
		"no value lands after its term's end":               racingValues,
		"a restore breaks the connection":                   restore,
		"each swap of a batch has its own result":           batchOfSwaps,
		"one client's groups swap at once":                  concurrentGroups,
		"a long list follows its members":                   longList,
		"a seal ends the term and is never taken":           seal,
		"a removal deletes one group, under its seal":       removal,
		"groups are separate":                               separateGroups,
		"closed stores and ended contexts do nothing":       closedAndCancelled,
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			test(&suite{T: t, ctx: ctx, Backend: newBackend(t)})
		})
	}
}

const groupName = "billing"

type suite struct {
	*testing.T
	Backend
	ctx context.Context
}

// client is one session's handle on a group.
type client struct {
	*group.Handle
	s       *suite
	store   *group.Client
	changes atomic.Uint32
}

func (s *suite) client() *client { return s.clientOf(groupName) }

func (s *suite) clientOf(name string) *client {
	return s.handleOn(group.New(s.Open()), name)
}

func (s *suite) handleOn(connection *group.Client, name string) *client {
	c := &client{s: s, store: connection}
	c.Handle = connection.Group(name, group.Options{
		Lease: 30 * time.Second, Notify: func(change format.Change) { c.changes.Or(uint32(change)) },
	})
	s.Cleanup(func() {
		c.Close()
		s.must(c.store.Close())
	})
	return c
}

func (s *suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *suite) equal(what string, got, want any) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func (s *suite) fails(what string, err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("%s: got the error %v, want %v", what, err, want)
	}
}

func (c *client) read() format.Snapshot {
	c.s.Helper()
	snapshot, err := c.Read(c.s.ctx, false)
	c.s.must(err)
	return snapshot
}

func (c *client) trySwap(from format.Snapshot, to format.Record) error {
	_, err := c.Swap(c.s.ctx, format.Swap{From: from, To: to})
	return err
}

func (c *client) write(to format.Record) {
	c.s.Helper()
	c.s.must(c.trySwap(c.read(), to))
}

func (c *client) register(process string) format.Registration {
	c.s.Helper()
	registered, err := c.Register(c.s.ctx, member(process))
	c.s.must(err)
	return registered.Registration
}

func (c *client) candidates() []format.Registration {
	c.s.Helper()
	registrations, err := c.Candidates(c.s.ctx, false)
	c.s.must(err)
	return append([]format.Registration{}, registrations...)
}

func (c *client) present(targets format.Targets) bool {
	c.s.Helper()
	presence, err := c.Watch(c.s.ctx, targets)
	c.s.must(err)
	return presence.Present
}

// notified runs a change, and waits for its notification.
func (c *client) notified(want format.Change, change func()) {
	c.s.Helper()
	change()
	for format.Change(c.changes.Load())&want == 0 {
		if c.s.ctx.Err() != nil {
			c.s.Fatal("no notification came")
		}
		time.Sleep(time.Millisecond)
	}
	c.changes.Store(0)
}

var someTime = time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)

// member has an ID that no path or name could hold as it is.
func member(process string) format.Member {
	return format.Member{
		ID: "../ü,/ 🦫%2C" + process, Process: process, Address: "127.0.0.1:80", Priority: -3, Lease: 1500,
		Metadata: map[string]string{"zone": "<b>\n"}, Joined: someTime,
	}
}

func held(process string, token int64) format.Record {
	return format.Record{
		State: format.Held, ID: "ü \"" + process, Process: process, Address: "127.0.0.1:80",
		Token: token, Lease: 1500, Since: someTime, Updated: someTime, Serial: 7, Attempt: 9, Priority: 2, Starting: true,
		Unfenced: []format.Holder{{ID: "x", Address: "y"}},
		Policy:   format.Policy{Paused: true, Cordoned: []string{"ü"}, Handover: format.Handover{Asked: true, To: "z"}},
	}
}
