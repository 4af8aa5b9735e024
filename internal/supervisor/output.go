//go:build linux || darwin

package supervisor

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/support/logqueue"
)

const (
	// maxLine is where a line is split, to keep the log's records within what its readers take.
	maxLine = 16 << 10
	// maxPipe is the most that a pipe holds.
	maxPipe = 1 << 20
	// linger is how long a job's pipe gets to close. A process that the job has left may hold it for good.
	linger = 250 * time.Millisecond
)

// output reads the one pipe of a job's stdout and stderr, for as long as any process has it.
type output struct {
	pipe *os.File
	raw  syscall.RawConn
	log  *slog.Logger
	// done is closed once all is logged.
	done chan struct{}

	mu sync.Mutex
	// run gets what is read until the job has ended.
	run      io.Writer
	unlogged []byte
}

// newOutput also returns the job's end of the pipe.
func newOutput(log *slog.Logger, run io.Writer) (_ *output, jobEnd *os.File, err error) {
	o := &output{log: log, run: run, done: make(chan struct{})}
	if o.pipe, jobEnd, err = os.Pipe(); err != nil {
		return nil, nil, err
	}
	o.raw, _ = o.pipe.SyscallConn() // Only a nil file has none.
	return o, jobEnd, nil
}

// relay logs each line. A slow log slows the job down.
func (o *output) relay() {
	defer close(o.done)
	defer o.pipe.Close()
	var line []byte
	for open := true; open; {
		var ended error
		err := o.raw.Read(func(descriptor uintptr) bool {
			_, ended = o.read(descriptor)
			return !errors.Is(ended, syscall.EAGAIN)
		})
		if open = err == nil && ended == nil; errors.Is(err, os.ErrDeadlineExceeded) {
			open = o.pipe.SetReadDeadline(time.Time{}) == nil
		}
		o.mu.Lock()
		line, o.unlogged = append(line, o.unlogged...), nil
		o.mu.Unlock()
		// A job's last line need not end in a newline.
		line = o.logLines(line, err != nil || !open)
	}
}

// logLines returns the line that is not yet complete.
func (o *output) logLines(text []byte, all bool) []byte {
	for len(text) > 0 {
		line, rest, complete := bytes.Cut(text[:min(len(text), maxLine+1)], []byte("\n"))
		switch {
		case complete:
			rest = text[len(line)+1:]
		case len(line) > maxLine:
			line, rest = text[:maxLine], text[maxLine:]
		case !all:
			return text
		}
		logqueue.Relay(o.log, "output", slog.String("line", string(bytes.TrimSuffix(line, []byte("\r")))))
		text = rest
	}
	return nil
}

// read never waits.
func (o *output) read(descriptor uintptr) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var buffer [4 << 10]byte
	n, err := syscall.Read(int(descriptor), buffer[:])
	if err != nil {
		return 0, err
	} else if n == 0 {
		return 0, io.EOF
	}
	o.unlogged = append(o.unlogged, buffer[:n]...)
	_, _ = o.run.Write(buffer[:n]) // It is memory.
	return n, nil
}

// finish follows the job's end. It gives run all that the job wrote, however far behind the log is.
func (o *output) finish() {
	select {
	case <-o.done:
		return
	case <-time.After(linger):
	}
	// These two fail only if relay has ended meanwhile.
	_ = o.raw.Control(func(descriptor uintptr) {
		for total := 0; total < maxPipe; {
			n, err := o.read(descriptor)
			if total += n; err != nil {
				return
			}
		}
	})
	o.mu.Lock()
	o.run = io.Discard
	o.mu.Unlock()
	_ = o.pipe.SetReadDeadline(time.Now()) // It wakes relay, for what was read here.
}
