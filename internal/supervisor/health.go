//go:build linux || darwin

package supervisor

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

// maxHealthOutput is how much of a failed check's output is logged.
const maxHealthOutput = 256

// checkCommand returns a channel that is closed if the running command turns unhealthy.
func (s *Supervisor) checkCommand(ctx context.Context) (sick <-chan struct{}, stop func()) {
	check := s.config.Member.Health
	if check.Probe == nil || s.config.Command.Empty() {
		return nil, func() {}
	}
	failed := make(chan struct{})
	ctx, stop = context.WithCancel(ctx)
	go func() {
		select {
		case <-time.After(s.config.HealthGrace):
		case <-ctx.Done():
			return
		}
		check.Monitor(ctx, nil, func(verdict error) {
			s.log.Warn("the command is unhealthy", "error", verdict)
			stop()
			close(failed)
		})
	}()
	return failed, stop
}

// stillHealthy checks a sidecar's service once. A hold that closes because the
// service has died looks like that of a job that has finished.
func (s *Supervisor) stillHealthy() bool {
	check := s.config.Member.Health
	if check.Probe == nil {
		return true
	}
	err := check.Once(context.Background())
	if err != nil {
		s.log.Warn("the service failed its check at the term's end, so its jobs may not have finished", "error", err)
	}
	return err == nil
}

// probeByCommand passes if the health command exits with 0.
func (s *Supervisor) probeByCommand(ctx context.Context) error {
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reader.Close()
	output := make(chan string, 1)
	go func() {
		head, _ := io.ReadAll(io.LimitReader(reader, maxHealthOutput))
		output <- strings.TrimSpace(string(head))
		_, _ = io.Copy(io.Discard, reader)
	}()
	code, err := s.runCheck(ctx, writer)
	if _ = writer.Close(); err != nil || code == 0 {
		return err
	}
	select {
	case text := <-output:
		return fmt.Errorf("the health command exited with code %d: %s", code, text)
	case <-ctx.Done():
		return ctx.Err()
	}
}
