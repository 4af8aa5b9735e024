package filestore

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// networkFileSystem names the file system of path, unless it is local.
func networkFileSystem(path string) (string, error) {
	var info unix.Statfs_t
	if err := unix.Statfs(path, &info); err != nil || info.Flags&unix.MNT_LOCAL != 0 {
		return "", err
	}
	return unix.ByteSliceToString(info.Fstypename[:]), nil
}

// identity tells a file from its copies, or is empty. APFS never uses an inode's number again.
func identity(file *os.File) string {
	var info unix.Stat_t
	if unix.Fstat(int(file.Fd()), &info) != nil {
		return ""
	}
	return fmt.Sprint(info.Ino)
}
