//go:build linux || darwin

package crontab

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/baton-ha/baton/internal/store/storeurl"
)

// NotRead is in the warning of a file that is skipped, which quotes nothing of it.
const NotRead = " is not read, because "

// maxFiles is far above any real folder.
const maxFiles = 2 * maxJobs

var (
	// fileName is Debian's rule, which leaves out the copies that editors and package managers make.
	fileName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	// leftover matches the names that nobody expects to be read.
	leftover = regexp.MustCompile(`^[.#]|~$|\.(dpkg-|ucf-|rpm)[a-z]+$`)
)

// Read reads files, and the files in folders, as one table. Each has its own variables.
func Read(paths []string, options Options) (Table, error) {
	r := reader{parser: newParser(options), seen: make(map[any]string)}
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case err != nil:
			err = fmt.Errorf("%w; check the path and its permissions", err)
		case info.IsDir():
			err = r.readFolder(path)
		case options.Again && !info.Mode().IsRegular():
			// A pipe would now look empty, or never end.
			err = fmt.Errorf("%s is not a regular file, so it cannot be read again; restart the member", path)
		default:
			err = r.readFile(path, info)
		}
		if err != nil {
			return Table{}, err
		}
	}
	return r.Table, nil
}

type reader struct {
	*parser
	// seen has the path of each file, by its device and inode.
	seen map[any]string
}

func (r reader) readFolder(folder string) error {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return fmt.Errorf("%w; check the folder's permissions", err)
	}
	if len(entries) > maxFiles {
		return fmt.Errorf("%s has more than %d files; check the path", folder, maxFiles)
	}
	for _, entry := range entries {
		if leftover.MatchString(entry.Name()) {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		info, err := os.Stat(path)
		var skipped string
		switch {
		case !fileName.MatchString(entry.Name()):
			skipped = "its name has more than letters, digits, '_' and '-'; rename it, or give it a --crontab of its own"
		case os.IsNotExist(err):
			skipped = "it is a link to nothing; correct it, or remove it"
		case err != nil:
			return fmt.Errorf("%w; check its permissions", err)
		case !info.Mode().IsRegular():
			skipped = "it is not a regular file; give a folder a --crontab of its own"
		case r.System && os.Geteuid() == 0 && (info.Sys().(*syscall.Stat_t).Uid != 0 || info.Mode()&0o022 != 0):
			skipped = "others than root can write to it, and so could run jobs as root; use chown root and chmod go-w"
		}
		if skipped != "" {
			r.Warnings = append(r.Warnings, path+NotRead+skipped)
		} else if err := r.readFile(path, info); err != nil {
			return err
		}
	}
	return nil
}

func (r reader) readFile(path string, info os.FileInfo) error {
	stat := info.Sys().(*syscall.Stat_t)
	id := [2]any{stat.Dev, stat.Ino}
	if first, twice := r.seen[id]; twice {
		return fmt.Errorf("%s and %s are the same file, whose jobs would run twice; keep one", first, path)
	}
	r.seen[id] = path
	text, err := storeurl.ReadText(path)
	if err != nil {
		return err
	}
	if err := r.parse(path, text); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
