//go:build linux || darwin

package supervisor

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/baton-ha/baton/internal/supervisor/guard"
)

// FindCommand checks that a command can be started. A standby would otherwise
// find out only when it is needed.
func FindCommand(args []string) (guard.Command, error) {
	path, err := exec.LookPath(args[0])
	switch {
	case err == nil:
		return guard.Command{Path: path, Args: args}, checkInterpreter(path)
	case errors.Is(err, exec.ErrDot):
		return guard.Command{}, fmt.Errorf("the command %q is in the working directory; write it as %q", args[0], "./"+args[0])
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		if name, _, spaced := strings.Cut(args[0], " "); spaced {
			return guard.Command{}, fmt.Errorf("the command %q (and what follows it) was given as one word; drop the quotes, or run it with sh -c", name)
		}
		return guard.Command{}, fmt.Errorf("the command %q was not found; check its spelling and PATH, or give its full path", args[0])
	}
	return guard.Command{}, fmt.Errorf("the command %q is not an executable file; check the path, or use chmod +x", args[0])
}

func checkInterpreter(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return nil // A program may be executable without being readable.
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 512))
	line, _, _ := strings.Cut(string(head), "\n")
	if strings.HasPrefix(line, "\ufeff#!") {
		return fmt.Errorf("the script %q starts with a byte order mark, which hides its #! line; save it without one", path)
	}
	words := strings.Fields(strings.TrimPrefix(line, "#!"))
	switch {
	case !strings.HasPrefix(line, "#!") && bytes.IndexByte(head, 0) >= 0:
		return nil
	case !strings.HasPrefix(line, "#!") || len(words) == 0:
		return fmt.Errorf("the script %q has no #! line; add one, such as #!/bin/sh", path)
	case strings.HasSuffix(line, "\r"):
		return fmt.Errorf("the script %q has Windows line endings, which break its #! line; save it with LF endings", path)
	}
	if filepath.Base(words[0]) == "env" && len(words) == 2 && words[1][0] != '-' {
		words = words[1:]
	}
	if _, err := exec.LookPath(words[0]); err != nil {
		return fmt.Errorf("the script %q needs %q, which is not there; install it, or correct the #! line", path, words[0])
	}
	return nil
}
