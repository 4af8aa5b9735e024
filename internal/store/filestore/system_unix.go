//go:build linux || darwin

package filestore

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

var errReadOnly, errNotFolder, errIsFolder error = unix.EROFS, unix.ENOTDIR, unix.EISDIR

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
