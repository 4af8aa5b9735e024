//go:build linux

package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/cron"
	"github.com/baton-ha/baton/internal/testenv"
	_ "github.com/baton-ha/baton/stores/mysql"
	_ "github.com/baton-ha/baton/stores/postgres"
	_ "github.com/baton-ha/baton/stores/redis"
	"github.com/baton-ha/baton/tasks"
)

var record = flag.String("record", "", "write the stored data of this format version")

const storedData = "testdata/stored"

func TestStoredDataOfEveryFormatOpens(t *testing.T) {
	t.Parallel()
	for _, kind := range append([]string{"file", "zookeeper"}, testenv.ServerKinds...) {
		t.Run(kind, func(t *testing.T) { storedDataOpens(t, kind) })
	}
}

func storedDataOpens(t *testing.T, kind string) {
	if *record != "" {
		backup := testenv.NewBackup(t, kind)
		fill(t, openGroup(t, backup.URL), kind)
		testenv.Must(t, os.MkdirAll(filepath.Join(storedData, *record), 0o755))
		backup.Save(filepath.Join(storedData, *record))
	}
	versions, err := os.ReadDir(storedData)
	testenv.Must(t, err)
	for _, version := range versions {
		backup := testenv.NewBackup(t, kind)
		backup.Restore(filepath.Join(storedData, version.Name()))
		assertFilled(t, openGroup(t, backup.URL), kind)
	}
}

func openGroup(t *testing.T, url string) *baton.Group {
	client, err := baton.Open(url, baton.WithLogger(slog.New(slog.DiscardHandler)))
	testenv.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client.Group("billing")
}

// fill leaves two terms, a checkpoint, a cron run, a policy and, on ZooKeeper, tasks.
func fill(t *testing.T, group *baton.Group, kind string) {
	ctx, stop := context.WithCancel(testenv.Context(t))
	defer stop()
	testenv.Must(t, group.Lock(ctx, baton.LockConfig{ID: "a"}, func(ctx context.Context, term *baton.Term) error {
		return term.Set(ctx, "Offset", []byte("\x00\xff42"))
	}))
	member, err := group.NewMember(baton.Config{ID: "b"})
	testenv.Must(t, err)
	jobs, err := cron.New(member, cron.Job{Name: "invoice", Schedule: "* * * * * ?", Zone: "UTC", Do: func(context.Context, cron.Run) error {
		stop()
		return nil
	}})
	testenv.Must(t, err)
	testenv.Must(t, member.Run(ctx, jobs.Work))
	if kind == "zookeeper" {
		queue, err := tasks.Open(group)
		testenv.Must(t, err)
		defer queue.Close()
		specs := []tasks.Spec{{Key: "done", Payload: []byte("done")}, {Key: "failed"}}
		workOff(t, group, queue, specs)
		_, err = queue.SubmitAll(testenv.Context(t), []tasks.Spec{{Key: "small", Payload: []byte("small")}, {Key: "large", Payload: make([]byte, 600)}})
		testenv.Must(t, err)
	}
	testenv.Must(t, group.Cordon(testenv.Context(t), "c", baton.CordonOptions{Force: true}))
}

// workOff returns the tasks' states and results, once a worker has brought them to an end.
func workOff(t *testing.T, group *baton.Group, queue *tasks.Queue, specs []tasks.Spec) (ends []string) {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	member, err := group.NewMember(baton.Config{ID: "worker"})
	testenv.Must(t, err)
	worker, err := tasks.NewWorker(member, tasks.WorkerConfig{Handle: func(_ context.Context, attempt tasks.Attempt) ([]byte, error) {
		if len(attempt.Payload) == 0 {
			return nil, errors.New("empty")
		}
		return fmt.Append(nil, len(attempt.Payload)), nil
	}})
	testenv.Must(t, err)
	stopped := make(chan error, 1)
	go func() { stopped <- worker.Run(ctx) }()
	defer func() { stop(); testenv.Must(t, testenv.Receive(t, "the worker to stop", stopped)) }()
	ids, err := queue.SubmitAll(ctx, specs)
	testenv.Must(t, err)
	for _, id := range ids {
		task, err := queue.Wait(ctx, id)
		testenv.Must(t, err)
		ends = append(ends, fmt.Sprintf("%s %s%s", task.State, task.Result, task.Error))
	}
	return ends
}

func assertFilled(t *testing.T, group *baton.Group, kind string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	status, statusErr := group.Status(ctx)
	history, historyErr := group.History(ctx)
	runs, runsErr := cron.History(ctx, group, "invoice")
	testenv.Must(t, errors.Join(statusErr, historyErr, runsErr))
	assertEqual(t, "the cordons", fmt.Sprint(status.Cordoned), "[c]")
	assertEqual(t, "the first terms", fmt.Sprintln(history[0].ID, history[0].Clean, history[1].ID), "a true b\n")
	assertEqual(t, "the run", fmt.Sprintln(runs[0].Outcome, runs[0].Member, runs[0].Token), fmt.Sprintln("succeeded b", history[1].Token))
	last := history[len(history)-1]
	testenv.Must(t, group.Lock(ctx, baton.LockConfig{}, func(ctx context.Context, term *baton.Term) error {
		id, clean := term.Previous()
		assertEqual(t, "that the term follows the last", id == last.ID && clean && term.Token() > last.Token, true)
		offset, err := term.Get(ctx, "Offset")
		assertEqual(t, "the checkpoint", string(offset), "\x00\xff42")
		return err
	}))
	if kind != "zookeeper" {
		return
	}
	queue, err := tasks.Open(group)
	testenv.Must(t, err)
	defer queue.Close()
	stored, err := queue.List(ctx)
	testenv.Must(t, err)
	var states []tasks.State
	for _, task := range stored {
		states = append(states, task.State)
	}
	assertEqual(t, "the tasks", fmt.Sprint(states), "[done failed pending pending]")
	ends := workOff(t, group, queue, []tasks.Spec{
		{Key: "done", Payload: []byte("done")}, {Key: "failed"}, {Key: "small", Payload: []byte("small")}, {Key: "large", Payload: make([]byte, 600)},
	})
	assertEqual(t, "their ends", fmt.Sprint(ends), "[done 4 failed empty done 5 done 600]")
}
