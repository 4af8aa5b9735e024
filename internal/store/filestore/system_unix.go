//go:build linux || darwin

package filestore

import "golang.org/x/sys/unix"

var errReadOnly, errNotFolder, errIsFolder error = unix.EROFS, unix.ENOTDIR, unix.EISDIR
