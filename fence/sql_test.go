//go:build linux

package fence_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/baton-ha/baton/fence"
	"github.com/baton-ha/baton/internal/testenv"
)

func TestSQL(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, db database) {
		// The first comes first, as it needs the table to be missing.
		for _, test := range []struct {
			name string
			run  func(*testing.T, database)
		}{
			{"members may create the table together", createTogether},
			{"resources are apart, and failed work is undone", basics},
			{"every isolation level refuses", isolationLevels},
			{"a term's transactions run side by side", sideBySide},
			{"a frozen transaction's locks are freed", frozenWithLocks},
			{"so are those of one frozen among its rows", frozenAmongRows},
			{"a deadlock does not end the fence", deadlock},
			{"nothing older commits after a raise", raceRaises},
			{"the manual's statements work", manual},
		} {
			t.Run(test.name, func(t *testing.T) { test.run(t, db) })
		}
	})
}

func (db database) fence(t *testing.T) *fence.SQL {
	f, err := db.open(testenv.Context(t), db.DB, t.Name())
	testenv.Must(t, err)
	return f
}

func setOwner(id string) func(*sql.Tx) error {
	return func(tx *sql.Tx) error {
		_, err := tx.Exec("UPDATE owner SET id = '" + id + "'") //nolint:gosec // The tests' own constants.
		return err
	}
}

func createTogether(t *testing.T, db database) {
	var members errgroup.Group
	for range 8 {
		members.Go(func() error {
			f, err := db.open(testenv.Context(t), db.DB, "together")
			if err != nil {
				return err
			}
			return f.Raise(testenv.Context(t), 1)
		})
	}
	testenv.Must(t, members.Wait())
}

func basics(t *testing.T, db database) {
	ctx, f := testenv.Context(t), db.fence(t)
	testenv.Must(t, f.Tx(ctx, 7, nil, setOwner("seven")))
	for _, name := range []string{strings.ToUpper(t.Name()), t.Name() + " ", "'; DROP TABLE owner; --"} {
		other, err := db.open(ctx, db.DB, name)
		testenv.Must(t, err)
		testenv.Must(t, other.Raise(ctx, 1))
	}
	failure := errors.New("no")
	err := f.Tx(ctx, 8, nil, func(tx *sql.Tx) error { return errors.Join(setOwner("eight")(tx), failure) })
	assertEqual(t, "that the work's error comes back", errors.Is(err, failure) && !errors.Is(err, fence.ErrStale), true)
	assertStale(t, f.Tx(ctx, 7, nil, setOwner("late")), 7, 8)
	assertEqual(t, "the owner", db.query(t, "SELECT id FROM owner"), "seven")
	for _, token := range []int64{0, -1, 1 << 53} {
		assertEqual(t, "that a false token is refused", strings.Contains(f.Raise(ctx, token).Error(), "not a fencing token"), true)
	}

	db.SetMaxOpenConns(1)
	defer db.SetMaxOpenConns(0)
	show := map[string]string{"pgx": "SHOW idle_in_transaction_session_timeout", "mysql": "SELECT concat(@@wait_timeout, @@net_write_timeout, @@autocommit)"}[db.driver]
	before := db.query(t, show)
	f.IdleTimeout = time.Minute
	testenv.Must(t, f.Tx(ctx, 8, nil, setOwner("eight")))
	assertEqual(t, "the connection's own timeout", db.query(t, show), before)
}

func isolationLevels(t *testing.T, db database) {
	ctx, f := testenv.Context(t), db.fence(t)
	db.exec(t, "UPDATE owner SET id = 'nobody'")
	for i, level := range []sql.IsolationLevel{sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable} {
		token := int64(10 * (i + 1))
		assertStale(t, f.Tx(ctx, token, &sql.TxOptions{Isolation: level}, func(tx *sql.Tx) error {
			return errors.Join(setOwner("late")(tx), f.Raise(ctx, token+1))
		}), token, token+1)
	}
	assertEqual(t, "the owner", db.query(t, "SELECT id FROM owner"), "nobody")
}

func sideBySide(t *testing.T, db database) {
	ctx, f := testenv.Context(t), db.fence(t)
	testenv.Must(t, f.Tx(ctx, 1, nil, func(*sql.Tx) error { return f.Tx(ctx, 1, nil, setOwner("inner")) }))
}

func frozenWithLocks(t *testing.T, db database) {
	ctx, former := testenv.Context(t), db.fence(t)
	former.IdleTimeout = time.Second
	assertStale(t, former.Tx(ctx, 1, nil, func(tx *sql.Tx) error {
		testenv.Must(t, setOwner("former")(tx))
		// This waits for the row until the server ends the idle transaction.
		testenv.Must(t, db.fence(t).Tx(ctx, 2, nil, setOwner("successor")))
		return nil
	}), 1, 2)
	assertEqual(t, "the owner", db.query(t, "SELECT id FROM owner"), "successor")
}

