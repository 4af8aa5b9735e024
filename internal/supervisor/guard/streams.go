//go:build linux || darwin

package guard

import (
	"io"
	"os"
	"sync"
	"time"
)

// maxStderr is far above any real log, of which only the end is kept.
const maxStderr = 1 << 30

// streams feeds a job its input, and reads the output that is to be returned.
type streams struct {
	job *Job
	// files are what the job starts with. Closing the jobEnds among them ends the copying, if no job has them.
	files, jobEnds, readers []*os.File
	reading                 sync.WaitGroup
	stdout, stderr          []byte
	// full gets a value when either output has reached its limit.
	full chan struct{}
	// flooded is set if stderr has.
	flooded bool
}

// openStreams returns what it has opened even if it fails.
func openStreams(job *Job, null *os.File) (*streams, error) {
	s := &streams{job: job, files: []*os.File{null}, full: make(chan struct{}, 2)}
	if len(job.Stdin) > 0 {
		reader, writer, err := os.Pipe()
		if err != nil {
			return s, err
		}
		s.files[0], s.jobEnds = reader, append(s.jobEnds, reader)
		go func() {
			defer writer.Close()
			_, _ = writer.Write(job.Stdin) // A job need not read its input.
		}()
	}
	if job.Stdout+job.Stderr == 0 {
		if job.output != nil {
			s.files = append(s.files, job.output, job.output)
		}
		return s, nil
	}
	for _, read := range []func(io.Reader){s.readStdout, s.readStderr} {
		reader, writer, err := os.Pipe()
		if err != nil {
			return s, err
		}
		s.files, s.jobEnds, s.readers = append(s.files, writer), append(s.jobEnds, writer), append(s.readers, reader)
		s.reading.Go(func() {
			// A job that prints without end then gets SIGPIPE, where reading on would keep it going.
			defer reader.Close()
			read(reader)
		})
	}
	return s, nil
}

func (s *streams) readStdout(reader io.Reader) {
	s.stdout, _ = io.ReadAll(io.LimitReader(reader, int64(s.job.Stdout)))
	if s.job.Stdout == 0 {
		_, _ = io.Copy(io.Discard, reader)
	} else if len(s.stdout) == s.job.Stdout {
		s.full <- struct{}{}
	}
}

func (s *streams) readStderr(reader io.Reader) {
	_, err := io.CopyN(s, reader, maxStderr+1)
	if s.flooded = err == nil; s.flooded {
		s.full <- struct{}{}
	}
}

// Write keeps the end of stderr.
func (s *streams) Write(more []byte) (int, error) {
	s.stderr = append(s.stderr, more[max(len(more)-s.job.Stderr, 0):]...)
	s.stderr = s.stderr[max(len(s.stderr)-s.job.Stderr, 0):]
	return len(more), nil
}

// wait follows the job's end. It gives up on a pipe that some process has escaped with.
func (s *streams) wait() {
	defer time.AfterFunc(KillTimeout, func() { closeAll(s.readers) }).Stop()
	s.reading.Wait()
}

func closeAll(pipes []*os.File) {
	for _, pipe := range pipes {
		_ = pipe.Close()
	}
}
