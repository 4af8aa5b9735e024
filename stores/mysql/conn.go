package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/baton-ha/baton/internal/store/kvstore"
)

const (
	// Text columns would take keys that differ in case for one.
	createTable = `CREATE TABLE IF NOT EXISTS %s (
  bucket VARBINARY(160), name VARBINARY(160), data MEDIUMBLOB NOT NULL, written DATETIME(6) NOT NULL, PRIMARY KEY (bucket, name)) ENGINE = InnoDB`

	// Each guard sets @ok, which decides the edits.
	noGuard      = `SET @ok = 1;`
	holdRecord   = `SELECT COUNT(*) INTO @ok FROM %s WHERE bucket = ? AND name = ? AND data = ? FOR UPDATE;`
	swapRecord   = `UPDATE %s SET data = ?, written = UTC_TIMESTAMP(6) WHERE bucket = ? AND name = ? AND data = ?; SET @ok = ROW_COUNT();`
	createRecord = `INSERT INTO %s VALUES (?, ?, ?, UTC_TIMESTAMP(6)) ON DUPLICATE KEY UPDATE name = name; SET @ok = ROW_COUNT();`

	putEntry    = `REPLACE INTO %s SELECT ?, ?, ?, UTC_TIMESTAMP(6) FROM DUAL WHERE @ok = 1;`
	deleteEntry = `DELETE FROM %s WHERE bucket = ? AND name = ? AND data = COALESCE(?, data) AND @ok = 1;`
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

// each takes a missing table for an empty one.
func (c *conn) each(ctx context.Context, scan func(*sql.Rows) error, query string, args ...any) error {
	rows, err := c.server.QueryContext(ctx, query, args...)
	if numberOf(err) == noTable {
		return nil
	} else if err != nil {
		return explain(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return explain(rows.Err())
}

func (c *conn) Read(ctx context.Context, bucket string, keys []string) (entries []kvstore.Entry, err error) {
	query, args := `SELECT name, data, TIMESTAMPDIFF(MICROSECOND, written, UTC_TIMESTAMP(6)) * 1000 FROM `+c.table+` WHERE bucket = ?`, []any{bucket}
	for _, key := range keys {
		args = append(args, key)
	}
	if len(keys) > 0 {
		query += ` AND name IN (?` + strings.Repeat(", ?", len(keys)-1) + `)`
	}
	err = c.each(ctx, func(row *sql.Rows) error {
		entries = append(entries, kvstore.Entry{})
		entry := &entries[len(entries)-1]
		return row.Scan(&entry.Key, &entry.Data, (*int64)(&entry.Age))
	}, query, args...)
	return entries, err
}

func (c *conn) Keys(ctx context.Context, bucket string) (keys []string, err error) {
	err = c.each(ctx, func(row *sql.Rows) error {
		keys = append(keys, "")
		return row.Scan(&keys[len(keys)-1])
	}, `SELECT name FROM `+c.table+` WHERE bucket = ?`, bucket)
	return keys, err
}

func (c *conn) Write(ctx context.Context, write kvstore.Write) (applied bool, err error) {
	script, args := c.script(write)
	for created := false; ; {
		after, err := c.ask(ctx, script, args...)
		switch {
		case numberOf(err) == deadlock:
		case numberOf(err) == noTable && !created:
			if _, err := c.server.ExecContext(ctx, fmt.Sprintf(createTable, c.table)); err != nil {
				return false, explain(err)
			}
			created = true
		case err != nil:
			return false, explain(err)
		case after["applied"] == "1":
			// An administrator may write even to a server that has been demoted.
			err = cmp.Or(after.standby(c.address), after.unconfirmed())
			return err == nil, err
		default:
			return false, after.standby(c.address)
		}
	}
}

func (c *conn) script(write kvstore.Write) (string, []any) {
	var script strings.Builder
	var args []any
	add := func(statement string, values ...any) {
		script.WriteString(strings.Replace(statement, "%s", c.table, 1))
		args = append(args, values...)
	}
	add(`START TRANSACTION;`)
	switch g := write.Guard; {
	case g == nil:
		add(noGuard)
	case g.Is == nil:
		add(createRecord, kvstore.Records, g.Group, g.Becomes)
	case g.Becomes == nil:
		add(holdRecord, kvstore.Records, g.Group, g.Is)
	default:
		add(swapRecord, g.Becomes, kvstore.Records, g.Group, g.Is)
	}
	for _, edit := range write.Edits {
		if edit.Data == nil {
			add(deleteEntry, edit.Bucket, edit.Key, edit.Was)
		} else {
			add(putEntry, edit.Bucket, edit.Key, edit.Data)
		}
	}
	add(`COMMIT; SELECT 'applied', @ok = 1; ` + selectReadOnly)
	if write.Durable && c.logs {
		add(c.showReplication())
	}
	return script.String(), args
}
