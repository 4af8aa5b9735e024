package fence

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/support/durable"
)

// markFile keeps a gate's mark across restarts. One process has it at a time.
type markFile struct {
	path string
	lock *flock.Flock
}

type storedMark struct {
	Token int64 `json:"token"`
}

func (m storedMark) Validate() error { return format.ValidateToken(m.Token) }

func openMarkFile(path string) (file markFile, mark int64, err error) {
	if path == "" {
		return file, 0, errors.New("the mark has no file; give a path on a disk that outlasts restarts")
	}
	file = markFile{path, flock.New(path + ".lock")}
	if locked, err := file.lock.TryLock(); err != nil {
		return file, 0, fmt.Errorf("lock the mark: %w; check that its folder exists and is writable", err)
	} else if !locked {
		return file, 0, fmt.Errorf("another gate is using %s; close it, or give this one its own file", path)
	}
	var stored storedMark
	data, err := os.ReadFile(path)
	if err == nil {
		err = format.Decode(path, data, &stored)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return file, 0, errors.Join(err, file.lock.Close())
	}
	return file, stored.Token, nil
}

func (f markFile) write(mark int64) error {
	pending := f.path + ".new"
	_ = os.Remove(pending) // A crash may have left it.
	if err := durable.Create(pending, format.Encode(storedMark{mark}), 0o600); err != nil {
		return err
	}
	return cmp.Or(os.Rename(pending, f.path), durable.SyncFolder(filepath.Dir(f.path)))
}
