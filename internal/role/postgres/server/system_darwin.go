package server

import (
	"os"

	"golang.org/x/sys/unix"
)

func scratchFile() (*os.File, error) {
	file, err := os.CreateTemp("", "baton-output-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// serves reports whether a process is a server. After a crash, its number may be any other's.
func serves(pid int, _ string) bool {
	const zombie = 5
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err == nil && unix.ByteSliceToString(info.Proc.P_comm[:]) == "postgres" && info.Proc.P_stat != zombie
}
