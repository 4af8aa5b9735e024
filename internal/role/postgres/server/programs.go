//go:build linux || darwin

// Package server drives one PostgreSQL server and its data folder. It decides nothing about the group.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/baton-ha/baton/internal/supervisor/proc"
)

// The major versions of PostgreSQL that baton runs.
const oldestVersion, newestVersion = 14, 18

// maxOutput is how much of the end of a program's output is kept.
const maxOutput = 8 << 10

// Programs runs those of one installation of PostgreSQL.
type Programs struct {
	Dir string
	Env []string
	// StartChild must be set once the process reaps all its children, which os/exec cannot bear.
	StartChild func(proc.Spec) (*proc.Child, error)
}

// overriding are the variables that would send PostgreSQL's programs to another server, or log them in as another user.
var overriding = []string{
	"PGDATA", "PGHOSTADDR", "PGSERVICE", "PGPASSWORD", "PGPASSFILE", "PGOPTIONS", "PGAPPNAME", "PGTARGETSESSIONATTRS",
}

// FindPrograms checks the installation in dir. If that is empty, it looks for one that fits the data folder.
func FindPrograms(ctx context.Context, dir, dataDir string, env []string) (*Programs, error) {
	text, _ := os.ReadFile(filepath.Join(dataDir, "PG_VERSION")) // An empty folder fits any version.
	needed := strings.TrimSpace(string(text))
	if dir == "" {
		if dir = defaultPrograms(needed); dir == "" {
			return nil, errors.New("PostgreSQL's programs were not found; install the server, or give the folder of pg_ctl as --bin-dir")
		}
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	p := &Programs{Dir: dir, Env: slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(overriding, name)
	})}
	for _, name := range []string{"postgres", "pg_ctl", "initdb", "pg_basebackup", "pg_rewind", "pg_controldata"} {
		if _, err := exec.LookPath(p.Path(name)); err != nil {
			return nil, fmt.Errorf("%s has no program %s; give the folder of PostgreSQL's server programs as --bin-dir", dir, name)
		}
	}
	output, err := p.run(ctx, "postgres", "--version")
	if err != nil {
		return nil, err
	}
	found := strings.TrimPrefix(regexp.MustCompile(`\) \d+`).FindString(output), ") ")
	if major, _ := strconv.Atoi(found); major < oldestVersion || major > newestVersion {
		return nil, fmt.Errorf("%s has %.60q; baton runs PostgreSQL %d to %d, so give the folder of one of those as --bin-dir", dir, output, oldestVersion, newestVersion)
	}
	if needed != "" && needed != found {
		return nil, fmt.Errorf("%s is of PostgreSQL %.10s, but %s has version %s; give the matching --bin-dir", dataDir, needed, dir, found)
	}
	return p, nil
}

func defaultPrograms(version string) string {
	// Debian and Red Hat keep the server's programs off the PATH.
	version = cmp.Or(version, "[1-9][0-9]")
	debian, _ := filepath.Glob("/usr/lib/postgresql/" + version + "/bin/pg_ctl")
	redHat, _ := filepath.Glob("/usr/pgsql-" + version + "/bin/pg_ctl")
	found := append(redHat, debian...)
	if path, err := exec.LookPath("pg_ctl"); err == nil {
		if path, err = filepath.EvalSymlinks(path); err == nil {
			found = append(found, path)
		}
	}
	if len(found) == 0 {
		return ""
	}
	return filepath.Dir(found[len(found)-1])
}

// Path returns that of a program.
func (p *Programs) Path(name string) string { return filepath.Join(p.Dir, name) }

func (p *Programs) run(ctx context.Context, name string, args ...string) (string, error) {
	return p.runWith(ctx, nil, name, args...)
}

// runWith waits for a program, and kills it if ctx ends or this process dies. Its output goes
// to a file: a pipe would stay open for as long as a server that it has started.
func (p *Programs) runWith(ctx context.Context, env []string, name string, args ...string) (string, error) {
	output, err := scratchFile()
	if err != nil {
		return "", err
	}
	defer output.Close()
	code, err := p.wait(ctx, proc.Spec{Path: p.Path(name), Args: append([]string{p.Path(name)}, args...), Env: append(env, p.Env...)}, output)
	text := tail(output, maxOutput)
	if err == nil && code != 0 {
		err = fmt.Errorf("%s exited with code %d: %s", name, code, text)
	}
	return text, err
}

func (p *Programs) wait(ctx context.Context, spec proc.Spec, output *os.File) (code int, err error) {
	if p.StartChild == nil {
		command := exec.CommandContext(ctx, spec.Path, spec.Args[1:]...)
		command.Env, command.Stdout, command.Stderr = spec.Env, output, output
		if err = command.Run(); ctx.Err() == nil && errors.As(err, new(*exec.ExitError)) {
			return command.ProcessState.ExitCode(), nil
		}
		return 0, err
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	// The child is killed when this thread ends, which must mean that the member has.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	spec.Files, spec.ParentDeath = []*os.File{null, output, output}, syscall.SIGKILL
	child, err := p.StartChild(spec)
	if err != nil {
		return 0, err
	}
	select {
	case <-child.Exited:
		return child.Code, nil
	case <-ctx.Done():
		child.SignalGroup(syscall.SIGKILL)
		<-child.Exited
		return 0, context.Cause(ctx)
	}
}

// tail returns the end of a file.
func tail(file *os.File, limit int64) string {
	size, _ := file.Seek(0, io.SeekEnd)
	text, _ := io.ReadAll(io.NewSectionReader(file, max(size-limit, 0), limit)) // It only explains a failure.
	return strings.TrimSpace(string(text))
}
