//go:build linux || darwin

package guard

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"
)

// maxStderr is far above any real log, of which only the end is kept.
const maxStderr = 1 << 30

// capture reads a job's output. For a job that wants none of it back, it does nothing.
type capture struct {
	job *Job
	// files are the job's ends of the pipes.
	files, readers []*os.File
	reading        sync.WaitGroup
	stdout, stderr []byte
	// full gets a value when either stream has reached its limit.
	full chan struct{}
	// flooded is set if stderr has.
	flooded bool
}

func newCapture(job *Job) (*capture, error) {
	c := &capture{job: job, full: make(chan struct{}, 2)}
	for i := 0; i < 2 && job.Stdout+job.Stderr > 0; i++ {
		reader, writer, err := os.Pipe()
		if err != nil {
			for _, file := range append(c.files, c.readers...) {
				err = errors.Join(err, file.Close())
			}
			return nil, err
		}
		c.readers, c.files = append(c.readers, reader), append(c.files, writer)
	}
	return c, nil
}

// begin follows the job's start, or the failure of that.
func (c *capture) begin() {
	if c.files == nil {
		return
	}
	_ = errors.Join(c.files[0].Close(), c.files[1].Close()) // The job has its own copies.
	c.reading.Go(func() {
		// A job that prints without end then gets SIGPIPE, where reading on would keep it going.
		defer c.readers[0].Close()
		c.stdout, _ = io.ReadAll(io.LimitReader(c.readers[0], int64(c.job.Stdout)))
		if c.job.Stdout == 0 {
			_, _ = io.Copy(io.Discard, c.readers[0])
		} else if len(c.stdout) == c.job.Stdout {
			c.full <- struct{}{}
		}
	})
	c.reading.Go(func() {
		defer c.readers[1].Close()
		_, err := io.CopyN(c, c.readers[1], maxStderr+1)
		if c.flooded = err == nil; c.flooded {
			c.full <- struct{}{}
		}
	})
}

// Write keeps the end of stderr.
func (c *capture) Write(more []byte) (int, error) {
	c.stderr = append(c.stderr, more[max(len(more)-c.job.Stderr, 0):]...)
	c.stderr = c.stderr[max(len(c.stderr)-c.job.Stderr, 0):]
	return len(more), nil
}

// finish follows the job's end. It gives up on a pipe that some process has escaped with.
func (c *capture) finish() (stdout, stderr []byte) {
	defer time.AfterFunc(KillTimeout, func() {
		for _, reader := range c.readers {
			_ = reader.Close()
		}
	}).Stop()
	c.reading.Wait()
	return c.stdout, c.stderr
}
