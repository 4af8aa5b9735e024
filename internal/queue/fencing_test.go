//go:build linux

package queue

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/group"
	"github.com/baton-ha/baton/internal/member"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storeurl"
	"github.com/baton-ha/baton/internal/testenv"
	"github.com/baton-ha/baton/internal/zk"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// idleWorker is one that is not run, so that a test can make its writes at the wrong time.
func idleWorker(t *testing.T) (*Worker, *zk.Conn) {
	quiet := slog.New(slog.DiscardHandler)
	s, err := group.Open(testenv.SharedZooKeeper(t).Address+testenv.Chroot(), storeurl.Options{Logger: quiet})
	testenv.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	m, err := member.New(s, member.Config{Group: "g", Logger: quiet})
	testenv.Must(t, err)
	w, err := NewWorker(m, Config{Handle: func(context.Context, Attempt) ([]byte, error) { return nil, nil }})
	testenv.Must(t, err)
	t.Cleanup(w.Close)
	link, err := w.session.Conn(testenv.Context(t))
	testenv.Must(t, err)
	return w, link
}

func TestADeposedMasterChangesNothing(t *testing.T) {
	w, link := idleWorker(t)
	var r *reign
	write := func(name string) error {
		return r.commit(testenv.Context(t), link, []zk.Op{zk.Create(name, nil, zk.Persistent)})
	}
	testenv.Must(t, w.member.Run(testenv.Context(t), func(_ context.Context, term *member.Term) member.Outcome {
		r = &reign{Queue: w.Queue, fence: format.Fence{Process: w.member.Self().Process, Token: term.Token()}}
		testenv.Must(t, write("/in-time"))
		return member.Outcome{Clean: true, Leave: true}
	}))
	// Its checks are still those of its term, as after a freeze.
	err := write("/late")
	if _, exists, _ := link.Exists(testenv.Context(t), "/late", nil); exists || !errors.Is(err, store.ErrFenced) {
		t.Errorf("the late write gave %v, and was applied: %t", err, exists)
	}
}

func TestAResultCountsOnlyWithItsTicket(t *testing.T) {
	w, link := idleWorker(t)
	ids, err := w.Submit(testenv.Context(t), make([]Spec, 2))
	testenv.Must(t, err)
	s := &spell{Worker: w, held: testenv.Context(t), desk: desk{path: w.workersPath() + "/w"}, outcomes: make(chan outcome, 2)}
	for i, id := range ids {
		task, err := w.Get(testenv.Context(t), id)
		testenv.Must(t, err)
		given := assignment{ticket: ticket{ID: id, Round: task.Round, Attempt: 1}}
		given.lot = newLot(s.desk.path, []ticket{given.ticket})
		// The first task's ticket has gone to another worker.
		if i > 0 {
			testenv.Must(t, link.MakePath(testenv.Context(t), given.lot.path()))
		}
		s.unpublished.Add(1)
		s.conclude(given, task, []byte("result"), nil)
	}
	for len(s.outcomes) > 0 {
		testenv.Must(t, s.publish(testenv.Receive(t, "the outcome", s.outcomes)))
	}
	for i, want := range []State{Pending, Done} {
		if task, err := w.Get(testenv.Context(t), ids[i]); task.State != want {
			t.Errorf("task %d is %s, want %s: %v", i, task.State, want, err)
		}
	}
}

func TestATaskThatKeepsLosingItsWorkersFails(t *testing.T) {
	w, _ := idleWorker(t)
	ids, err := w.Submit(testenv.Context(t), make([]Spec, 1))
	testenv.Must(t, err)
	task, err := w.Get(testenv.Context(t), ids[0])
	testenv.Must(t, err)
	hold, err := w.Enlist(testenv.Context(t))
	testenv.Must(t, err)
	s := &spell{Worker: w, runs: testenv.Context(t), hold: hold, outcomes: make(chan outcome, 1)}
	for attempt, want := range map[int]State{maxLost: Done, maxLost + 1: Failed} {
		s.attempt(assignment{ticket: ticket{ID: task.ID, Round: task.Round, Attempt: attempt}})
		if got := testenv.Receive(t, "the outcome", s.outcomes).task.State; got != want {
			t.Errorf("attempt %d left the task %s, want %s", attempt, got, want)
		}
	}
}

// The worker misses that it was written off, and takes each refusal for a lost reply.
func TestAWrittenOffWorkerCannotDeleteWhatIsLeftOfItsLot(t *testing.T) {
	w, link := idleWorker(t)
	ids, err := w.Submit(testenv.Context(t), make([]Spec, 3))
	testenv.Must(t, err)
	s := &spell{Worker: w, held: testenv.Context(t), desk: desk{path: w.workersPath() + "/w"}}
	var tickets []ticket
	for _, id := range ids {
		tickets = append(tickets, ticket{ID: id, Attempt: 1})
	}
	own := newLot(s.desk.path, slices.Clone(tickets))
	testenv.Must(t, link.MakePath(testenv.Context(t), s.desk.path))
	_, err = link.Commit(testenv.Context(t), own.create())
	testenv.Must(t, err)

	seen := s.desk
	testenv.Must(t, seen.listLots(testenv.Context(t), link, nil))
	_, steps, err := (&dispatcher{link: link, desks: map[string]*desk{"w": &seen}}).writeOff(testenv.Context(t), 1)
	testenv.Must(t, err)
	_, err = link.Commit(testenv.Context(t), steps...)
	testenv.Must(t, err)

	for _, given := range slices.Backward(tickets) {
		testenv.Must(t, s.publish(outcome{assignment: assignment{given, own}}))
	}
	testenv.Must(t, seen.listLots(testenv.Context(t), link, nil))
	if left := countTickets(seen.lots); left != 2 {
		t.Errorf("%d tickets are left for the master, want 2", left)
	}
}

func TestACancelledAttemptDoesNotTakeItsRetrysResultWithIt(t *testing.T) {
	w, link := idleWorker(t)
	ids, err := w.Submit(testenv.Context(t), make([]Spec, 1))
	testenv.Must(t, err)
	s := &spell{Worker: w, held: testenv.Context(t), desk: desk{path: "/desk"}, outcomes: make(chan outcome, 2)}
	for attempt, result := range []string{"cancelled", "retried"} {
		if attempt > 0 {
			testenv.Must(t, errors.Join(w.Cancel(testenv.Context(t), ids[0]), w.Retry(testenv.Context(t), ids[0])))
		}
		task, err := w.Get(testenv.Context(t), ids[0])
		testenv.Must(t, err)
		given := assignment{ticket: ticket{ID: task.ID, Round: task.Round, Attempt: attempt + 1}}
		given.lot = newLot(s.desk.path, []ticket{given.ticket})
		testenv.Must(t, link.MakePath(testenv.Context(t), given.lot.path()))
		s.unpublished.Add(1)
		s.conclude(given, task, []byte(result), nil)
	}
	for len(s.outcomes) > 0 {
		testenv.Must(t, s.publish(testenv.Receive(t, "the outcome", s.outcomes)))
	}
	if task, err := w.Get(testenv.Context(t), ids[0]); string(task.Result) != "retried" {
		t.Errorf("the task is %s, with the result %q: %v", task.State, task.Result, err)
	}
}
