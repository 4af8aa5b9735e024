// Package fence keeps a former active member from writing to what it no longer owns.
//
// A process can freeze between checking its term and writing. So the resource
// itself remembers the highest token that it has seen, its mark, and refuses lower
// ones atomically with the write. [SQL] does that in a database, [Gate] and
// [Transport] over HTTP, and package redisfence in Redis.
//
// A resource knows of a successor only once it has seen its token. Raise the mark
// at the start of each term, before reading anything that a write will depend on.
// Tokens of different groups cannot be compared, so give each group its own mark.
package fence

import (
	"errors"
	"fmt"
)

// ErrStale matches the error for a token that is lower than the resource's mark.
var ErrStale = errors.New("the token is stale")

// StaleError is a refusal. It matches [ErrStale].
type StaleError struct {
	// Token was refused, because the resource has seen Mark.
	Token, Mark int64
}

func (e *StaleError) Error() string {
	return fmt.Sprintf("the token %d is stale, because the resource has seen %d; another member has taken over", e.Token, e.Mark)
}

// Is makes the error match [ErrStale].
func (*StaleError) Is(target error) bool { return target == ErrStale }
