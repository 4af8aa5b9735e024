package zkstore

import (
	"errors"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/zk"
)

// extra is the step that a swap carries beside the record: a history entry, or
// the touch that announces a policy. The swap goes ahead without one that the
// server will not take.
type extra struct {
	path string
	data []byte
	// parent is set if the node may be made.
	parent string
	// missing guesses what has to be made. A wrong guess costs the takeover a commit.
	missing missing
	tries   int
}

type missing int

const (
	nothingMissing missing = iota
	nodeMissing
	parentMissing
)

func (g *group) extraOf(swap format.Swap) *extra {
	past, retires := swap.Retires()
	switch {
	case swap.UpdatesPolicy():
		return &extra{path: g.members}
	case !retires:
		return new(extra)
	}
	e := &extra{path: g.history + "/" + past.Slot(), data: format.Encode(past), parent: g.history}
	if past.Number == 1 {
		e.missing = parentMissing
	} else if past.Number <= format.HistoryLength {
		e.missing = nodeMissing
	}
	return e
}

func (e *extra) steps() []zk.Op {
	create := zk.Create(e.path, e.data, zk.Persistent)
	switch {
	case e.path == "":
		return nil
	case e.missing == parentMissing:
		return []zk.Op{zk.Create(e.parent, nil, zk.Persistent), create}
	case e.missing == nodeMissing:
		return []zk.Op{create}
	}
	return []zk.Op{zk.Set(e.path, e.data, zk.AnyVersion)}
}

// adapt reports whether the refusal was of this step, and then changes the step.
func (e *extra) adapt(refusal *zk.Refusal) bool {
	if e.path == "" || refusal.Path != e.path && refusal.Path != e.parent {
		return false
	}
	switch e.tries++; {
	case e.parent == "" || e.tries > 2 || !outdated(refusal):
		e.path = ""
	case errors.Is(refusal, zk.ErrNodeExists):
		e.missing--
	default:
		e.missing = min(e.missing+1, parentMissing)
	}
	return true
}
