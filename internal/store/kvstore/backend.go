// Package kvstore is a store on any server that can change a few entries
// atomically. Entries are in buckets:
//
//	records        each group's record
//	sessions       each client's heartbeat, without which its seats do not count
//	GROUP:members  the seats, by process
//	GROUP:history  a ring of past terms
//	GROUP:SPACE    values
//	marks          entries that are written for the sake of the write, or of its time
package kvstore

import (
	"context"
	"time"

	"github.com/baton-ha/baton/internal/store"
)

// Records is the bucket of the entries that guard writes.
const Records = "records"

const (
	sessions = "sessions"
	marks    = "marks"
)

// Backend is a kind of server. Errors that only a person can mend are store.ErrRefused.
type Backend interface {
	// Name holds no secret.
	Name() string
	// Dial connects to the server that takes writes.
	Dial(ctx context.Context) (Conn, error)
}

// Conn is one connection, which never reconnects by itself. It gets one call at a
// time, each with a deadline, and none but Close after an error.
type Conn interface {
	// Read returns those of the keys that exist or, for nil, the whole bucket.
	Read(ctx context.Context, bucket string, keys []string) ([]Entry, error)
	// Keys lists a bucket.
	Keys(ctx context.Context, bucket string) ([]string, error)
	// Write applies all of a write, or nothing if its guard fails. It makes what it
	// needs on the server. A client that freezes in mid-call must block no other.
	Write(ctx context.Context, write Write) (applied bool, err error)
	// Probe is the first call, and is repeated now and then. It fails if the server must not be used.
	Probe(ctx context.Context) (Server, error)
	// Examine describes the servers. Later writes leave nothing behind but their entries.
	Examine(ctx context.Context, diagnosis *store.Diagnosis) error
	Close()
}

// Server is what a server says of itself.
type Server struct {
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
}

// WholeSeconds returns the least uptime of a server that has subtracted its start from now, each rounded down.
func WholeSeconds(uptime int64, now time.Time) time.Duration {
	return time.Duration(uptime-1)*time.Second + time.Duration(now.Nanosecond())
}

// Listener is a Conn whose server passes on notices. Any other is polled.
type Listener interface {
	// Listen opens a second connection to the same server, calls ready, and then hear for
	// each notice until ctx is done or the connection fails. It runs beside other calls.
	Listen(ctx context.Context, ready func(), hear func(notice string)) error
}

// Entry is a key's data, and the time since it was written, by the server's clock.
type Entry struct {
	Key  string
	Data []byte
	Age  time.Duration
}

// Write is one atomic change.
type Write struct {
	Guard *Guard
	// Edits name distinct entries.
	Edits []Edit
	// Durable asks for all the confirmation that the server's replicas can give.
	Durable bool
	// Notice, if any, goes to every Listener.
	Notice string
}

// Guard makes a write depend on a group's record.
type Guard struct {
	Group string
	// Is must equal the record. Nil asks that there be none.
	Is []byte
	// Becomes replaces the record. If it is nil, the record cannot change until the write has been applied.
	Becomes []byte
}

// Edit sets an entry or, with nil data, deletes it.
type Edit struct {
	Bucket, Key string
	Data        []byte
	// Was, if set, spares the entry from deletion unless it has this data.
	Was []byte
}
