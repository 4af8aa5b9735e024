package filestore

import "golang.org/x/sys/unix"

// networkFileSystem names the file system of path, unless it is local.
func networkFileSystem(path string) (string, error) {
	var info unix.Statfs_t
	if err := unix.Statfs(path, &info); err != nil || info.Flags&unix.MNT_LOCAL != 0 {
		return "", err
	}
	return unix.ByteSliceToString(info.Fstypename[:]), nil
}
