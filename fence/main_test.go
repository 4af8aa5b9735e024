//go:build linux

package fence_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/baton-ha/baton/fence"
	"github.com/baton-ha/baton/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// database has a table "owner" of one row.
type database struct {
	*sql.DB
	driver, address string
	open            func(context.Context, *sql.DB, string) (*fence.SQL, error)
}

func onEachDatabase(t *testing.T, test func(*testing.T, database)) {
	t.Parallel()
	for driver, start := range map[string]func(*testing.T) database{
		"pgx": func(t *testing.T) database {
			return database{address: "postgres://baton@" + testenv.StartPostgres(t).Address + "/postgres", open: fence.Postgres}
		},
		"mysql": func(t *testing.T) database {
			return database{address: "root@tcp(" + testenv.StartMariaDB(t).Address + ")/test", open: fence.MySQL}
		},
	} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			db := start(t)
			var err error
			db.driver = driver
			db.DB, err = sql.Open(driver, db.address)
			testenv.Must(t, err)
			defer db.Close()
			db.exec(t, "CREATE TABLE owner (id varchar(20))")
			db.exec(t, "INSERT INTO owner VALUES ('nobody')")
			test(t, db)
		})
	}
}

func (db database) exec(t *testing.T, statement string) {
	t.Helper()
	_, err := db.Exec(statement)
	testenv.Must(t, err)
}

func (db database) query(t *testing.T, query string) (value string) {
	t.Helper()
	testenv.Must(t, db.QueryRow(query).Scan(&value))
	return value
}

func assertEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func assertStale(t *testing.T, err error, token, mark int64) {
	t.Helper()
	stale, ok := errors.AsType[*fence.StaleError](err)
	if !ok || !errors.Is(err, fence.ErrStale) || *stale != (fence.StaleError{Token: token, Mark: mark}) {
		t.Errorf("got %v, want %d refused for %d", err, token, mark)
	}
}
