//go:build linux || darwin

package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/baton-ha/baton/internal/support/retry"
)

const (
	pollInterval = 5 * time.Millisecond
	// reactionTime is how long a postmaster may take to act on a signal, and standbys to take the last of the log.
	reactionTime = time.Second
	// killTime is when a postmaster has killed the children that ignored an immediate stop.
	killTime = 6 * time.Second
	// maxLog is the size at which the server's log is rotated.
	maxLog = 64 << 20
	// noProcess is above any process ID.
	noProcess = "2147483647"
)

// postmaster returns the lines of the server's lock file, and whether that server is running.
func (s *Server) postmaster() (lines []string, running bool) {
	text, _ := os.ReadFile(filepath.Join(s.Dir, "postmaster.pid")) // Without the file there is no server.
	lines = strings.Split(string(text), "\n")
	pid, err := strconv.Atoi(strings.TrimSpace(lines[0]))
	// The number is negative in single-user mode.
	return lines, err == nil && serves(max(pid, -pid), s.Dir)
}

// Running reports whether there is a postmaster. It may be frozen, or not take connections.
func (s *Server) Running() bool {
	_, running := s.postmaster()
	return running
}

func (s *Server) stopping() bool {
	const statusLine = 7
	lines, _ := s.postmaster()
	return len(lines) > statusLine && strings.TrimSpace(lines[statusLine]) == "stopping"
}

// LogFile returns where the server's stderr goes.
func (s *Server) LogFile() string { return s.own("server.log") }

// LastFailure returns the last fatal error near the end of the server's log. Other lines may quote users' statements.
func (s *Server) LastFailure() (last string) {
	file, err := os.Open(s.LogFile())
	if err != nil {
		return ""
	}
	defer file.Close()
	for line := range strings.Lines(tail(file, maxOutput)) {
		if strings.Contains(line, "FATAL:") || strings.Contains(line, "PANIC:") {
			last = strings.TrimSpace(line)
		}
	}
	return last
}

// RotateLog bounds the log. The server keeps its file open, so that is copied and then emptied.
func (s *Server) RotateLog() error {
	if info, err := os.Stat(s.LogFile()); err != nil || info.Size() < maxLog {
		return nil // There is no log yet.
	}
	current, err := os.OpenFile(s.LogFile(), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer current.Close()
	old, err := os.OpenFile(s.LogFile()+".1", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(old, current)
	return errors.Join(err, old.Close(), current.Truncate(0))
}

// StartAsStandby makes the next start a standby's, whoever makes it. A running primary pays no heed.
func (s *Server) StartAsStandby() error {
	if path := filepath.Join(s.Dir, standbySignal); !exists(path) {
		return s.writeDurably(path, "")
	}
	return nil
}

// Start starts the server as a standby, detached from this process. It does not wait until that takes connections.
func (s *Server) Start(ctx context.Context, role Replication) error {
	control, err := s.Control(ctx)
	if err != nil {
		return err
	}
	settings, err := s.CheckSettings()
	if err != nil {
		return err
	}
	if err := errors.Join(s.admitPeers(settings), s.Configure(role), s.unsetPromoted(), s.disownLockFile()); err != nil {
		return err
	}
	var options []string
	for _, option := range s.pinned(settings, control) {
		options = append(options, "-c", "'"+strings.ReplaceAll(option, "'", `'\''`)+"'")
	}
	// Killing pg_ctl would leave it open whether a server is on its way.
	if _, err := s.run(context.WithoutCancel(ctx), "pg_ctl", "start", "--no-wait", "-D", s.Dir, "-l", s.LogFile(), "-o", strings.Join(options, " ")); err != nil {
		return err
	}
	if !await(context.WithoutCancel(ctx), 2*reactionTime, s.Running) {
		return errors.New("the server has exited")
	}
	return nil
}

// Reconfigure is Session.Apply for a server that takes no connections.
func (s *Server) Reconfigure(ctx context.Context, role Replication) error {
	if err := s.Configure(role); err != nil {
		return err
	}
	_, err := s.run(ctx, "pg_ctl", "reload", "-D", s.Dir)
	return err
}

// disownLockFile is for a crashed server whose process ID has gone to another process, which PostgreSQL would take
// for a live server. The file stays, as its other lines keep a new server from starting beside the old one's backends.
func (s *Server) disownLockFile() error {
	lines, running := s.postmaster()
	if running || len(lines) < 2 {
		return nil
	}
	lines[0] = noProcess
	return s.write(filepath.Join(s.Dir, "postmaster.pid"), strings.Join(lines, "\n"))
}

func await(ctx context.Context, limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); !done(); {
		if time.Now().After(deadline) || !retry.Sleep(ctx, pollInterval) {
			return false
		}
	}
	return true
}

// Stop stops the server, if it is running. A fast stop ends all sessions at once, and then sends
// the standbys the rest of the log. If that hangs, or takes longer than patience, an immediate one follows.
func (s *Server) Stop(ctx context.Context, patience time.Duration) error {
	stopped := func() bool { return !s.Running() }
	request := func(mode string) error {
		if stopped() {
			return nil
		}
		_, err := s.run(ctx, "pg_ctl", "stop", "--no-wait", "-D", s.Dir, "-m", mode)
		return err
	}
	err := request("fast")
	responds := await(ctx, reactionTime, func() bool { return stopped() || s.stopping() })
	for deadline := time.Now().Add(patience); responds && !await(ctx, reactionTime/4, stopped) && ctx.Err() == nil && time.Now().Before(deadline); {
		// After its last checkpoint, a primary waits only for standbys. A frozen one never answers.
		if control, err := s.Control(ctx); err == nil && control.ShutDown {
			await(ctx, reactionTime, stopped)
			break
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err = errors.Join(err, request("immediate"))
	if !await(ctx, map[bool]time.Duration{true: killTime, false: reactionTime}[responds], stopped) {
		return errors.Join(fmt.Errorf("the server on %s ignores an immediate stop; it may be frozen", s.Dir), err)
	}
	return nil
}

// The server's own word on its role would miss a promotion that is under way. This file
// is there from before a promotion until the server has stopped.
func (s *Server) promotedFile() string { return s.private("promoted") }

// SetPromoted says that the server is about to be promoted.
func (s *Server) SetPromoted() error { return s.writeDurably(s.promotedFile(), "") }

// unsetPromoted is for a server that has stopped. With neither file, the folder would look like one that somebody else has run as a primary.
func (s *Server) unsetPromoted() error {
	if err := s.StartAsStandby(); err != nil {
		return err
	}
	return os.RemoveAll(s.promotedFile())
}

// Promoted reports whether the server may be a primary.
func (s *Server) Promoted() bool { return exists(s.promotedFile()) }

// Demote stops the server if it may be a primary, and leaves a standby alone. It needs no Open.
func (s *Server) Demote(ctx context.Context, patience time.Duration) error {
	if !s.Promoted() {
		return nil
	}
	// The guard of a killed member may still be at it when the next member has promoted the server again.
	lock := flock.New(s.private("demotion.lock"))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, pollInterval); err != nil || !s.Promoted() {
		return err
	}
	if err := s.Stop(ctx, patience); err != nil {
		return err
	}
	return s.unsetPromoted()
}
