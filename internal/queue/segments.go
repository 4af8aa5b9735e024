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
	// segmentLength keeps a listing small. The transactions in flight when a segment fills still go into it.
	segmentLength = 1000
	numberLength  = 10
)

// segmentedQueue is a sequence of nodes that would be too long to list, so it is split
// into numbered segments. Only the last segment is added to. It is sealed, by raising
// its version, in the transaction that creates the next.
type segmentedQueue struct {
	path string
	last atomic.Pointer[string]
}

// item is a node for a segmented queue, whose name gets a sequence number.
type item struct {
	queue *segmentedQueue
	name  string
	data  []byte
}

func sequence(name string) string { return name[max(len(name)-numberLength, 0):] }

// segments returns their paths, oldest first.
func (s *segmentedQueue) segments(ctx context.Context, conn *zk.Conn, w *zk.Watcher) ([]string, error) {
	names, err := list(ctx, conn, s.path, w)
	slices.Sort(names)
	for i, name := range names {
		names[i] = s.path + "/" + name
	}
	return names, err
}

// contents returns a segment's names, oldest first.
func contents(ctx context.Context, conn *zk.Conn, segment string, w *zk.Watcher) ([]string, error) {
	names, err := conn.Children(ctx, segment, w)
	slices.SortFunc(names, func(a, b string) int { return strings.Compare(sequence(a), sequence(b)) })
	return names, ignoreMissing(err)
}

func (s *segmentedQueue) lastSegment(ctx context.Context, conn *zk.Conn) (string, error) {
	if segment := s.last.Load(); segment != nil {
		return *segment, nil
	}
	segments, err := s.segments(ctx, conn, nil)
	if err == nil && len(segments) == 0 {
		// The first segment is created with its parent, so that a slow client cannot create it again after its deletion.
		if err = conn.MakePath(ctx, path.Dir(s.path)); err == nil {
			_, err = conn.Commit(ctx, zk.Create(s.path, nil, zk.Persistent), s.create(0))
		}
		if err == nil || errors.Is(err, zk.ErrNodeExists) {
			segments, err = s.segments(ctx, conn, nil)
		}
	}
	if err != nil {
		return "", err
	} else if len(segments) == 0 {
		return "", fmt.Errorf("%s has lost its children; delete it too", conn.Abs(s.path))
	}
	s.last.Store(&segments[len(segments)-1])
	return segments[len(segments)-1], nil
}

func (s *segmentedQueue) create(number int) zk.Op {
	return zk.Create(fmt.Sprintf("%s/%0*d", s.path, numberLength, number), nil, zk.Persistent)
}

// commit applies the steps and appends the items to their queues, in one transaction.
func commit(ctx context.Context, conn *zk.Conn, steps []zk.Op, items []item) error {
	for {
		ops, segments := slices.Clone(steps), make(map[*segmentedQueue]string)
		lastStep := make(map[*segmentedQueue]int)
		for _, item := range items {
			if segments[item.queue] == "" {
				segment, err := item.queue.lastSegment(ctx, conn)
				if err != nil {
					return err
				}
				segments[item.queue], ops = segment, append(ops, zk.Check(segment, 0))
			}
			lastStep[item.queue] = len(ops)
			ops = append(ops, zk.Create(segments[item.queue]+"/"+item.name, item.data, zk.Sequential))
		}
		results, err := commitPadded(ctx, conn, ops)
		refusal, refused := errors.AsType[*zk.Refusal](err)
		again := refused && refusal.Step >= len(steps) && isConflict(err)
		for s, segment := range segments {
			if again {
				s.last.Store(nil)
			} else if err == nil {
				s.sealIfFull(ctx, conn, segment, results[lastStep[s]].Name)
			}
		}
		if !again {
			return err
		}
	}
}

func (s *segmentedQueue) sealIfFull(ctx context.Context, conn *zk.Conn, segment, newest string) {
	if count, _ := strconv.Atoi(sequence(newest)); count >= segmentLength-1 {
		number, _ := strconv.Atoi(path.Base(segment))
		_, _ = conn.Commit(ctx, zk.Set(segment, nil, 0), s.create(number+1)) // A rival has done it, or the next writer will.
		s.last.Store(nil)
	}
}
