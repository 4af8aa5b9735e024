package kvstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/store"
)

// Records is the bucket of the entries that writes can depend on.
const Records = "records"

// Sessions is the bucket of the clients' heartbeats.
const Sessions = "sessions"

const marks = "marks"

// Host is a server. A store has one, or a primary and its standbys.
type Host struct {
	Address string
	// Dial connects. For one of several hosts, it does so whatever the server's role is.
	Dial func(ctx context.Context) (Conn, error)
}

// Conn is one connection, which never reconnects by itself. It gets one call at a
// time, each with a deadline and something to do, and none but Close after an error other than
// ErrLockWait. Errors that only a person can mend are store.ErrRefused.
type Conn interface {
	// Get returns those of the entries that exist, at a cost that does not grow with their buckets.
	Get(ctx context.Context, keys []Key) ([]Entry, error)
	// List returns all entries of the buckets. Without withData, only their keys count.
	List(ctx context.Context, buckets []string, withData bool) ([]Entry, error)
	// Buckets returns some of those whose names start with a group's name and a colon, without that start.
	// The cursor is zero for the first call, and next is zero after the last. A name may come twice.
	Buckets(ctx context.Context, group string, cursor uint64) (names []string, next uint64, err error)
	// Commit applies a batch at once, and reports which of its writes were applied. It makes what
	// it needs on the server. A client that freezes in mid-call must block no other.
	Commit(ctx context.Context, batch Batch) (applied []bool, err error)
	// Probe is the first call, and is repeated now and then.
	Probe(ctx context.Context) (Server, error)
	// Examine describes the servers. Later commits leave nothing behind but their entries.
	Examine(ctx context.Context, diagnosis *store.Diagnosis) error
	Close()
}

// Listener is a Conn whose server passes on notifications. Any other is polled.
type Listener interface {
	// Listen opens another connection or stream to the same address, calls ready, and then notify for each
	// notification until ctx is done or the connection fails. It runs beside other calls.
	Listen(ctx context.Context, ready func(), notify func(text string)) error
}

// Locker is a Conn whose server has locks, which an operator's transaction can hold for long.
type Locker interface {
	// Unlocked returns the keys of those of the entries that exist and are not locked. It does not wait.
	Unlocked(ctx context.Context, keys []Key) ([]Entry, error)
}

// Forecaster is a Conn whose server grows with each renewal.
type Forecaster interface {
	// Forecast follows Examine, and says how long the server's space lasts.
	Forecast(ctx context.Context, lease time.Duration, diagnosis *store.Diagnosis)
}

// ErrLockWait is a Locker's answer to Batch.ShortLockWait. Nothing was applied, and the connection can go on.
var ErrLockWait = errors.New("the wait for a lock has timed out")

// Server is what a server says of itself.
type Server struct {
	// Standby is why it takes no writes, or nil for a primary.
	Standby error
	// Refusal, if set, is why it must not be used. It is no error of Probe, because the server may still take others' writes.
	Refusal error
	// ID is the same at all its addresses, and differs from that of any other server. It is empty if the server hides it.
	ID string
	// Time is its wall clock.
	Time time.Time
	// Opaque is set if it says nothing of its start or its promotion.
	Opaque bool
	// Uptime is at most the time since its start.
	Uptime time.Duration
	// Synced is set if it is seen to keep what it acknowledges through a power cut.
	Synced bool
	// NoCheckpoints, if set, is why it must not be trusted with them.
	NoCheckpoints error
	// Promoted is set if it is seen to have been a replica.
	Promoted bool
	// Timeline differs after each promotion from what it was on any earlier primary.
	// It may be empty where Promoted is certain, and not set.
	Timeline string
	// TimelineNumber is higher on a promoted standby than on its old primary, or zero if that cannot be known.
	TimelineNumber int64
}

// WholeSeconds returns the least uptime of a server that has subtracted its start from now, each rounded down.
func WholeSeconds(uptime int64, now time.Time) time.Duration {
	return time.Duration(uptime-1)*time.Second + time.Duration(now.Nanosecond())
}

// Key names an entry.
type Key struct{ Bucket, Name string }

// ByBucket returns the names of the keys in each bucket.
func ByBucket(keys []Key) map[string][]string {
	names := make(map[string][]string)
	for _, key := range keys {
		names[key.Bucket] = append(names[key.Bucket], key.Name)
	}
	return names
}

// Entry is a key's data, and the time since it was written, by the server's clock.
type Entry struct {
	Key
	Data []byte
	// Age may be zero, except for a record, on a server that gives Order and honours Edit.Lifetime.
	Age time.Duration
	// Order, unless zero, is higher for an entry that was written later.
	Order int64
}

// Batch is a set of independent writes. No two of them name the same record or entry.
type Batch struct {
	Writes []Write
	// Durable asks for all the confirmation that the server's replicas can give.
	Durable bool
	// Swaps is set if the writes are for the sake of their records, and not of their edits.
	// Any other batch leaves a record's time as it is.
	Swaps bool
	// ShortLockWait asks a Locker to give up on a lock while there is time for another commit.
	ShortLockWait bool
}

// LocksEntriesFirst reports whether a server with locks must take those of the edits before those
// of the records. A swap that needs the record would otherwise wait for whoever has locked an entry.
func (b Batch) LocksEntriesFirst() bool {
	return !b.Swaps && slices.ContainsFunc(b.Writes, func(w Write) bool { return w.Group != "" })
}

// Write is applied in full, or not at all.
type Write struct {
	// Group, unless empty, makes the write depend on that group's record.
	Group string
	// Is must equal the record. Nil asks that there be none.
	Is []byte
	// Becomes replaces the record. If it is nil, the record cannot change until the write has been applied.
	Becomes []byte
	Edits   []Edit
	// Notification, if any, goes to every Listener.
	Notification string
}

// Edit sets an entry or, with nil data, deletes it.
type Edit struct {
	Key
	Data []byte
	// Was, if set, spares the entry from deletion unless it has this data.
	Was []byte
	// Lifetime, if set, lets the server delete the entry once it is that old. A client sets it on one entry only.
	Lifetime time.Duration
}

// NumberedEdit is an edit with the place of its write in a batch, counted from 1.
type NumberedEdit struct {
	Edit
	Write int
}

// Edits returns those of all writes in the order of their keys. Clients that lock in that order do not deadlock.
func (b Batch) Edits() (edits []NumberedEdit) {
	for i, write := range b.Writes {
		for _, edit := range write.Edits {
			edits = append(edits, NumberedEdit{edit, i + 1})
		}
	}
	slices.SortFunc(edits, func(a, b NumberedEdit) int {
		return cmp.Or(cmp.Compare(a.Bucket, b.Bucket), cmp.Compare(a.Name, b.Name))
	})
	return edits
}
