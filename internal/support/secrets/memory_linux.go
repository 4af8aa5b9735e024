package secrets

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// ProtectMemory closes this process's memory, variables and open files to all who
// lack CAP_SYS_PTRACE, its own user too. The programs that it starts are not affected.
//
// Under hidepid it also hides the process, and /proc/self/comm becomes root's.
func ProtectMemory() error {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("keep the store's password from other processes: %w; allow prctl in the sandbox", err)
	}
	return nil
}
