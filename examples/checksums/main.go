// Command checksums hashes the files below a folder on any number of workers, and prints
// the sums as sha256sum does. The workers must see the files under the same paths.
//
//	checksums STORE         be a worker
//	checksums STORE FOLDER  submit the folder, and print the results
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/tasks"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	if len(args) < 1 || len(args) > 2 {
		return errors.New("usage: checksums STORE [FOLDER]")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	client, err := baton.Open(args[0])
	if err != nil {
		return err
	}
	defer client.Close()
	if len(args) == 1 {
		return work(ctx, client.Group("checksums"))
	}
	return sum(ctx, client.Group("checksums"), args[1])
}

func work(ctx context.Context, group *baton.Group) error {
	member, err := group.NewMember(baton.Config{})
	if err != nil {
		return err
	}
	worker, err := tasks.NewWorker(member, tasks.WorkerConfig{Concurrency: runtime.NumCPU(), Handle: hash})
	if err != nil {
		return err
	}
	return worker.Run(ctx)
}

func hash(ctx context.Context, attempt tasks.Attempt) ([]byte, error) {
	file, err := os.Open(string(attempt.Payload))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })()
	digest := sha256.New()
	_, err = io.Copy(digest, file)
	return digest.Sum(nil), err
}

func sum(ctx context.Context, group *baton.Group, folder string) error {
	queue, err := tasks.Open(group)
	if err != nil {
		return err
	}
	defer queue.Close()
	if folder, err = filepath.Abs(folder); err != nil {
		return err
	}
	var specs []tasks.Spec
	err = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			specs = append(specs, tasks.Spec{Payload: []byte(path), Retries: 2})
		}
		return err
	})
	if err != nil {
		return err
	}
	ids, err := queue.SubmitAll(ctx, specs)
	if err != nil {
		return err
	}
	for _, id := range ids {
		task, err := queue.Wait(ctx, id)
		if err != nil {
			return err
		}
		if task.State != tasks.Done {
			return fmt.Errorf("%s is %s: %s", task.Payload, task.State, task.Error)
		}
		fmt.Printf("%x  %s\n", task.Result, task.Payload)
	}
	return nil
}
