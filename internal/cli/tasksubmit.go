//go:build linux || darwin

package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v3"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/baton-ha/baton/internal/queue"
	"github.com/baton-ha/baton/tasks"
)

// maxLinesFile bounds what one submission puts into the servers' memory.
const maxLinesFile = 256 << 20

func taskSubmitCommand() *cli.Command {
	return queueCommand(allowNewGroup, &cli.Command{
		Name:      "submit",
		Usage:     "store tasks, and print an ID for each",
		ArgsUsage: "[PAYLOAD]",
		Description: `A task is durable once its ID is printed.

Examples:
   baton task submit --store zk://zk1/prod --group thumbs --key photo-17 --retries 3 photos/17.jpg
   find photos -name '*.jpg' | baton task submit --store zk://zk1/prod --group thumbs --lines - --wait`,
		Flags: []cli.Flag{
			stringFlag("lines", "", "make a task of each line of this `FILE` that is not blank; - is stdin"),
			stringFlag("payload-file", "", "make one task of all the bytes of this `FILE`; - is stdin"),
			stringFlag("key", "", "a `TEXT` that makes a repeated submission return the same tasks"),
			stringFlag("retries", "0", "the `NUMBER` of further attempts after failures"),
			checkedFlag("backoff", positiveDuration, "1s", "the `TIME` before the first retry, which then doubles"),
			checkedFlag("time-limit", optional(positiveDuration), "", "the `TIME` after which an attempt is stopped, and has failed"),
			// BATON_WAIT is a length of time for other commands.
			&cli.BoolFlag{Name: "wait", Usage: "wait until all have ended, and exit with 1 unless all are done"},
		},
	}, taskSubmit)
}

func taskSubmit(ctx context.Context, c *cli.Command, queue *tasks.Queue) error {
	specs, err := taskSpecs(c)
	if err != nil {
		return badUsage(err)
	}
	// After Ctrl-C the tasks that are stored must still be named.
	submitting, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	ids, err := queue.SubmitAll(submitting, specs)
	if err != nil && submitting.Err() != nil {
		err = fmt.Errorf("interrupted after %d of %d tasks, and some more may be stored; --key makes a repeat safe", len(ids), len(specs))
	}
	stop()
	if len(ids) > 0 {
		if _, err := fmt.Println(strings.Join(ids, "\n")); err != nil {
			return err
		}
	}
	if err != nil || !c.Bool("wait") {
		return err
	}
	return awaitTasks(ctx, queue, ids)
}

func taskSpecs(c *cli.Command) ([]tasks.Spec, error) {
	retries, err := strconv.Atoi(text(c, "retries"))
	if err != nil {
		return nil, fmt.Errorf("--retries %q is not a count; write a whole number from 0 up", text(c, "retries"))
	}
	spec := tasks.Spec{Key: text(c, "key"), Retries: retries, Backoff: duration(c, "backoff"), TimeLimit: duration(c, "time-limit")}
	if err := spec.Validate(); err != nil {
		return nil, err
	}
	linesFile, payloadFile := text(c, "lines"), text(c, "payload-file")
	switch sources := c.Args().Len() + min(len(linesFile), 1) + min(len(payloadFile), 1); {
	case c.IsSet("key") && spec.Key == "":
		return nil, errors.New("--key is empty; give it a value, or drop it")
	case sources != 1:
		return nil, errors.New("give one payload, in quotes if it has spaces; or --payload-file FILE, or --lines FILE")
	case c.Args().Present():
		spec.Payload = []byte(c.Args().First())
		return []tasks.Spec{spec}, spec.Validate()
	}
	name, file := linesFile+payloadFile, os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return nil, fmt.Errorf("%w; check the path", err)
		}
		defer file.Close()
	} else {
		name = "stdin"
	}
	if payloadFile != "" {
		if spec.Payload, err = io.ReadAll(io.LimitReader(file, queue.MaxPayload+1)); len(spec.Payload) > queue.MaxPayload {
			err = fmt.Errorf("%s is too large; keep a payload within %d bytes, or store it elsewhere and send its address", name, queue.MaxPayload)
		}
		return []tasks.Spec{spec}, err
	}
	lines, err := readLines(name, file)
	specs := slices.Repeat([]tasks.Spec{spec}, len(lines))
	for i, line := range lines {
		if specs[i].Payload = line; spec.Key != "" {
			specs[i].Key = spec.Key + "\n" + strconv.Itoa(i)
		}
	}
	return specs, err
}

func readLines(name string, file io.Reader) (lines [][]byte, err error) {
	scanner, number, size := bufio.NewScanner(file), 1, 0
	scanner.Buffer(nil, 2*queue.MaxPayload)
	scanner.Split(scanAnyLines)
	for ; scanner.Scan() && len(scanner.Bytes()) <= queue.MaxPayload; number++ {
		line := bytes.TrimPrefix(scanner.Bytes(), []byte("\ufeff"))
		switch size += len(line); {
		case bytes.IndexByte(line, 0) >= 0:
			return nil, fmt.Errorf("%s: line %d is not text; save the file as UTF-8", name, number)
		case len(lines) == queue.MaxBacklog || size > maxLinesFile:
			return nil, fmt.Errorf("%s has more than %d lines or %d MiB; submit it in parts", name, queue.MaxBacklog, maxLinesFile>>20)
		case len(bytes.TrimSpace(line)) > 0:
			lines = append(lines, bytes.Clone(line))
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) || len(scanner.Bytes()) > queue.MaxPayload {
		return nil, fmt.Errorf("%s: line %d is too large; keep a payload within %d bytes", name, number, queue.MaxPayload)
	}
	if scanner.Err() == nil && len(lines) == 0 {
		return nil, fmt.Errorf("%s is empty or blank, so no task was submitted; check what was meant to write it", name)
	}
	return lines, scanner.Err()
}

// scanAnyLines is bufio.ScanLines, but a CR alone ends a line too.
func scanAnyLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	end := bytes.IndexAny(data, "\r\n")
	// A CR that ends the data so far may yet have an LF after it.
	if end >= 0 && end+1 < len(data) && data[end] == '\r' && data[end+1] != '\n' {
		return end + 1, data[:end], nil
	}
	return bufio.ScanLines(data, atEOF)
}

func awaitTasks(ctx context.Context, queue *tasks.Queue, ids []string) error {
	bar := progressbar.DefaultSilent(int64(len(ids)))
	if term.IsTerminal(int(os.Stderr.Fd())) && len(ids) > 0 {
		bar = progressbar.Default(int64(len(ids)), "tasks")
	}
	var mu sync.Mutex
	var unfinished []string
	waits, ctx := errgroup.WithContext(ctx)
	waits.SetLimit(256)
	for _, id := range ids {
		waits.Go(func() error {
			task, err := queue.Wait(ctx, id)
			mu.Lock()
			defer mu.Unlock()
			if task.State != tasks.Done {
				unfinished = append(unfinished, whyNoResult(task))
			}
			_ = bar.Add(1) // A bar that cannot be drawn is no reason to stop.
			return err
		})
	}
	if err := waits.Wait(); err != nil || len(unfinished) == 0 {
		return err
	}
	return fmt.Errorf("%d of %d tasks have no result, as baton task list shows; for one, %s", len(unfinished), len(ids), unfinished[0])
}
