//go:build linux

package testenv

import (
	"crypto/rand"
	"os"
	"strings"
	"sync"
	"testing"
)

var (
	sharing sync.Mutex
	shared  = make(map[string]any)
)

// share starts a server once, and keeps it until the package's tests have ended.
func share[T any](t testing.TB, name string, start func(testing.TB) T) T {
	t.Helper()
	NeedServer(t)
	sharing.Lock()
	defer sharing.Unlock()
	if shared[name] == nil {
		shared[name] = start(lasting{t})
	}
	return shared[name].(T)
}

// lasting lends a test to something that outlives it.
type lasting struct{ testing.TB }

func (lasting) Failed() bool { return false }

func (lasting) Cleanup(cleanUp func()) {
	mu.Lock()
	defer mu.Unlock()
	atExit = append(atExit, cleanUp)
}

func (l lasting) TempDir() string {
	folder, err := os.MkdirTemp(scratch, "")
	Must(l, err)
	return folder
}

// Place is an empty store on a shared server.
type Place struct {
	// Address is the server's.
	Address string
	// Name is the prefix, the schema or the database.
	Name string
	// form has ADDRESS in place of that.
	form string
}

// URL returns the store's.
func (p Place) URL() string { return p.Via(p.Address) }

// Via returns the URL that leads through another address, such as a relay's.
func (p Place) Via(address string) string {
	p.Kubeconfig(address)
	return strings.Replace(p.form, "ADDRESS", address, 1)
}

// ServerKinds are those that NewPlace takes, beside "zookeeper" and "etcd".
var ServerKinds = []string{"redis", "postgres", "mysql"}

// NewPlace returns a store that no other test uses.
func NewPlace(t testing.TB, kind string) Place {
	t.Helper()
	name := "t" + strings.ToLower(rand.Text()[:10])
	switch kind {
	case "kubernetes":
		return SharedKubernetes(t).Place()
	case "etcd":
		return SharedEtcd(t).Place()
	case "redis":
		return Place{SharedRedis(t).Address, name, "redis://ADDRESS?prefix=" + name}
	case "postgres":
		server := SharedPostgres(t)
		server.Query("CREATE SCHEMA " + name)
		return Place{server.Address, name, "postgres://baton@ADDRESS/postgres?schema=" + name}
	case "mysql":
		server := SharedMariaDB(t)
		server.Query("CREATE DATABASE " + name)
		return Place{server.Address, name, "mysql://root@ADDRESS/" + name}
	}
	chroot := Chroot()
	return Place{SharedZooKeeper(t).Address, chroot, "zk://ADDRESS" + chroot}
}

// SharedRedis returns a server that the tests of a package share. It syncs each write, as the others do.
func SharedRedis(t testing.TB) *Redis {
	t.Helper()
	server := *share(t, "redis", func(t testing.TB) *Redis { return StartRedis(t, "appendonly yes", "appendfsync always") })
	server.t = t
	return &server
}

// SharedPostgres returns a server that the tests of a package share.
func SharedPostgres(t testing.TB) *Postgres {
	t.Helper()
	return &Postgres{share(t, "postgres", func(t testing.TB) *Postgres { return StartPostgres(t, "-N", "200") }).Address, t}
}

// SharedMariaDB returns a server that the tests of a package share.
func SharedMariaDB(t testing.TB) *MariaDB {
	t.Helper()
	return &MariaDB{share(t, "mariadb", func(t testing.TB) *MariaDB { return StartMariaDB(t) }).Address, t}
}
