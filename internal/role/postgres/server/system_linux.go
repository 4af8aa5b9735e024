package server

import (
	"errors"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// scratchFile is in memory, so that a full disk cannot keep a primary from being stopped.
func scratchFile() (*os.File, error) {
	descriptor, err := unix.MemfdCreate("output", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(descriptor), "output"), nil
}

// serves reports whether a process is a server of the data folder. After a crash, its number may be any other's.
func serves(pid int, dir string) bool {
	process := "/proc/" + strconv.Itoa(pid)
	working, err := os.Stat(process + "/cwd")
	if errors.Is(err, os.ErrPermission) {
		// The server may have capabilities that this process lacks.
		info, err := os.Stat(process)
		return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
	}
	folder, folderErr := os.Stat(dir)
	return err == nil && folderErr == nil && os.SameFile(working, folder) && pid != os.Getpid()
}
