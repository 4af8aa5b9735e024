// Package durable writes files that outlast a power cut.
package durable

import (
	"errors"
	"os"
	"runtime"
	"slices"
)

// Create writes a line of data to a file that must not exist.
func Create(path string, data []byte, mode os.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(append(slices.Clip(data), '\n'))
	return errors.Join(err, file.Sync(), file.Close())
}

// SyncFolder makes the renames in a folder last. Windows has no means to.
func SyncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
