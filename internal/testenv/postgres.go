//go:build linux

package testenv

import (
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// Postgres is a PostgreSQL server whose user "baton" needs no password.
type Postgres struct {
	Address string
	t       testing.TB
}

// StartPostgres starts an empty server for one test.
func StartPostgres(t testing.TB, settings ...string) *Postgres {
	t.Helper()
	return startPostgres(t, settings, "initdb", "--no-sync", "--auth=trust", "--username=baton", "--encoding=UTF8", "--locale=C")
}

// StartStandby starts a server that follows p, which it reaches at the given address.
func (p *Postgres) StartStandby(address string, settings ...string) *Postgres {
	p.t.Helper()
	return startPostgres(p.t, settings, "pg_basebackup", "--no-sync", "--checkpoint=fast", "-R", "-h", "127.0.0.1", "-p", Port(address), "-U", "baton")
}

func startPostgres(t testing.TB, settings []string, setUp ...string) *Postgres {
	t.Helper()
	NeedServer(t)
	folders, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(folders) == 0 {
		t.Fatal("PostgreSQL is missing; make test installs it")
	}
	bin := filepath.Dir(folders[len(folders)-1])
	data, owner := unprivilegedFolder(t)
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, name), append(args, "-D", data)...)
		cmd.Dir, cmd.SysProcAttr = data, &syscall.SysProcAttr{Setsid: true, Credential: owner}
		return cmd
	}
	output(t, command(setUp[0], setUp[1:]...))
	p := &Postgres{Address: FreeAddress(t), t: t}
	server := Start(t, command("postgres", append([]string{"-h", "127.0.0.1", "-p", Port(p.Address), "-k", ""}, settings...)...))
	// Unlike a kill, this ends its other processes too.
	t.Cleanup(func() {
		server.Signal(syscall.SIGQUIT)
		server.ExitCode()
	})
	Wait(t, "PostgreSQL", func() bool { return p.psql("SELECT 1").Run() == nil })
	return p
}

// unprivilegedFolder returns a folder for a server that refuses to run as root, and who should run it.
func unprivilegedFolder(t testing.TB) (string, *syscall.Credential) {
	folder, err := os.MkdirTemp("", "baton-server-") //nolint:usetesting // Other users cannot enter a test's own folder.
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	if os.Geteuid() != 0 {
		return folder, nil
	}
	nobody, err := user.Lookup("nobody")
	Must(t, err)
	uid, _ := strconv.ParseUint(nobody.Uid, 10, 32)
	gid, _ := strconv.ParseUint(nobody.Gid, 10, 32)
	Must(t, os.Chown(folder, int(uid), int(gid)))
	return folder, &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
}

// Env returns the variables that lead psql to the server.
func (p *Postgres) Env() []string {
	return []string{"PGHOST=127.0.0.1", "PGPORT=" + Port(p.Address), "PGUSER=baton", "PGDATABASE=postgres"}
}

func (p *Postgres) psql(sql string) *exec.Cmd {
	cmd := exec.Command("psql", "-XAtqc", sql)
	cmd.Env = append(os.Environ(), p.Env()...)
	return cmd
}

// Query returns a statement's rows, a line each.
func (p *Postgres) Query(sql string) string {
	p.t.Helper()
	return output(p.t, p.psql(sql))
}

// Secure turns on TLS with a certificate and its key, and replaces pg_hba.conf.
func (p *Postgres) Secure(identity string, rules ...string) {
	p.t.Helper()
	folder := p.Query("SHOW data_directory")
	// The server takes only a key that it owns.
	p.Query("COPY (SELECT WHERE false) TO PROGRAM 'install -m 600 " + identity + " server.key && cp server.key server.crt'")
	Must(p.t, os.WriteFile(filepath.Join(folder, "pg_hba.conf"), []byte(strings.Join(rules, "\n")+"\n"), 0o600))
	p.Query("ALTER SYSTEM SET ssl = on")
	p.Query("SELECT pg_reload_conf()")
	Wait(p.t, "TLS", func() bool { return p.Query("SHOW ssl") == "on" })
}
