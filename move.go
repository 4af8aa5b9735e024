package baton

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/store"
)

// ErrMoved means that a group has gone to another store, which the error names. See [Group.MoveTo].
var ErrMoved = format.ErrMoved

// MoveTo carries a group to another store, with its token, policy, checkpoints, spaces and history. The
// active member drains first. After that no member on the old store becomes active again, and the group has
// none until one is started on the new store.
//
// It refuses a group that has tasks, and a store that has a group of the name. If it is cut short, call it again.
func (g *Group) MoveTo(ctx context.Context, to *Client) error {
	m := move{old: g, new: to.Group(g.name)}
	var err error
	if m.source, err = m.old.open(nil); err != nil {
		return err
	}
	defer m.source.Close()
	m.target, _ = m.new.open(nil) // Only a bad name fails.
	defer m.target.Close()
	if err := g.checkExists(ctx); err != nil && !errors.As(err, new(*format.SealedError)) {
		return err
	}
	for {
		if done, err := m.step(ctx); err != nil {
			return err
		} else if done {
			break
		}
	}
	// No seal stops a submitter.
	left, err := group.Retry(ctx, g.store, func() (store.Contents, error) { return m.source.Contents(ctx) })
	if err == nil && left.Tasks {
		err = fmt.Errorf("%s has moved, but tasks have been submitted to %s meanwhile; they will not run, so list them and submit them again", g.name, g.Store())
	}
	return err
}

// move has four writes, each of which the next run can find:
//
//  1. A seal on the new store, so that no member founds the group there.
//  2. A seal on the old store, once its last term is over. The copy follows.
//  3. A note in that seal that the copy is whole. Until then, another store may be chosen.
//  4. The record on the new store.
type move struct {
	old, new       *Group
	source, target *group.Handle
}

// step makes the next write.
func (m move) step(ctx context.Context) (done bool, err error) {
	from, err := m.old.readSlot(ctx, m.source)
	if err != nil {
		return false, err
	}
	to, err := m.new.readSlot(ctx, m.target)
	if err != nil {
		return false, err
	}
	left, arriving := from.Seal, to.Seal
	paired := left != nil && arriving != nil && arriving.From != "" && arriving.Move == left.Move
	switch {
	case from.Record != nil && from.Revision.Epoch == to.Revision.Epoch:
		return false, fmt.Errorf("%s is the same store as %s, or a copy of it; for a new name of the same store, change the members' URL with no move", m.new.Store(), m.old.Store())
	case left != nil && left.To == "":
		return false, fmt.Errorf("%s: %w", m.old.Store(), &format.SealedError{Seal: left})
	case paired && left.Copied:
		return false, m.new.beforeRetry(ctx, m.target.Unseal(ctx, to.Revision, *left.Record))
	case paired:
		return false, m.copy(ctx, from)
	case left != nil && left.Copied:
		arrived, err := hasMade(ctx, m.new, m.target, left.Move)
		if err == nil && !arrived {
			err = fmt.Errorf("%s has already moved from %s to %s; to move it on, give that as the store", m.old.name, m.old.Store(), left.To)
		}
		return true, err
	}
	contents, err := group.Retry(ctx, m.old.store, func() (store.Contents, error) { return m.source.Contents(ctx) })
	switch {
	case err != nil:
		return false, err
	case left == nil && (contents.Tasks || contents.Workers):
		return false, fmt.Errorf("%s has tasks or workers, which cannot be moved; start a new group on the other store, or stop the workers once --keep-for has deleted the last ended task", m.old.name)
	case arriving == nil || arriving.From != m.old.Store():
		return false, m.reserve(ctx, to)
	}
	// A store that will not take checkpoints must say so while the group still runs.
	if slices.Contains(contents.Folders, string(format.StateSpace)) {
		if err := m.put(ctx, arriving.Move, format.StateSpace, format.Value{Key: "~"}); err != nil {
			return false, err
		}
	}
	seal := format.Seal{Move: arriving.Move, To: m.new.Store()}
	if left == nil {
		return false, m.old.sealInTurn(ctx, m.source, from, seal)
	}
	seal.Record = left.Record
	return false, m.old.beforeRetry(ctx, m.source.Seal(ctx, from.Revision, seal))
}

// reserve seals the new store.
func (m move) reserve(ctx context.Context, to group.Slot) error {
	if to.Record != nil || to.Remnant {
		return fmt.Errorf("%s already has a group %s; choose another store, or stop that group's members and remove it", m.new.Store(), m.old.name)
	}
	if seal := to.Seal; seal != nil {
		// Members may have been left there. They must never serve another group of the same name.
		returning, err := hasMade(ctx, m.old, m.source, seal.Move)
		if err != nil {
			return err
		} else if !returning || !seal.Copied {
			return fmt.Errorf("%s cannot take %s: %w", m.new.Store(), m.old.name, &format.SealedError{Seal: seal})
		}
	}
	return m.new.beforeRetry(ctx, m.target.Seal(ctx, to.Revision, format.Seal{Move: rand.Text(), From: m.old.Store(), Left: to.Seal}))
}

// copy ends with a swap, which fails if the old store has lost the seal meanwhile.
func (m move) copy(ctx context.Context, from group.Slot) error {
	seal := *from.Seal
	err := m.target.CopyFrom(ctx, m.source, seal.Move)
	if err == nil {
		err = m.put(ctx, seal.Move, format.MovesSpace, format.Value{Key: seal.Move, Data: format.Encode(struct {
			From string    `json:"from"`
			At   time.Time `json:"at"`
		}{m.old.Store(), format.Stamp(time.Now())})})
	}
	if err != nil {
		return fmt.Errorf("%s has no active member until this move is run again: %w", m.old.name, err)
	}
	seal.Copied = true
	return m.old.beforeRetry(ctx, m.source.Seal(ctx, from.Revision, seal))
}

func (m move) put(ctx context.Context, name string, space format.Space, value format.Value) error {
	_, err := group.Retry(ctx, m.new.store, func() (any, error) { return nil, m.target.PutSealed(ctx, name, space, []format.Value{value}) })
	return err
}

// hasMade reports whether a move is among those that have brought a group to its store.
func hasMade(ctx context.Context, g *Group, handle *group.Handle, move string) (bool, error) {
	moves, err := group.Retry(ctx, g.store, func() ([]string, error) { return handle.Keys(ctx, format.MovesSpace) })
	return slices.Contains(moves, move), err
}
