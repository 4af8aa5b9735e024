//go:build linux

package tasks

import (
	"context"
	"log/slog"
	"testing"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/queue"
	"github.com/baton-ha/baton/internal/testenv"
)

func TestWhatEndsAnAttemptAsAFailure(t *testing.T) {
	t.Parallel()
	ctx := testenv.Context(t)
	client, err := baton.Open(testenv.SharedZooKeeper(t).Address+testenv.Chroot(), baton.WithLogger(slog.New(slog.DiscardHandler)))
	testenv.Must(t, err)
	defer client.Close()
	m, err := client.Group("g").NewMember(baton.Config{})
	testenv.Must(t, err)
	var failure error
	w, err := NewWorker(m, WorkerConfig{Handle: func(context.Context, Attempt) ([]byte, error) { return nil, failure }})
	testenv.Must(t, err)
	defer w.nodes.Close()
	defer w.presence.Close()
	hold, err := w.Register(ctx)
	testenv.Must(t, err)
	for name, test := range map[string]struct {
		attempt int
		failure error
		want    string
	}{
		"the last attempt after lost workers": {maxLost, nil, queue.Done},
		"one lost worker too many":            {maxLost + 1, nil, queue.Failed},
		"the loss of the handler's own term":  {1, baton.ErrTermLost, queue.Failed},
		"a command that was stopped":          {1, &CommandError{Cause: baton.ErrTermLost}, "unfinished"},
	} {
		failure = test.failure
		got := "unfinished"
		a := queue.Assignment{ID: Spec{}.newID(), Attempt: test.attempt, Copy: &queue.Record{State: queue.Pending}}
		if task, finished := w.attempt(ctx, hold, a); finished {
			got = task.State
		}
		if got != test.want {
			t.Errorf("%s left the task %s, want %s", name, got, test.want)
		}
	}
}
