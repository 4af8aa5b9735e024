package filestore

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// networkKinds are the statfs types of file systems that other hosts may share.
// FUSE is among them because nothing tells sshfs or GlusterFS from a local one.
var networkKinds = map[uint32]string{
	unix.NFS_SUPER_MAGIC:   "NFS",
	unix.SMB_SUPER_MAGIC:   "SMB",
	unix.SMB2_SUPER_MAGIC:  "SMB",
	unix.CIFS_SUPER_MAGIC:  "CIFS",
	unix.CEPH_SUPER_MAGIC:  "Ceph",
	unix.AFS_SUPER_MAGIC:   "AFS",
	unix.AFS_FS_MAGIC:      "AFS",
	unix.CODA_SUPER_MAGIC:  "Coda",
	unix.NCP_SUPER_MAGIC:   "NCP",
	unix.V9FS_MAGIC:        "9P",
	unix.OCFS2_SUPER_MAGIC: "OCFS2",
	unix.FUSE_SUPER_MAGIC:  "FUSE",
	0x01161970:             "GFS2",
	0x0bd00bd0:             "Lustre",
	0x47504653:             "GPFS",
	0x19830326:             "BeeGFS",
	0x786f4256:             "VirtualBox shared folder",
}

// networkFileSystem names the file system of path, unless it is local.
func networkFileSystem(path string) (string, error) {
	var info unix.Statfs_t
	err := unix.Statfs(path, &info)
	return networkKinds[uint32(info.Type)], err
}

// identity tells a file from its copies, or is empty. An inode's number alone is soon used again.
func identity(file *os.File) string {
	var info unix.Statx_t
	if unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_INO|unix.STATX_BTIME, &info) != nil {
		return ""
	}
	return fmt.Sprintf("%d-%d.%09d", info.Ino, info.Btime.Sec, info.Btime.Nsec)
}
