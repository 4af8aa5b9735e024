//go:build linux || darwin

package proc

import (
	"context"
	"time"
)

// orphanInterval is how soon an orphan is found whose parent was not a child of this
// process. No signal tells of that.
const orphanInterval = 10 * time.Millisecond

// TerminateOrphans sends TERM, once, to each descendant whose parent has exited, so that a
// server can still stop its own workers in order. It reports whether every descendant
// ended before ctx was done. Where orphans cannot be adopted, it reaches the given process
// group once no child is left.
func (r *Reaper) TerminateOrphans(ctx context.Context, group int, treat func(pid int) Treatment) bool {
	signalled := make(map[int]bool)
	ticker := time.NewTicker(orphanInterval)
	defer ticker.Stop()
	for {
		r.mu.Lock()
		// Under the lock, so that nothing started after a cancellation gets the signal.
		left := ctx.Err() != nil || r.terminateOrphans(group, signalled, treat)
		r.mu.Unlock()
		if !left {
			return true
		}
		select {
		case <-r.reaped:
		case <-ticker.C:
		case <-ctx.Done():
			return false
		}
	}
}

// Treatment is what TerminateOrphans does with an orphan.
type Treatment int

// The treatments.
const (
	Terminate Treatment = iota
	// Await is for one that has had its TERM already. A second often means "at once".
	Await
	Ignore
)
