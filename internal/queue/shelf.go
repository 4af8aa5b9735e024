package queue

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/baton-ha/baton/internal/zk"
)

const (
	// boxLength keeps a listing small. A box takes the transactions that are under way when it fills.
	boxLength    = 1000
	numberLength = 10
)

// shelf is a line of nodes, too long to list, in numbered boxes. Only the last box is
// added to: it is sealed in the transaction that makes the next.
type shelf struct {
	path string
	last atomic.Pointer[string]
}

// item is a node for a shelf, whose name gets a sequence number.
type item struct {
	shelf *shelf
	name  string
	data  []byte
}

func sequence(name string) string { return name[max(len(name)-numberLength, 0):] }

// boxes returns their paths, oldest first.
func (s *shelf) boxes(ctx context.Context, link *zk.Conn, w *zk.Watcher) ([]string, error) {
	names, err := list(ctx, link, s.path, w)
	slices.Sort(names)
	for i, name := range names {
		names[i] = s.path + "/" + name
	}
	return names, err
}

// contents returns a box's names, oldest first.
func contents(ctx context.Context, link *zk.Conn, box string, w *zk.Watcher) ([]string, error) {
	names, err := link.Children(ctx, box, w)
	slices.SortFunc(names, func(a, b string) int { return strings.Compare(sequence(a), sequence(b)) })
	return names, ignoreMissing(err)
}

func (s *shelf) lastBox(ctx context.Context, link *zk.Conn) (string, error) {
	if box := s.last.Load(); box != nil {
		return *box, nil
	}
	boxes, err := s.boxes(ctx, link, nil)
	if err == nil && len(boxes) == 0 {
		// With its first box, so that a late comer cannot make that again after it has been used up.
		if err = link.MakePath(ctx, path.Dir(s.path)); err == nil {
			_, err = link.Commit(ctx, zk.Create(s.path, nil, zk.Persistent), s.create(0))
		}
		if errors.Is(err, zk.ErrNodeExists) {
			if boxes, err = s.boxes(ctx, link, nil); err == nil && len(boxes) == 0 {
				err = fmt.Errorf("%s has lost its children; delete it too", link.Abs(s.path))
			}
		} else if err == nil {
			return s.lastBox(ctx, link)
		}
	}
	if err != nil {
		return "", err
	}
	s.last.Store(&boxes[len(boxes)-1])
	return boxes[len(boxes)-1], nil
}

func (s *shelf) create(number int) zk.Op {
	return zk.Create(fmt.Sprintf("%s/%0*d", s.path, numberLength, number), nil, zk.Persistent)
}

// commit applies the steps and shelves the items, in one transaction.
func commit(ctx context.Context, link *zk.Conn, steps []zk.Op, items []item) error {
	for {
		ops, boxes := slices.Clone(steps), make(map[*shelf]string)
		lastStep := make(map[*shelf]int)
		for _, item := range items {
			if boxes[item.shelf] == "" {
				box, err := item.shelf.lastBox(ctx, link)
				if err != nil {
					return err
				}
				boxes[item.shelf], ops = box, append(ops, zk.Check(box, 0))
			}
			lastStep[item.shelf] = len(ops)
			ops = append(ops, zk.Create(boxes[item.shelf]+"/"+item.name, item.data, zk.Sequential))
		}
		results, err := commitPadded(ctx, link, ops)
		refusal, refused := errors.AsType[*zk.Refusal](err)
		again := refused && refusal.Step >= len(steps) && isConflict(err)
		for s, box := range boxes {
			if again {
				s.last.Store(nil)
			} else if err == nil {
				s.sealIfFull(ctx, link, box, results[lastStep[s]].Name)
			}
		}
		if !again {
			return err
		}
	}
}

func (s *shelf) sealIfFull(ctx context.Context, link *zk.Conn, box, newest string) {
	if count, _ := strconv.Atoi(sequence(newest)); count >= boxLength-1 {
		number, _ := strconv.Atoi(path.Base(box))
		_, _ = link.Commit(ctx, zk.Set(box, nil, 0), s.create(number+1)) // A rival has done it, or the next writer will.
		s.last.Store(nil)
	}
}
