//go:build linux || darwin

package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/baton-ha/baton"
	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/supervisor/guard"
)

// maxProgressOutput is far more than a number takes.
const maxProgressOutput = 256

// Accept runs the accept command. It has switched nothing on, so the end of the term may cut it short.
func (r Role) Accept(ctx context.Context, term *baton.Term) error {
	return r.runHook(ctx, r.Commands.Accept, Variables(r.Runner.Member(), term))
}

// Follow runs the on-follow hook.
func (r Role) Follow(ctx context.Context, id, address string, token int64) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.Hooks.Timeout)
	defer cancel()
	return r.runHook(ctx, r.Commands.OnFollow, append(Identity(r.Runner.Member()),
		"BATON_ACTIVE_ID="+id, "BATON_ACTIVE_ADDRESS="+address, "BATON_ACTIVE_TOKEN="+strconv.FormatInt(token, 10)))
}

// runHook is for a hook that the guard need not know of, because it makes nothing active.
func (r Role) runHook(ctx context.Context, script string, env []string) error {
	code, err := r.runChild(ctx, script, env, os.Stderr, os.Stderr)
	end := guard.ExitStatus{Code: code, TimedOut: errors.Is(err, context.DeadlineExceeded), Asked: ctx.Err() != nil && err != nil}
	if err != nil && !end.Asked {
		end.Failure = err.Error()
	}
	return end.HookError(r.Hooks.Timeout)
}

// Progress returns the number that the progress command prints.
func (r Role) Progress(ctx context.Context) (int64, error) {
	code, output, err := r.capture(ctx, r.Commands.Progress, maxProgressOutput, os.Stderr)
	if err != nil {
		return 0, err
	} else if code != 0 {
		return 0, format.Storable(fmt.Sprint("its command exited with code ", code))
	}
	value, err := strconv.ParseInt(strings.TrimPrefix(output, "\ufeff"), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%w, but %.60q", format.Storable("its command must print one whole number below 2^63"), output)
	}
	return value, nil
}

// capture runs a script, and returns the start of its output. That has its stderr too, unless a file is given for it.
func (r Role) capture(ctx context.Context, script string, limit int64, stderr *os.File) (code int, output string, err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return 0, "", err
	}
	defer reader.Close()
	if stderr == nil {
		stderr = writer
	}
	head := make(chan []byte, 1)
	go func() {
		text, _ := io.ReadAll(io.LimitReader(reader, limit))
		head <- text
		_, _ = io.Copy(io.Discard, reader)
	}()
	code, err = r.runChild(ctx, script, Identity(r.Runner.Member()), writer, stderr)
	if _ = writer.Close(); err != nil {
		return 0, "", err
	}
	select {
	case text := <-head:
		return code, strings.TrimSpace(string(text)), nil
	case <-ctx.Done():
		return 0, "", ctx.Err()
	}
}
