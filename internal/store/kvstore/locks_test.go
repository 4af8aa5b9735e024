//go:build linux

package kvstore_test

import (
	"database/sql"
	"fmt"
	"strconv"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/baton-ha/baton/internal/format"
	"github.com/baton-ha/baton/internal/store"
	"github.com/baton-ha/baton/internal/testenv"
)

// sqlServers say how an operator connects, and counts the statements that wait for the operator's locks.
var sqlServers = map[string]struct{ driver, source, waiting string }{
	"postgres": {"pgx", "postgres://baton@%s/postgres?search_path=%s", "SELECT count(*) FROM pg_locks WHERE pg_backend_pid() = ANY (pg_blocking_pids(pid))"},
	"mysql":    {"mysql", "root@tcp(%s)/%s", "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID() AND time_ms > 100 AND info LIKE '%g:cron%'"},
}

// onEachSQLServer gives the test a way to leave a statement's transaction open.
func onEachSQLServer(t *testing.T, test func(t *testing.T, kind string, place testenv.Place, begin func(statement string) *sql.Tx)) {
	t.Parallel()
	for kind, server := range sqlServers {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			place := testenv.NewPlace(t, kind)
			pool, err := sql.Open(server.driver, fmt.Sprintf(server.source, place.Address, place.Name))
			testenv.Must(t, err)
			defer pool.Close()
			test(t, kind, place, func(statement string) *sql.Tx {
				operator, err := pool.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelReadCommitted})
				testenv.Must(t, err)
				_, err = operator.Exec(statement)
				testenv.Must(t, err)
				return operator
			})
		})
	}
}

func TestAPutThatWaitsForALockLeavesTheRecordFree(t *testing.T) {
	onEachSQLServer(t, func(t *testing.T, kind string, place testenv.Place, begin func(string) *sql.Tx) {
		h, done := join(t, place.URL(), time.Minute), make(chan error, 1)
		testenv.Must(t, h.swap(h.read(), 1))
		testenv.Must(t, h.put(format.CronSpace))
		operator := begin("UPDATE baton SET data = 'x' WHERE bucket = 'g:cron' AND name = 'k'")
		go func() { done <- h.put(format.CronSpace) }()
		testenv.Wait(t, "the write to wait", func() bool {
			var count int
			testenv.Must(t, operator.QueryRow(sqlServers[kind].waiting).Scan(&count))
			return count > 0
		})
		testenv.Must(t, h.swap(h.read(), 1))
		testenv.Must(t, operator.Rollback())
		// If the swap had waited for the write, that would have timed out.
		testenv.Must(t, testenv.Receive(t, "the write", done))
	})
}

// nextSwaps loads the groups 0 to count-1, and returns a swap for each.
func nextSwaps(t *testing.T, d store.Driver, count int) (swaps []store.Swap) {
	for i := range count {
		found, err := d.Load(testenv.Context(t), strconv.Itoa(i), store.Query{Lease: time.Minute})
		testenv.Must(t, err)
		if found.Data != nil {
			found.Revision.Epoch = "e"
		}
		history := format.Value{Key: "k", Data: []byte("{}")}
		swaps = append(swaps, store.Swap{Group: strconv.Itoa(i), From: found.Revision, Epoch: "e", Data: store.Bytes(`{"n":1}`), History: history})
	}
	return swaps
}

func TestALockedRecordFailsOnlyItsOwnSwap(t *testing.T) {
	onEachSQLServer(t, func(t *testing.T, _ string, place testenv.Place, begin func(string) *sql.Tx) {
		d := backendAt(t, place.URL()).Open()
		d.Swap(testenv.Context(t), nextSwaps(t, d, 4))
		operator := begin("UPDATE baton SET data = 'x' WHERE bucket = 'records' AND name = '2'")
		// The last of these makes a new record.
		swaps := nextSwaps(t, d, 5)
		for i, result := range d.Swap(testenv.Context(t), swaps) {
			if i == 2 {
				assertFails(t, "the swap of the locked record", result.Err, "keeps the group's record locked")
			} else if result.Err != nil {
				t.Errorf("the swap of group %d gave %v", i, result.Err)
			}
		}
		// Nor does the lock hold up the entries of other groups, in a table so small that a scan would be quickest.
		var values []format.Value
		for i := range 50 {
			values = append(values, format.Value{Key: strconv.Itoa(i), Data: []byte("v")})
		}
		put := func() error {
			return d.Put(testenv.Context(t), store.Folder{Group: "0", Name: "cron"}, values, func(store.Blob) error { return nil })
		}
		testenv.Must(t, put())
		for i := range values {
			values[i].Data = nil
		}
		testenv.Must(t, put())
		testenv.Must(t, operator.Rollback())
		// This needs the same record, and the same connection.
		testenv.Must(t, d.Swap(testenv.Context(t), swaps[2:3])[0].Err)
	})
}

func TestABatchThatGivesUpOnALockIsUndoneInFull(t *testing.T) {
	onEachSQLServer(t, func(t *testing.T, _ string, place testenv.Place, begin func(string) *sql.Tx) {
		d := backendAt(t, place.URL()).Open()
		testenv.Must(t, d.Swap(testenv.Context(t), nextSwaps(t, d, 1))[0].Err)
		// The history is written after the record.
		begin("UPDATE baton SET data = 'x' WHERE bucket = '0:history' AND name = 'k'")
		swaps := nextSwaps(t, d, 1)
		if err := d.Swap(testenv.Context(t), swaps)[0].Err; err == nil {
			t.Error("the swap has gone ahead without its history")
		}
		if after := nextSwaps(t, d, 1)[0].From; after.Version != swaps[0].From.Version {
			t.Errorf("the record has become %s", after.Version)
		}
	})
}