func frozenAmongRows(t *testing.T, db database) {
	ctx, cancel := context.WithTimeout(t.Context(), 40*time.Second)
	defer cancel()
	former := db.fence(t)
	former.IdleTimeout = time.Second
	many := map[string]string{"pgx": "generate_series(1, 1000) n", "mysql": "seq_1_to_1000"}[db.driver]
	assertStale(t, former.Tx(ctx, 1, nil, func(tx *sql.Tx) error {
		testenv.Must(t, setOwner("former")(tx))
		rows, err := tx.Query("SELECT repeat('x', 100000) FROM " + many) //nolint:gosec // The test's own constants.
		testenv.Must(t, err)
		defer rows.Close()
		testenv.Must(t, db.fence(t).Tx(ctx, 2, nil, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "UPDATE owner SET id = 'successor'")
			return err
		}))
		return rows.Err()
	}), 1, 2)
}

// deadlock has the former term repeat a statement that lost to its successor.
func deadlock(t *testing.T, db database) {
	ctx, f := testenv.Context(t), db.fence(t)
	db.exec(t, "CREATE TABLE other (n int)")
	db.exec(t, "INSERT INTO other VALUES (0), (0), (0), (0), (0)")
	if db.driver == "pgx" {
		// PostgreSQL refuses all statements after an error, whoever the victim is.
		assertStale(t, f.Tx(ctx, 1, nil, func(tx *sql.Tx) error {
			_, _ = tx.Exec("SELECT 1/0")
			return errors.Join(f.Tx(ctx, 2, nil, setOwner("successor")), setOwner("former")(tx))
		}), 1, 2)
	} else {
		assertStale(t, f.Tx(ctx, 1, nil, func(tx *sql.Tx) error {
			testenv.Must(t, setOwner("former")(tx))
			var successor errgroup.Group
			locked := make(chan struct{})
			successor.Go(func() error {
				return f.Tx(ctx, 2, nil, func(tx *sql.Tx) error {
					// Having changed more rows, this one is not the victim.
					_, err := tx.Exec("UPDATE other SET n = 2")
					close(locked)
					return errors.Join(err, setOwner("successor")(tx))
				})
			})
			testenv.Receive(t, "the successor's lock", locked)
			_, err := tx.Exec("UPDATE other SET n = 1")
			assertEqual(t, "that it was a deadlock", strings.Contains(fmt.Sprint(err), "Deadlock"), true)
			testenv.Must(t, successor.Wait())
			return setOwner("former")(tx)
		}), 1, 2)
	}
	assertEqual(t, "the owner", db.query(t, "SELECT id FROM owner"), "successor")
}

func raceRaises(t *testing.T, db database) {
	ctx, f := testenv.Context(t), db.fence(t)
	db.exec(t, "CREATE TABLE acts (n int)")
	db.SetMaxIdleConns(8)
	for token := int64(1); token <= 40; token++ {
		var writers sync.WaitGroup
		var commits atomic.Int32
		for range 4 {
			writers.Go(func() {
				var err error
				for i := 0; err == nil && i < 100_000; i++ {
					err = f.Tx(ctx, token, nil, func(tx *sql.Tx) error { _, err := tx.Exec("INSERT INTO acts VALUES (1)"); return err })
					commits.Add(1)
				}
				assertStale(t, err, token, token+1)
			})
		}
		testenv.Wait(t, "some commits", func() bool { return commits.Load() >= 4 })
		testenv.Must(t, f.Raise(ctx, token+1))
		count := db.query(t, "SELECT count(*) FROM acts")
		writers.Wait()
		assertEqual(t, "the number of acts after the raise", db.query(t, "SELECT count(*) FROM acts"), count)
	}
}

// manual runs a block of docs/guides/fencing.md, as a service in another language would.
func manual(t *testing.T, db database) {
	blocks := regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(testenv.ReadSource(t, "docs/guides/fencing.md"), -1)
	script := blocks[map[string]int{"pgx": 0, "mysql": 1}[db.driver]][1]
	db.exec(t, "DROP TABLE IF EXISTS baton_fence")
	conn, err := db.Conn(testenv.Context(t))
	testenv.Must(t, err)
	defer conn.Raw(func(any) error { return driver.ErrBadConn }) //nolint:errcheck // That discards its settings.
	for _, step := range []struct{ token, mark string }{{"5", "5"}, {"9", "9"}, {"7", "9"}} {
		var mark string
		for statement := range strings.SplitSeq(regexp.MustCompile(`--.*`).ReplaceAllString(strings.ReplaceAll(script, ":token", step.token), ""), ";") {
			if statement = strings.TrimSpace(statement); strings.HasPrefix(statement, "SELECT") {
				testenv.Must(t, conn.QueryRowContext(testenv.Context(t), statement).Scan(&mark))
			} else if statement != "" {
				_, err := conn.ExecContext(testenv.Context(t), statement)
				testenv.Must(t, err)
			}
		}
		assertEqual(t, "the mark", mark, step.mark)
	}
	f, err := db.open(testenv.Context(t), db.DB, "billing")
	testenv.Must(t, err)
	assertStale(t, f.Raise(testenv.Context(t), 8), 8, 9)
}
