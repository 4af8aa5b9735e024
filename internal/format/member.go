package format

import (
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Limits on what members may store.
const (
	MinLease = 200 * time.Millisecond
	MaxLease = time.Hour
	// MaxCheckpoint is small, since a store holds coordination data, not bulk.
	MaxCheckpoint = 64 << 10
	maxGroup      = 128
	maxID         = 255
	maxAddress    = 1024
	maxMetadata   = 16 << 10
	maxPriority   = 1_000_000
)

// Member is what a process says of itself when it registers.
type Member struct {
	ID string `json:"id"`
	// Process is random. It, not the ID, is the member's identity.
	Process  string            `json:"process"`
	Address  string            `json:"address,omitempty"`
	Priority int               `json:"priority"`
	Lease    Millis            `json:"lease_ms"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Joined   time.Time         `json:"joined,omitzero"`
	// Unhealthy members are present, but do not stand.
	Unhealthy bool `json:"unhealthy,omitempty"`
	// Obstacle says why, unless the member is of a release that does not.
	Obstacle
	// Warning is a fault that does not keep the member from the role.
	Warning string `json:"warning,omitempty"`
	// Lock is set if the member wants one term only.
	Lock bool `json:"lock,omitempty"`
	// HandsOff is set if the member can leave its service active.
	HandsOff bool `json:"hands_off,omitempty"`
	// Progress is set only by a Ranked process.
	Progress Progress `json:"progress,omitzero"`
}

// Obstacle is what keeps a member from the role. Its times are by that member's clock.
type Obstacle struct {
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	// NextTry is zero unless the member waits for a set time.
	NextTry time.Time `json:"next_try,omitzero"`
}

// processSuffix ends the names of this release's processes. It is in the name because that
// is in the record too, where the first release would erase a field.
const processSuffix = "_2"

// NewProcess returns a random name for a process.
func NewProcess() string { return strings.ToLower(rand.Text()[:16]) + processSuffix }

// Outdated reports whether a process is of the first release.
func Outdated(process string) bool { return !strings.Contains(process, "_") }

// Registration returns m's under the given key.
func (m Member) Registration(key string) Registration {
	return Registration{Key: key, ID: m.ID, Process: m.Process, Priority: m.Priority, Lease: m.Lease.Duration(), Unhealthy: m.Unhealthy}
}

// Validate checks m against the limits.
func (m Member) Validate() error {
	if err := ValidateID(m.ID); err != nil {
		return err
	}
	if err := validateLine("address", m.Address, maxAddress); err != nil {
		return err
	}
	if !m.Lease.validLease() {
		return fmt.Errorf("a lease of %v is out of range; choose one from %v to 1h", m.Lease.Duration(), MinLease)
	}
	if m.Priority < -maxPriority || m.Priority > maxPriority {
		return fmt.Errorf("priority %d is out of range; choose one from %d to %d", m.Priority, -maxPriority, maxPriority)
	}
	size := 0
	for key, value := range m.Metadata {
		if key == "" || !utf8.ValidString(key) || !utf8.ValidString(value) {
			return fmt.Errorf("metadata %.40q has an empty key or is not UTF-8; give a key and a value as text", key)
		}
		size += len(key) + len(value)
	}
	if size > maxMetadata {
		return fmt.Errorf("the metadata has %d bytes; keep it within %d", size, maxMetadata)
	}
	return nil
}

// ValidateID checks a member's ID.
func ValidateID(id string) error {
	if strings.TrimSpace(id) == "" {
		return errors.New("the member ID is blank; give a name such as the host's")
	}
	return validateLine("member ID", id, maxID)
}

func validateLine(what, text string, limit int) error {
	if len(text) > limit {
		return fmt.Errorf("the %s has %d bytes; keep it within %d", what, len(text), limit)
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return fmt.Errorf("the %s %q has a control character or is not UTF-8; use printable text", what, text)
	}
	return nil
}

var groupName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._-]*$`)

// ValidateGroup checks that name is safe as a path element in every store.
func ValidateGroup(name string) error {
	switch {
	case name == "":
		return errors.New("the group name is empty; give a name such as billing")
	case len(name) > maxGroup:
		return fmt.Errorf("the group name has %d bytes; keep it within %d", len(name), maxGroup)
	case strings.Contains(name, "/"):
		return fmt.Errorf("the group name %q has a slash; use '-' or '.' instead, or move the prefix into the store's path", name)
	case !groupName.MatchString(name):
		return fmt.Errorf("the group name %q is not valid; use A-Z, a-z, 0-9, '_', '-' and '.', the last two not at the start", name)
	}
	return nil
}

// maxKey leaves room for a suffix, and for a file name that marks every capital.
const maxKey = 100

// ValidateKey checks a name that a user has chosen, and calls it what.
func ValidateKey(what, key string) error {
	if len(key) > maxKey || !groupName.MatchString(key) {
		return fmt.Errorf("the %s %.120q is not valid; use 1 to %d of A-Z, a-z, 0-9, '_', '-' and '.', the last two not at the start", what, key, maxKey)
	}
	return nil
}
