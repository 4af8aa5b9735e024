package zookeeper

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/baton-ha/baton/internal/zk"
)

// Errors to test for with [errors.Is].
var (
	ErrNoNode     = zk.ErrNoNode
	ErrNodeExists = zk.ErrNodeExists
	ErrBadVersion = zk.ErrBadVersion
	ErrNotEmpty   = zk.ErrNotEmpty
	// ErrDenied means that an ACL forbids the call.
	ErrDenied = zk.ErrDenied
	// ErrAuthRequired means that the server serves only clients that have authenticated, as
	// with SASL. The error matches [ErrDenied] too.
	ErrAuthRequired = zk.ErrAuthRequired
	// ErrQuota means that a hard quota forbids the write.
	ErrQuota = zk.ErrQuota
	// ErrThrottled means that an overloaded server dropped the request, each time until the context was done.
	ErrThrottled = zk.ErrThrottled
	// ErrUnsupported means that the server is too old for the call, or has that feature switched off.
	ErrUnsupported = zk.ErrUnsupported
	// ErrTooLarge means that a request was not sent, because it is over 1,023 KiB.
	ErrTooLarge = zk.ErrTooLarge
	// ErrClosed means that the client, or the cache or registration, is closed.
	ErrClosed = zk.ErrClosed
	// ErrBadPath means that a call was not sent, because its path is not valid.
	ErrBadPath = errors.New("bad path")
	// ErrOutcomeUnknown means that a write may or may not have been applied. If the
	// cause is the context's end, the write may still be applied later. A write that fails
	// with any other error was not applied.
	ErrOutcomeUnknown = errors.New("the outcome is unknown")
)

// checkPath applies the server's rules. That also keeps a path within the chroot.
func checkPath(path string) error {
	forbidden := func(r rune) bool { return unicode.IsControl(r) || r >= 0xd800 && r <= 0xf8ff || r >= 0xfff0 }
	var fault string
	switch closed := path + "/"; {
	case path == "/":
		return nil
	case !strings.HasPrefix(path, "/"):
		fault = "start it with a slash"
	case strings.Contains(closed, "//"):
		fault = "remove the doubled or final slash"
	case strings.Contains(closed, "/./") || strings.Contains(closed, "/../"):
		fault = `write it without "." and ".."`
	case !utf8.ValidString(path) || strings.ContainsFunc(path, forbidden):
		fault = "ZooKeeper takes no control characters or emoji, so encode them"
	default:
		return nil
	}
	return fmt.Errorf("%w %.200q; %s", ErrBadPath, path, fault)
}
