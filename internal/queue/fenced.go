package queue

import (
	"context"
	"errors"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/zk"
)

// fencedWriter makes a master's writes. It is for one goroutine.
type fencedWriter struct {
	*Queue
	fence format.Fence
	// checks are the steps that test the term. They pass until the next renewal.
	checks []zk.Op
}

// commit applies the steps, unless the term is over. A refusal's Step is an index into steps.
func (w *fencedWriter) commit(ctx context.Context, conn *zk.Conn, steps []zk.Op) (err error) {
	for {
		if w.checks == nil {
			if w.checks, err = w.store.TermChecks(ctx, conn, w.group, group.FenceCheck(w.group, w.fence)); err != nil {
				return err
			}
		}
		_, err = commitPadded(ctx, conn, slices.Concat(w.checks, steps))
		refusal, refused := errors.AsType[*zk.Refusal](err)
		if !refused {
			return err
		}
		if refusal.Step -= len(w.checks); refusal.Step >= 0 {
			return err
		}
		if w.checks = nil; !errors.Is(err, zk.ErrBadVersion) {
			return err
		}
	}
}

// IsRace reports whether Dispatch or CleanUp has failed because a node was not as it had been read.
func IsRace(err error) bool {
	return errors.Is(err, zk.ErrNoNode) || errors.Is(err, zk.ErrNodeExists) || errors.Is(err, zk.ErrNotEmpty)
}
