package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/store/kvstore"
)

// Text columns would take keys that differ in case for one.
const createTable = `CREATE TABLE IF NOT EXISTS %s (
  bucket VARBINARY(160), name VARBINARY(160), data MEDIUMBLOB NOT NULL, written DATETIME(6) NOT NULL, PRIMARY KEY (bucket, name)) ENGINE = InnoDB`

const (
	entryColumns = `bucket, name, data, TIMESTAMPDIFF(MICROSECOND, written, UTC_TIMESTAMP(6)) * 1000`
	keyColumns   = `bucket, name, NULL, 0`
)

type conn struct {
	address string
	pool    *sql.DB
	server  *sql.Conn
	table   string
	// logs is set if the server has a binary log, without which no replica can follow it.
	logs bool
	// seesAppliers is set if selectAppliers works.
	seesAppliers bool
	// scratch is set if the table is an examination's own.
	scratch bool
}

func (c *conn) Close() {
	if c.scratch {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_, _ = c.server.ExecContext(ctx, "DROP TABLE IF EXISTS "+c.table)
	}
	if c.server != nil {
		_ = c.server.Close()
	}
	_ = c.pool.Close()
}

// read takes a missing table for an empty one.
func (c *conn) read(ctx context.Context, columns string, where clause) (entries []kvstore.Entry, err error) {
	rows, err := c.server.QueryContext(ctx, `SELECT `+columns+` FROM `+c.table+` WHERE `+where.text, where.args...)
	if numberOf(err) == noTable {
		return nil, nil
	} else if err != nil {
		return nil, explain(err)
	}
	defer rows.Close()
	for rows.Next() {
		var entry kvstore.Entry
		if err := rows.Scan(&entry.Bucket, &entry.Name, &entry.Data, (*int64)(&entry.Age)); err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, explain(rows.Err())
}

func (c *conn) Get(ctx context.Context, keys []kvstore.Key) ([]kvstore.Entry, error) {
	return c.read(ctx, entryColumns, anyOf(keys))
}

func (c *conn) Unlocked(ctx context.Context, keys []kvstore.Key) ([]kvstore.Entry, error) {
	return c.read(ctx, keyColumns, build(`? FOR UPDATE SKIP LOCKED`, anyOf(keys)))
}

func (c *conn) List(ctx context.Context, buckets []string, withData bool) ([]kvstore.Entry, error) {
	columns := keyColumns
	if withData {
		columns = entryColumns
	}
	return c.read(ctx, columns, build(`bucket IN (?)`, list(buckets)))
}

func (c *conn) Buckets(ctx context.Context, group string, _ uint64) ([]string, uint64, error) {
	// A semicolon is the byte after a colon.
	entries, err := c.read(ctx, `DISTINCT bucket, '', NULL, 0`, build(`bucket > ? AND bucket < ?`, group+":", group+";"))
	return kvstore.BucketNames(entries, group), 0, err
}

func (c *conn) Commit(ctx context.Context, batch kvstore.Batch) ([]bool, error) {
	script := c.script(batch)
	for created := false; ; {
		after, err := c.ask(ctx, script.text, script.args...)
		switch {
		case numberOf(err) == deadlock:
		case numberOf(err) == lockTimeout && batch.ShortLockWait:
			// The next script would commit the first part of this one.
			_, err := c.server.ExecContext(ctx, `ROLLBACK; SET wait_timeout = DEFAULT`)
			return nil, cmp.Or(explain(err), kvstore.ErrLockWait)
		case numberOf(err) == noTable && !created:
			if _, err := c.server.ExecContext(ctx, fmt.Sprintf(createTable, c.table)); err != nil {
				return nil, explain(err)
			}
			created = true
		case err != nil:
			return nil, explain(err)
		default:
			applied := make([]bool, len(batch.Writes))
			for text := range strings.SplitSeq(after["passed"], ",") {
				if number, _ := strconv.Atoi(text); number > 0 {
					applied[number-1], err = true, after.unconfirmed()
				}
			}
			// An administrator may write even to a server that has been demoted.
			return applied, cmp.Or(after.standby(c.address), err)
		}
	}
}
