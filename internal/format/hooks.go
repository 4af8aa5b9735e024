package format

import (
	"errors"
	"strings"
)

// HookStandby names the hook that demotes.
const HookStandby = "on-standby"

// maxLine is the most bytes that a member stores of a reason or a warning.
const maxLine = 500

// Public is an error that has a text without secrets, which may go to the store.
type Public interface {
	error
	Public() string
}

// Storable is an error whose whole text is public.
type Storable string

func (e Storable) Error() string { return string(e) }

// Public implements Public.
func (e Storable) Public() string { return string(e) }

// FailureReason returns what is stored of a hook's failure. From how it starts,
// a later process learns that a demotion is pending.
func FailureReason(hook string, err error) string { return failure("the "+hook+" hook", err) }

// CheckReason returns what is stored of a failed health check.
func CheckReason(err error) string { return failure("the health check", err) }

func failure(what string, err error) string {
	reason := what + " failed"
	if public, ok := errors.AsType[Public](err); ok {
		reason += ": " + public.Public()
	}
	return Line(reason)
}

// Line returns a text as one line of a bounded length.
func Line(text string) string {
	if text = strings.Join(strings.Fields(text), " "); len(text) > maxLine {
		text = text[:maxLine-len("...")] + "..."
	}
	return strings.ToValidUTF8(text, "")
}
