//go:build linux

package rig

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// StartMariaDB starts a server for one test, and returns its address. The user
// "root" needs no password, and the database "test" is empty.
func StartMariaDB(t testing.TB) string {
	t.Helper()
	NeedServer(t)
	data, owner := unprivilegedFolder(t)
	command := func(program string, args ...string) *exec.Cmd {
		common := []string{"--no-defaults", "--datadir=" + data, "--innodb-log-file-size=4M", "--innodb-buffer-pool-size=32M"}
		cmd := exec.Command(program, append(common, args...)...)
		cmd.Dir, cmd.SysProcAttr = data, &syscall.SysProcAttr{Setsid: true, Credential: owner}
		return cmd
	}
	if out, err := command("mariadb-install-db", "--auth-root-authentication-method=normal").CombinedOutput(); err != nil {
		t.Fatalf("set up MariaDB, which make test installs: %v\n%s", err, out)
	}
	address := FreeAddress(t)
	server := Start(t, command("/usr/sbin/mariadbd", "--bind-address=127.0.0.1", "--port="+Port(address), "--socket="+data+"/socket"))
	Wait(t, "MariaDB", func() bool { return strings.Contains(server.Stderr(), "ready for connections") })
	return address
}
