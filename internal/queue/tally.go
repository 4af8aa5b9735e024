package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/zk"
)

// These bound the reads of one summary. What they leave out is read by the next.
const (
	segmentsAtOnce = 32
	tasksAtOnce    = 256
	// maxUncounted is how many of the lists with no counts in their names are ever read.
	maxUncounted = 2000
)

// tally counts the tasks that have ended. It remembers what cannot change, so that
// the cost of a count does not grow with the number of results.
type tally struct {
	// root is the transaction that made the group's tasks. Another means that they were removed.
	root     int64
	segments map[string]*segmentTally
	// read has the lists that were counted from their tasks, when there had been so many retries.
	read    map[string]listTally
	retries int
}

// segmentTally is what the names of one segment say.
type segmentTally struct {
	Counts
	// final is set if it was listed after it was sealed.
	final bool
	// oldest is the path of its first node.
	oldest  string
	retried []retried
	// failing has the newest lists with a failure, and uncounted all with no counts. Both are newest first.
	failing, uncounted []string
	// newest is the newest list that may have a task that was not cancelled.
	newest string
}

type retried struct {
	Counts
	list int64
}

type listTally struct {
	Counts
	created int64
}

func tallySegment(segment string, names []string) *segmentTally {
	s := new(segmentTally)
	for _, name := range slices.Backward(names) {
		var c retried
		path := segment + "/" + name
		s.oldest = path
		if _, err := fmt.Sscanf(name, retriedName, &c.list, &c.Failed, &c.Cancelled); err == nil {
			s.retried = append(s.retried, c)
			continue
		}
		if _, err := fmt.Sscanf(name, endedName, &c.Done, &c.Failed, &c.Cancelled); err != nil {
			s.uncounted = append(s.uncounted, path)
		} else if s.add(c.Counts); c.Done+c.Failed == 0 {
			continue
		}
		if c.Failed > 0 && len(s.failing) < listsSearched {
			s.failing = append(s.failing, path)
		}
		s.newest = cmp.Or(s.newest, path)
	}
	return s
}

// list brings the segments' tallies up to date, and returns them newest first.
func (t *tally) list(ctx context.Context, conn *zk.Conn, ended *segmentedQueue) (known []*segmentTally, all bool, err error) {
	paths, err := ended.segments(ctx, conn, nil)
	if err != nil {
		return nil, false, err
	}
	// The clean-up takes from the first segment only, and the last is added to.
	var due []int
	for i, path := range slices.Backward(paths) {
		if s := t.segments[path]; i == 0 || (s == nil || !s.final) && len(due) < segmentsAtOnce {
			due = append(due, i)
		}
	}
	listed := make([]*segmentTally, len(paths))
	err = zk.Each(pipelined, due, func(_, i int) error {
		names, err := contents(ctx, conn, paths[i], nil)
		listed[i] = tallySegment(paths[i], names)
		listed[i].final = i < len(paths)-1
		return err
	})
	if err != nil {
		return nil, false, err
	}
	before := t.segments
	t.segments = make(map[string]*segmentTally, len(paths))
	for i, path := range slices.Backward(paths) {
		if listed[i] == nil && before[path] != nil && before[path].final {
			listed[i] = before[path]
		}
		if listed[i] != nil {
			t.segments[path], known = listed[i], append(known, listed[i])
		}
	}
	return known, len(known) == len(paths), nil
}

