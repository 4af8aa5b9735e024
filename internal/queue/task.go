package queue

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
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
	maxRetries = 1000
	// maxLost keeps a task that takes its worker down from going round for ever.
	maxLost        = 20
	defaultBackoff = time.Second
	maxBackoff     = time.Hour
)

// State is where a task stands.
type State string

// The states. Running is never stored, but follows from an assignment.
const (
	Pending   State = "pending"
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Final reports whether nothing but a retry can follow.
func (s State) Final() bool { return s == Done || s == Failed || s == Cancelled }

// Errors that callers test for.
var (
	ErrNoTask     = errors.New("no such task")
	ErrTooLarge   = errors.New("too large")
	ErrFull       = errors.New("the queue is full")
	ErrKeyReused  = errors.New("the key is in use for another payload")
	ErrWrongState = errors.New("the task is in the wrong state")
	ErrCancelled  = errors.New("the task was cancelled")
	ErrTimeLimit  = errors.New("the attempt has reached its time limit")
)

// Spec is a task to submit.
type Spec struct {
	Payload            []byte
	Key                string
	Retries            int
	Backoff, TimeLimit time.Duration
}

// Validate checks s against the limits.
func (s Spec) Validate() error {
	switch {
	case len(s.Payload) > MaxPayload:
		return fmt.Errorf("the payload is %w, at %d bytes; keep it within %d, or store it elsewhere and send its address", ErrTooLarge, len(s.Payload), MaxPayload)
	case s.Retries < 0 || s.Retries > maxRetries:
		return fmt.Errorf("%d retries are out of range; choose from 0 to %d", s.Retries, maxRetries)
	case s.Backoff < 0 || s.Backoff > maxBackoff:
		return fmt.Errorf("a backoff of %v is out of range; choose up to %v", s.Backoff, maxBackoff)
	case s.TimeLimit < 0 || s.TimeLimit > 0 && s.TimeLimit < time.Millisecond:
		return fmt.Errorf("a time limit of %v is out of range; choose 1ms or more, or zero for none", s.TimeLimit)
	}
	return nil
}

// newID is the same for the same key, so that the store itself refuses a second task.
func (s Spec) newID() string {
	sum := sha256.Sum256([]byte(cmp.Or(s.Key, rand.Text())))
	return fmt.Sprintf("%x", sum[:12])
}

var idForm = regexp.MustCompile(`^[0-9a-f]{24}$`)

// Task is a task as it is stored.
type Task struct {
	ID    string `json:"-"`
	State State  `json:"state"`

	Payload   []byte        `json:"payload,omitempty"`
	Retries   int           `json:"retries,omitzero"`
	Backoff   format.Millis `json:"backoff_ms,omitzero"`
	TimeLimit format.Millis `json:"time_limit_ms,omitzero"`
	Submitted time.Time     `json:"submitted"`
	// Place orders the tasks of one submission.
	Place int `json:"place,omitzero"`

	// Round rises with an operator's retry, and a ticket of another round is void. It starts
	// at random, because a ticket may outlive its task, whose key may be used again.
	Round int `json:"round,omitzero"`
	// Attempt is the last one to end, Base that before this round, and Failures those of this round.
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
}

// Validate refuses a task that nobody could have written.
func (t Task) Validate() error {
	if t.State != Pending && !t.State.Final() {
		return errors.New("it has no valid state")
	}
	return nil
}

// pause returns the time before the next attempt, which doubles with each failure.
func (t Task) pause() time.Duration {
	return min(cmp.Or(t.Backoff.Duration(), defaultBackoff)<<min(t.Failures-1, 20), maxBackoff)
}
