package zkstore

import (
	"errors"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/zk"
)

// optional is a step that a swap carries beside the record: a history entry, or
// the touch that makes a broadcast. The swap goes ahead without one that the
// server will not take.
type optional struct {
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

func optionalSteps(swap store.Swap) (steps []*optional) {
	if swap.Broadcast {
		steps = append(steps, &optional{path: child(swap.Group, membersNode)})
	}
	if swap.History.Key == "" {
		return steps
	}
	folder := child(swap.Group, store.HistoryFolder)
	entry := &optional{path: folder + "/" + swap.History.Key, data: swap.History.Data, parent: folder}
	if swap.HistoryExpected == 0 {
		entry.missing = parentMissing
	} else if swap.HistoryExpected < format.HistoryLength {
		entry.missing = nodeMissing
	}
	return append(steps, entry)
}

func (o *optional) steps() []zk.Op {
	create := zk.Create(o.path, o.data, zk.Persistent)
	switch {
	case o.path == "":
		return nil
	case o.missing == parentMissing:
		return []zk.Op{zk.Create(o.parent, nil, zk.Persistent), create}
	case o.missing == nodeMissing:
		return []zk.Op{create}
	}
	return []zk.Op{zk.Set(o.path, o.data, zk.AnyVersion)}
}

// adapt reports whether the refusal was of this step, and then changes the step.
func (o *optional) adapt(refusal *zk.Refusal) bool {
	if o.path == "" || refusal.Path != o.path && refusal.Path != o.parent {
		return false
	}
	switch o.tries++; {
	case o.parent == "" || o.tries > 2 || !outdated(refusal):
		o.path = ""
	case errors.Is(refusal, zk.ErrNodeExists):
		o.missing--
	default:
		o.missing = min(o.missing+1, parentMissing)
	}
	return true
}
