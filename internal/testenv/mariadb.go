//go:build linux

package testenv

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// MariaDB is a server whose user "root" needs no password, and whose database "test" is empty.
type MariaDB struct {
	Address string
	t       testing.TB
}

// StartMariaDB starts a server for one test.
func StartMariaDB(t testing.TB, settings ...string) *MariaDB {
	t.Helper()
	NeedServer(t)
	data, owner := unprivilegedFolder(t)
	command := func(program string, args ...string) *exec.Cmd {
		// A server that starts deletes all temporary tables in its tmpdir, those of other servers too.
		common := []string{"--no-defaults", "--datadir=" + data, "--tmpdir=" + data, "--innodb-log-file-size=4M", "--innodb-buffer-pool-size=32M"}
		cmd := exec.Command(program, append(common, args...)...)
		cmd.Dir, cmd.SysProcAttr = data, &syscall.SysProcAttr{Setsid: true, Credential: owner}
		return cmd
	}
	if out, err := command("mariadb-install-db", "--auth-root-authentication-method=normal").CombinedOutput(); err != nil {
		t.Fatalf("set up MariaDB, which make test installs: %v\n%s", err, out)
	}
	address := FreeAddress(t)
	server := Start(t, command("/usr/sbin/mariadbd", append([]string{"--bind-address=127.0.0.1", "--port=" + Port(address), "--socket=" + data + "/socket"}, settings...)...))
	Wait(t, "MariaDB", func() bool { return strings.Contains(server.Stderr(), "ready for connections") })
	return &MariaDB{address, t}
}

// Galera returns the settings that make a server a Galera cluster of one.
func Galera(t testing.TB) []string {
	t.Helper()
	return []string{
		"--wsrep-on", "--wsrep-provider=/usr/lib/galera/libgalera_smm.so", "--wsrep-cluster-address=gcomm://", "--binlog-format=ROW",
		"--wsrep-node-address=127.0.0.1", "--wsrep-provider-options=gcache.size=4M;gmcast.listen_addr=tcp://" + FreeAddress(t),
	}
}

// Follow makes m a replica of the server at the address, which must have a binary log and another ID.
func (m *MariaDB) Follow(address string) {
	m.t.Helper()
	m.Query("CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = " + Port(address) + ", MASTER_USER = 'root', MASTER_USE_GTID = slave_pos; START SLAVE")
	Wait(m.t, "the replication", func() bool { return strings.HasSuffix(m.Query("SHOW STATUS LIKE 'Slave_running'"), "ON") })
}

// Query returns a statement's rows, a line each.
func (m *MariaDB) Query(sql string) string {
	m.t.Helper()
	return output(m.t, exec.Command("mariadb", "--no-defaults", "--skip-ssl", "-NBr", "-h", "127.0.0.1", "-P", Port(m.Address), "-u", "root", "-e", sql))
}
