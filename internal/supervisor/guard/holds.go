//go:build linux || darwin

package guard

import (
	"errors"
	"fmt"
	"syscall"
)

// HoldCounter is a pipe with one byte in it for each open hold. It outlives the member,
// and unlike a message it is never late and never waits for a frozen guard.
type HoldCounter struct{ reader, writer int }

// NewHoldCounter must not run beside a fork, which would inherit the pipe.
func NewHoldCounter() (HoldCounter, error) {
	var ends [2]int
	err := syscall.Pipe(ends[:])
	for i := 0; i < len(ends) && err == nil; i++ {
		syscall.CloseOnExec(ends[i])
		err = syscall.SetNonblock(ends[i], true)
	}
	if err != nil {
		return HoldCounter{}, fmt.Errorf("make the pipe that counts holds: %w", err)
	}
	return HoldCounter{ends[0], ends[1]}, nil
}

// Count cannot fill the pipe, since the port gives far fewer holds than a page has bytes.
func (h HoldCounter) Count(open bool) {
	if open {
		_, _ = syscall.Write(h.writer, []byte{0})
	} else {
		_, _ = syscall.Read(h.reader, []byte{0})
	}
}

// holdWasOpen is for the guard of a dead member.
func holdWasOpen(reader int) bool {
	n, err := syscall.Read(reader, []byte{0})
	return n > 0 || err != nil && !errors.Is(err, syscall.EAGAIN)
}
