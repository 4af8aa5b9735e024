// Package store is the contract between baton and the systems that keep its data, and
// the registry of their URL schemes. A driver stores bytes, and knows nothing of
// elections: package group gives the bytes their meaning.
//
// Each group has one record, which changes only by compare-and-swap, some folders of
// small entries, and a list of the members that are present.
//
// Safety rests on two duties of every driver:
//
//   - Swap is atomic, and returns only once the store has committed it.
//   - A restore breaks the connection. If the store goes back to older data, or another
//     server takes its place, every later Load has a new Revision.Connection, and a swap
//     from an earlier one is refused. So a driver never reconnects unnoticed, and never
//     sends a write again on another connection.
//
// Reads may be stale, notifications may be lost or spurious, and the list of members
// may be wrong. That costs only time. Package storetest is the suite that a driver must pass.
package store

import (
	"context"
	"regexp"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// Driver is a connection to one store. It is safe for concurrent use. A write that fails
// with anything but ErrConflict may have been applied, or may yet be.
//
// Terms depend on Swap and on a member's Load. No other call may hold those two up for long, and neither
// its failure nor its deadline may break their connection.
type Driver interface {
	// Info does no I/O.
	Info() Info
	// Examine checks the store's fitness for a lease, and stores nothing.
	Examine(ctx context.Context, lease time.Duration) Diagnosis

	// Load returns a group's record. It changes nothing of the group.
	Load(ctx context.Context, group string, query Query) (Record, error)
	// Swap applies independent swaps, of distinct groups, in as few commits as it can.
	// It returns one result for each.
	Swap(ctx context.Context, swaps []Swap) []Result

	// List returns the names in a folder in any order or, for the zero Folder, the groups.
	List(ctx context.Context, folder Folder) ([]string, error)
	// Get returns the data of those of the named entries that exist.
	Get(ctx context.Context, folder Folder, names []string) (map[string][]byte, error)
	// Put writes entries of distinct names in order. After an error, some first ones may have
	// been applied. None is applied after those of a later Put that has succeeded.
	//
	// Unless fence is nil, it is called with the group's record, or with nil if there is none,
	// and Put fails with its error. No entry is applied once a later swap that has EndsPuts set
	// has returned, or a Load by the driver that sent it has shown it.
	Put(ctx context.Context, folder Folder, entries []format.Value, fence func(record Blob) error) error

	// Contents says what a group has beside its record. Its cost may grow with all that the server holds.
	Contents(ctx context.Context, group string) (Contents, error)
	// Remove deletes all of a group, and its record last unless that is to be kept. Once the record
	// has another revision it deletes no more, and fails with ErrConflict.
	Remove(ctx context.Context, group string, from format.Revision, keepRecord bool) error

	// Register adds a member at the end of a group's list, until the session ends. With
	// replace set, it removes the process's other registrations. Without, its cost does not
	// grow with the length of the list.
	Register(ctx context.Context, group string, member format.Member, replace bool) (format.Registered, error)
	// Unregister removes a registration, at a cost that does not grow with the length of the
	// list, or all those of its process if it has no key. However late it lands, it spares
	// those that were made after it had returned.
	Unregister(ctx context.Context, group string, registration format.Registration) error
	// Members lists a group's registrations in order of arrival.
	Members(ctx context.Context, group string, query MemberQuery) (Members, error)

	// Watch passes a group's notifications to notify, until stop is called. A group has one
	// watch at a time. It does no I/O. notify does not block or call the driver, and neither
	// it nor stop may cost more as groups are added.
	Watch(group string, notify func(Notification)) (stop func())
	// Close ends the session, which removes its registrations. It may be called twice.
	Close() error
}

// Info describes a driver.
type Info struct {
	// Name identifies the store to people. It holds no secret.
	Name string
	// OneHost is set if all members share a host, and so its name.
	OneHost bool
	// Now is set by a store that brings its own clock, so that tests can use virtual time.
	Now func() time.Duration
	// ReadOnly is set if reads under AllowStale may come from a server that is cut off.
	ReadOnly bool
	// Servers is where a store is now that can move from where it was opened.
	Servers []string
}

// Blob is a record's bytes: a JSON object, to which a driver may add fields of its own with
// [WithFields]. They are made on demand, so that the simulator need not encode and decode.
type Blob interface{ Bytes() []byte }

// Bytes is a Blob as a driver has read it.
type Bytes []byte

// Bytes implements Blob.
func (b Bytes) Bytes() []byte { return b }

// Foreign is a Blob over which another program has written its own claim, in a store whose
// records other elections share. The driver gives it to fences too.
type Foreign struct {
	// Last is what baton last wrote there, or nil.
	Last  Blob
	Claim format.Claim
	// Write differs for each of that program's writes. Epoch serves if there is no Last.
	Write uint64
	Epoch string
}

// Bytes implements Blob.
func (f Foreign) Bytes() []byte {
	if f.Last == nil {
		return nil
	}
	return f.Last.Bytes()
}

// Query says what a Load is for.
type Query struct {
	// Lease is set if a member asks, and not an observer. The driver scales its timeouts to
	// the leases that it has seen, and shows a member only what its replicas have too.
	Lease time.Duration
	// Holder is set if that member may have a term, whose renewal waits for this load.
	Holder bool
	// Watch asks for a notification of the next change to a record that exists.
	Watch bool
	// Age asks for Record.Age, even if that costs a write.
	Age bool
}

// Record is a group's record as a driver has read it.
type Record struct {
	// Data is nil if there is no record.
	Data Blob
	// Place names the record in an error message.
	Place string
	// Snapshot has all but the decoded record and Revision.Epoch, which are in Data.
	format.Snapshot
	// Age is the time since the last swap, by the store's clock as nearly as that shows, if HasAge is set.
	Age    time.Duration
	HasAge bool
}

// Swap replaces a group's record if that still has the revision From, on the same connection.
// A From with no epoch asks that there be no record.
type Swap struct {
	Group string
	From  format.Revision
	// Epoch is the one in Data. It differs from From's only if that is empty.
	Epoch string
	Data  Blob
	// Claim is what a store whose records other elections share must show them. It is nil if
	// the record is Foreign and stays so.
	Claim *format.Claim

	// History, if it has a name, is an entry of HistoryFolder. It is written only if the swap is,
	// and whoever sees the new record sees it too. The swap goes ahead if the store will not take it.
	History format.Value
	// HistoryExpected is how many entries that folder is expected to have. A right guess can save a round trip.
	HistoryExpected int
	// Marker, unless nil, becomes the content of the group's marker, which lasts as long as this
	// session. ClearMarker is set if a marker may be there that must go.
	Marker      []byte
	ClearMarker bool
	// EndsPuts is set if a Put that was fenced by an earlier record must not land after this one.
	EndsPuts bool
	// Broadcast adds a notification of format.PolicyChanged.
	Broadcast bool
	// Seals is set if Data is a format.Seal or replaces one. Like a takeover, that must outlive a power cut.
	Seals bool
}

// Result is the outcome of a Swap.
type Result struct {
	// Version is the record's new Revision.Version.
	Version string
	// Err is ErrConflict if the swap was refused and has changed nothing.
	Err error
}

// Folder names a set of entries of a group: a format.Space, or HistoryFolder. An entry's
// name has at most 120 bytes, which are those of a group's name, or '~'.
type Folder struct{ Group, Name string }

// HistoryFolder is written only by swaps, and by a move.
const HistoryFolder = "history"

var folderName = regexp.MustCompile(`^(history|state|cron|fence|moves|space-[\w.-]+)$`)

// IsFolder tells the name of a folder from whatever else a driver may find beside one.
func IsFolder(name string) bool { return folderName.MatchString(name) }

// Contents is what a group has beside its record and its members.
type Contents struct {
	// Folders may have other names too; see IsFolder.
	Folders []string
	// Tasks is set if any task is stored, and Workers if any worker is connected.
	Tasks, Workers bool
}

// Marker stands, in MemberQuery.Only, for the public sign of who is active. An operator
// removes it to make the holder step down. In a store that has none, it is always present.
var Marker = format.Registration{Key: "~marker", Process: "~marker"}

// MemberQuery says which registrations Members returns, and how.
type MemberQuery struct {
	// Only, unless nil, narrows the list to those of these that exist, in any order. The cost
	// then does not grow with the length of the list.
	Only []format.Registration
	// Describe asks for Members.Described.
	Describe bool
	// Watch asks for a notification of the next arrival or removal or, with Only, of the
	// removal of each of those and of the next Broadcast.
	Watch bool
	// Spare, if set, lets a driver remove the registrations of dead sessions. It is called with the
	// record, under which the removal must land, and names a process to keep, or forbids any removal.
	Spare func(record Blob) (process string, ok bool)
}

// Members is the answer to a MemberQuery.
type Members struct {
	Registrations []format.Registration
	// Described has what each of them has said of itself, by key.
	Described map[string]format.Member
	// Session counts sessions. If one of Only is missing, a session other than the one that it
	// was made in says that it was lost, and not removed by an operator.
	Session uint64
}

// Notification is a hint that something of a group has changed. A driver gives those that
// queries have asked for, and may give any others.
type Notification struct {
	// Change has Reconnected set, for every group, after each new connection. The first may be left out.
	Change format.Change
	// Process narrows MembersChanged to one process's registrations, or to the Marker.
	Process string
	// ListOnly narrows it to the list, from a store that tells of each watched removal as well.
	ListOnly bool
	// Recheck comes alone, every few seconds, from a store that can lose notifications.
	Recheck bool
}
