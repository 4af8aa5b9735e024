//go:build linux

package kvstore_test

import (
	"fmt"
	"os/exec"
	"path"
	"strings"
	"testing"

	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/store/storetest"
	"github.com/baton-ha/baton/internal/testenv"
)

func TestConformance(t *testing.T) {
	onEachServer(t, func(t *testing.T, kind string, _ testenv.Place) {
		storetest.Run(t, func(t *testing.T) storetest.Backend {
			// A restore must not disturb the tests that share a server.
			if strings.Contains(t.Name(), "restore") {
				return restorable[kind](t)
			}
			return byHand(t, kind, testenv.NewPlace(t, kind))
		})
	})
}

func backendAt(t *testing.T, url string) storetest.Backend {
	return storetest.Backend{Open: func() store.Driver { return open(t, url).Driver() }}
}

func byHand(t *testing.T, kind string, place testenv.Place) storetest.Backend {
	b := backendAt(t, place.URL())
	if kind == "redis" {
		server, hash := testenv.SharedRedis(t), place.Name+":records"
		b.DeleteRecord = func(group string) { server.Do("HDEL", hash, group) }
		b.OverwriteRecord = func(group, data string) { server.Do("HSET", hash, group, data) }
		b.ReadRecord = func(group string) string { return server.Do("HGET", hash, group) }
		return b
	}
	query, text := testenv.SharedPostgres(t).Query, "convert_from(data, 'UTF8')"
	if kind == "mysql" {
		query, text = testenv.SharedMariaDB(t).Query, "data"
	}
	run := func(statement, group string) string {
		return query(fmt.Sprintf("%s WHERE bucket = 'records' AND name = '%s'", strings.Replace(statement, "baton", place.Name+".baton", 1), group))
	}
	b.DeleteRecord = func(group string) { run("DELETE FROM baton", group) }
	b.OverwriteRecord = func(group, data string) { run("UPDATE baton SET data = '"+data+"'", group) }
	b.ReadRecord = func(group string) string { return run("SELECT "+text+" FROM baton", group) }
	return b
}

var restorable = map[string]func(t *testing.T) storetest.Backend{
	// The server starts again from a snapshot.
	"redis": func(t *testing.T) storetest.Backend {
		server := testenv.StartRedis(t)
		b := backendAt(t, "redis://"+server.Address)
		b.Backup = func() func() {
			server.Do("SAVE")
			return server.Restart
		}
		return b
	},
	// The database is dropped, and made anew from a dump.
	"postgres": func(t *testing.T) storetest.Backend {
		backup, folder := testenv.NewBackup(t, "postgres"), t.TempDir()
		server, database := testenv.SharedPostgres(t), path.Base(backup.URL)
		b := backendAt(t, backup.URL)
		b.Backup = func() func() {
			backup.Save(folder)
			return func() {
				server.Query("DROP DATABASE " + database + " WITH (FORCE)")
				server.Query("CREATE DATABASE " + database)
				backup.Restore(folder)
			}
		}
		return b
	},
	// The server is shut down, and its address passes to another that has loaded a dump.
	"mysql": func(t *testing.T) storetest.Backend {
		old, place := testenv.StartMariaDB(t), testenv.NewPlace(t, "mysql")
		old.Query("CREATE DATABASE " + place.Name)
		address := testenv.NewRelay(t, old.Address)
		b := backendAt(t, place.Via(address.Address))
		b.Backup = func() func() {
			dump, err := exec.Command("mariadb-dump", "--no-defaults", "--skip-ssl", "-h", "127.0.0.1", "-P", testenv.Port(old.Address), "-u", "root", "--compact", place.Name).Output()
			testenv.Must(t, err)
			return func() {
				old.Query("SHUTDOWN")
				testenv.Wait(t, "the server to hang up", func() bool { return address.Connections() == 0 })
				testenv.SharedMariaDB(t).Query("USE " + place.Name + ";\n" + string(dump))
				address.Redirect(place.Address)
			}
		}
		return b
	},
}
