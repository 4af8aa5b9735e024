//go:build linux || darwin

package supervise

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/baton-ha/baton/internal/proc"
)

// maxHealthOutput is how much of a failed check's output is logged.
const maxHealthOutput = 256

// checkCommand returns a channel that is closed if the running command turns unhealthy.
func (s *Supervisor) checkCommand(ctx context.Context) (sick <-chan struct{}, stop func()) {
	check := s.config.Member.Health
	if check.Probe == nil || s.config.Command.none() {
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

// probeByCommand passes if the health command exits with 0.
func (s *Supervisor) probeByCommand(ctx context.Context) error {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reader.Close()
	command := shell(s.config.HealthCommand)
	s.forking.Lock()
	child, err := s.reaper.Start(proc.Spec{
		Path: command.Path, Args: command.Args, Env: withVariables(s.config.Env, s.identity()...), Files: []*os.File{null, writer, writer},
	})
	s.forking.Unlock()
	_ = writer.Close()
	if err != nil {
		return err
	}
	output := make(chan string, 1)
	go func() {
		head, _ := io.ReadAll(io.LimitReader(reader, maxHealthOutput))
		output <- strings.TrimSpace(string(head))
		_, _ = io.Copy(io.Discard, reader)
	}()
	select {
	case <-child.Exited:
	case <-ctx.Done():
		child.SignalGroup(syscall.SIGKILL)
		return ctx.Err()
	}
	if child.ExitCode() == 0 {
		return nil
	}
	select {
	case text := <-output:
		return fmt.Errorf("the health command exited with code %d: %s", child.ExitCode(), text)
	case <-ctx.Done():
		return ctx.Err()
	}
}
