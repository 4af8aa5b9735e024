package queue

import (
	"cmp"
	"errors"
	"regexp"
	"time"

	"github.com/baton-ha/baton/internal/format"
)

// Limits. ZooKeeper keeps all of this in memory.
const (
	MaxPayload = 64 << 10
	MaxResult  = 64 << 10
	// MaxDetail is how much is kept of an error's text, and of the end of stderr.
	MaxDetail  = 4 << 10
	MaxBacklog = 250_000
	// MaxBackoff bounds the pause before a retry, which doubles from the task's backoff.
	MaxBackoff     = time.Hour
	defaultBackoff = time.Second
)

// The states of a task. Running is never stored, but follows from an assignment.
const (
	Pending   = "pending"
	Running   = "running"
	Done      = "done"
	Failed    = "failed"
	Cancelled = "cancelled"
)

// Errors that callers test for.
var (
	ErrNoTask     = errors.New("no such task")
	ErrFull       = errors.New("the queue is full")
	ErrKeyReused  = errors.New("the key is in use for another payload")
	ErrWrongState = errors.New("the task is in the wrong state")
)

var idForm = regexp.MustCompile(`^[0-9a-f]{24}$`)

// Record is a task as it is stored.
type Record struct {
	ID    string `json:"-"`
	State string `json:"state"`

	Payload   []byte        `json:"payload,omitempty"`
	Retries   int           `json:"retries,omitzero"`
	Backoff   format.Millis `json:"backoff_ms,omitzero"`
	TimeLimit format.Millis `json:"time_limit_ms,omitzero"`
	Submitted time.Time     `json:"submitted"`
	// Place orders the tasks of one submission.
	Place int `json:"place,omitzero"`

	// Round rises with an operator's retry, and an assignment of another round is void. It starts
	// at random, because an assignment may outlive its task, whose key may be used again.
	Round int `json:"round,omitzero"`
	// Attempt is the number of the last attempt to end, and Base is what it was when this
	// round began. Failures counts the failed attempts of this round.
	Attempt  int `json:"attempt,omitzero"`
	Base     int `json:"base,omitzero"`
	Failures int `json:"failures,omitzero"`

	Worker   string    `json:"worker,omitempty"`
	Finished time.Time `json:"finished,omitzero"`
	Result   []byte    `json:"result,omitempty"`
	Error    string    `json:"error,omitempty"`
	ExitCode int       `json:"exit_code,omitzero"`
	Stderr   string    `json:"stderr,omitempty"`

	version int32
	// written is the transaction that last changed it.
	written int64
}

// Ended reports whether only an operator's retry can change the task.
func (r Record) Ended() bool { return r.State == Done || r.State == Failed || r.State == Cancelled }

// Validate refuses a task that nobody could have written.
func (r Record) Validate() error {
	if r.State != Pending && !r.Ended() {
		return errors.New("it has no valid state")
	}
	return nil
}

// pause returns the time before the next attempt, which doubles with each failure.
func (r Record) pause() time.Duration {
	return min(cmp.Or(r.Backoff.Duration(), defaultBackoff)<<min(r.Failures-1, 20), MaxBackoff)
}
