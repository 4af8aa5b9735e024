package format

import "errors"

// HookStandby names the hook that demotes.
const HookStandby = "on-standby"

// Storable is an error whose text holds no secret, and so may go into the history.
type Storable string

func (e Storable) Error() string { return string(e) }

// FailureReason returns what is stored of a hook's failure. From how it starts,
// a later process learns that a demotion is pending.
func FailureReason(hook string, err error) string {
	reason := "the " + hook + " hook failed"
	if text, ok := errors.AsType[Storable](err); ok {
		reason += ": " + string(text)
	}
	return reason
}
