package format

import (
	"errors"
	"strings"
)

// HookStandby names the hook that demotes.
const HookStandby = "on-standby"

// ReasonHandsOff is that of a term whose demotion is put off. Like that of a failed one, it tells a later process so.
const ReasonHandsOff = "the service was left active, as the group is paused hands-off"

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
func FailureReason(hook string, err error) string { return explain("the "+hook+" hook failed", err) }

// CheckReason returns what is stored of a failed health check.
func CheckReason(err error) string { return explain("the health check failed", err) }

// ProgressReason returns what is stored of a failure to read the progress.
func ProgressReason(err error) string { return explain("it has no progress to compare", err) }

// DeclineReason returns what is stored of a term that its member did not accept.
func DeclineReason(err error) string { return explain("it declined the term", err) }

func explain(reason string, err error) string {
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
