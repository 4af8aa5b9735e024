package zkstore

import (
	"context"
	"errors"

	"github.com/baton-ha/baton/internal/session"
	"github.com/baton-ha/baton/internal/store"
)

// extra is the step that a swap carries beside the record: a history entry, or
// the touch that announces a policy. The swap goes ahead without one that the
// server will not take.
type extra struct {
	path string
	data []byte
	// parent is set if the node may be made, and exists guesses that it need not be.
	parent string
	exists bool
	tries  int
}

func (g *group) extraOf(swap store.Swap) *extra {
	if past, ok := swap.Retires(); ok {
		return &extra{path: g.history + "/" + past.Slot(), data: store.Encode(past), parent: g.history, exists: past.Number > store.HistoryLength}
	}
	if swap.Steers() {
		return &extra{path: g.members, exists: true}
	}
	return new(extra)
}

func (e *extra) steps() []session.Op {
	switch {
	case e.path == "":
		return nil
	case e.exists:
		return []session.Op{session.Set(e.path, e.data, session.AnyVersion)}
	}
	return []session.Op{session.Create(e.path, e.data, session.Persistent)}
}

// adapt reports whether the refusal was of this step, and then changes the step.
func (e *extra) adapt(ctx context.Context, link *session.Link, refusal *session.Refusal) bool {
	if refusal.Path != e.path {
		return false
	}
	switch e.tries++; {
	case e.parent == "" || e.tries > 2 || !outdated(refusal):
		e.path = ""
	case e.exists || errors.Is(refusal, session.ErrNodeExists):
		e.exists = !e.exists
	case link.MakePath(ctx, e.parent) != nil:
		e.path = ""
	}
	return true
}
