//go:build linux

package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/zk"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// fixture is a queue with no master and no running worker, so that a test can make their writes at the wrong time.
type fixture struct {
	*testing.T
	*Inbox
	group *baton.Group
	conn  *zk.Conn
	ctx   context.Context
	ids   []string
}

func newFixture(t *testing.T, tasks int) *fixture {
	client, err := baton.Open(testenv.SharedZooKeeper(t).Address+testenv.Chroot(), baton.WithLogger(slog.New(slog.DiscardHandler)))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	f := &fixture{T: t, group: client.Group("g"), ctx: testenv.Context(t)}
	q, err := Open(f.group.Driver(), "g", nil)
	testenv.Must(t, err)
	t.Cleanup(q.Close)
	f.Inbox = q.NewInbox("w", 3, q.NewPresencePath()+"/hold")
	f.conn, err = q.session.Conn(f.ctx)
	testenv.Must(t, err)
	records := make([]Record, tasks)
	for i := range records {
		records[i] = Record{ID: fmt.Sprintf("%024x", i), State: Pending}
	}
	f.ids, err = q.Submit(f.ctx, records, false)
	testenv.Must(t, err)
	return f
}

// finish gives a task a result, under an assignment that is either in the store or has gone to another worker.
func (f *fixture) finish(id, result string, assigned bool) {
	task, err := f.Get(f.ctx, id)
	testenv.Must(f, err)
	a := Assignment{ID: id, Round: task.Round, Attempt: task.Attempt + 1}
	d := Delivery{a, newBatch(f.node.path, []Assignment{a})}
	if assigned {
		testenv.Must(f, f.conn.MakePath(f.ctx, d.batch.path()))
	}
	task.State, task.Result = Done, []byte(result)
	f.unpublished.Add(1)
	f.Finish(d, &task)
}

func (f *fixture) publishAll() {
	f.Close()
	f.Publish(f.ctx, func(*Record) {}, func(err error) { f.Fatal(err) })
}

func TestADeposedMasterChangesNothing(t *testing.T) {
	f := newFixture(t, 0)
	m, err := f.group.NewMember(baton.Config{})
	testenv.Must(t, err)
	var w *master
	write := func(name string) error { return w.commit(f.ctx, zk.Create(name, nil, zk.Persistent)) }
	testenv.Must(t, m.Run(f.ctx, func(_ context.Context, term *baton.Term) error {
		w = &master{Queue: f.Queue, conn: f.conn, fence: format.Fence{Process: m.Process(), Token: term.Token()}}
		return write("/in-time")
	}))
	// Its checks are still those of its term, as after a freeze.
	err = write("/late")
	if _, exists, _ := f.conn.Exists(f.ctx, "/late", nil); exists || !errors.Is(err, store.ErrFenced) {
		t.Errorf("the late write gave %v, and was applied: %t", err, exists)
	}
}

func TestAResultCountsOnlyWithItsAssignment(t *testing.T) {
	f := newFixture(t, 2)
	f.finish(f.ids[0], "result", false)
	f.finish(f.ids[1], "result", true)
	f.publishAll()
	for i, want := range []string{Pending, Done} {
		if task, err := f.Get(f.ctx, f.ids[i]); task.State != want {
			t.Errorf("task %d is %s, want %s: %v", i, task.State, want, err)
		}
	}
}

// The worker does not know that it was taken for dead, and takes each refusal for a lost reply.
func TestAWorkerTakenForDeadCannotDeleteWhatIsLeftOfItsBatch(t *testing.T) {
	f := newFixture(t, 3)
	var assignments []Assignment
	for _, id := range f.ids {
		assignments = append(assignments, Assignment{ID: id, Attempt: 1})
	}
	own := newBatch(f.node.path, slices.Clone(assignments))
	testenv.Must(t, f.conn.MakePath(f.ctx, f.node.path))
	_, err := f.conn.Commit(f.ctx, own.create())
	testenv.Must(t, err)

	seen := f.node
	testenv.Must(t, seen.listBatches(f.ctx, f.conn, nil))
	_, steps, err := (&dispatcher{master: &master{conn: f.conn}, workers: map[string]*workerNode{"w": &seen}}).takeFromDead(f.ctx, 1)
	testenv.Must(t, err)
	_, err = f.conn.Commit(f.ctx, steps...)
	testenv.Must(t, err)

	for _, a := range slices.Backward(assignments) {
		testenv.Must(t, f.publish(f.ctx, []outcome{{Delivery: Delivery{a, own}}}, nil))
	}
	testenv.Must(t, seen.listBatches(f.ctx, f.conn, nil))
	if left := countAssignments(seen.batches); left != 2 {
		t.Errorf("%d assignments are left for the master, want 2", left)
	}
}

func TestACancelledAttemptDoesNotTakeItsRetrysResultWithIt(t *testing.T) {
	f := newFixture(t, 1)
	id := f.ids[0]
	// Among the workers, a node without data would be unreadable to Cancel.
	f.node.path = "/worker"
	f.finish(id, "cancelled", true)
	testenv.Must(t, errors.Join(f.Cancel(f.ctx, id), f.Retry(f.ctx, id)))
	f.finish(id, "retried", true)
	f.publishAll()
	if task, err := f.Get(f.ctx, id); string(task.Result) != "retried" {
		t.Errorf("the task is %s, with the result %q: %v", task.State, task.Result, err)
	}
}