// count fills in the summary's counts, and returns the lists that may have failures, newest first.
func (t *tally) count(ctx context.Context, conn *zk.Conn, q *Queue, summary *Summary) (failing []string, err error) {
	segments, all, err := t.list(ctx, conn, q.ended)
	if err != nil {
		return nil, err
	}
	var retries []retried
	var uncounted []string
	var oldest, newest string
	for _, s := range segments {
		summary.add(s.Counts)
		retries, failing = append(retries, s.retried...), append(failing, s.failing...)
		uncounted = append(uncounted, s.uncounted[:min(len(s.uncounted), maxUncounted+1-len(uncounted))]...)
		oldest, newest = cmp.Or(s.oldest, oldest), cmp.Or(newest, s.newest)
	}
	if len(retries) != t.retries {
		t.read, t.retries = nil, len(retries)
	}
	if err := t.readLists(ctx, conn, q, uncounted[:min(len(uncounted), maxUncounted)]); err != nil {
		return nil, err
	}
	summary.Partial = !all || len(t.read) < len(uncounted)
	read := make(map[int64]bool)
	for path, l := range t.read {
		summary.add(l.Counts)
		if read[l.created] = true; l.Failed > 0 {
			failing = append(failing, path)
		}
	}
	if len(retries) > 0 {
		// The note of a retry outlasts the list that it corrects.
		first, _, err := conn.Exists(ctx, oldest, nil)
		if err != nil {
			return nil, err
		}
		for _, r := range retries {
			if r.list >= first.CreatedZxid && !read[r.list] {
				summary.Failed, summary.Cancelled = max(summary.Failed-r.Failed, 0), max(summary.Cancelled-r.Cancelled, 0)
			}
		}
	}
	slices.SortFunc(failing, func(a, b string) int { return cmp.Compare(path.Dir(b)+sequence(b), path.Dir(a)+sequence(a)) })
	summary.Failing = len(failing) > 0 && failing[0] == newest
	return failing, nil
}

// readLists counts lists from their tasks, as far as tasksAtOnce allows.
func (t *tally) readLists(ctx context.Context, conn *zk.Conn, q *Queue, paths []string) error {
	before := t.read
	t.read = make(map[string]listTally)
	var unread []string
	for _, path := range paths {
		if l, known := before[path]; known {
			t.read[path] = l
		} else if len(unread) < tasksAtOnce {
			unread = append(unread, path)
		}
	}
	lists, created, err := readEnded(ctx, conn, unread)
	if err != nil {
		return err
	}
	var ids []string
	for i, list := range lists {
		if ids = slices.AppendSeq(ids, maps.Keys(list.Tasks)); len(ids) >= tasksAtOnce {
			lists = lists[:i+1]
			break
		}
	}
	tasks, err := q.readEach(ctx, conn, ids)
	if err != nil {
		return err
	}
	for i, list := range lists {
		l := listTally{created: created[i]}
		for id, version := range list.Tasks {
			if tasks[id].version == version {
				l.add(countOf(tasks[id].State))
			}
		}
		t.read[unread[i]] = l
	}
	return nil
}

// readEnded leaves empty the lists that have gone or are damaged.
func readEnded(ctx context.Context, conn *zk.Conn, paths []string) (lists []endedList, created []int64, err error) {
	lists, created = make([]endedList, len(paths)), make([]int64, len(paths))
	return lists, created, conn.GetEach(ctx, paths, func(i int, node zk.Node, err error) error {
		if created[i] = node.CreatedZxid; err == nil && format.Decode(paths[i], node.Data, &lists[i]) != nil {
			lists[i] = endedList{}
		}
		return ignoreMissing(err)
	})
}

// readEach returns tasks by ID, without their payloads and results. Those that have gone or are damaged are empty.
func (q *Queue) readEach(ctx context.Context, conn *zk.Conn, ids []string) (map[string]Record, error) {
	tasks := make([]Record, len(ids))
	err := zk.Each(pipelined, ids, func(i int, id string) error {
		task, err := q.read(ctx, conn, id, nil)
		if task.Payload, task.Result = nil, nil; err == nil {
			tasks[i] = task
		} else if !errors.Is(err, ErrNoTask) && !errors.Is(err, format.ErrUnreadable) {
			return err
		}
		return nil
	})
	byID := make(map[string]Record, len(ids))
	for i, id := range ids {
		byID[id] = tasks[i]
	}
	return byID, err
}
