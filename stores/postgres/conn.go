package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/baton-ha/baton/internal/store/kvstore"
)

const (
	// Two CREATE TABLE IF NOT EXISTS at once can both find none, and one then fails.
	createTable = `SELECT pg_advisory_xact_lock(hashtext('baton'));
CREATE TABLE IF NOT EXISTS %s (
  bucket text COLLATE "C", name text COLLATE "C", data bytea NOT NULL, written timestamptz NOT NULL, PRIMARY KEY (bucket, name))`

	// The guard's row decides the rest. A stricter isolation would turn lost races into errors.
	// A primary that is marked as replaced fails the write.
	writeEntries = `SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
SELECT set_config('transaction_read_only', 'on', true) FROM %[1]s WHERE bucket = @marks AND name = @replaced;
WITH guard AS (%[2]s),
edits AS (SELECT e.* FROM guard, unnest(@buckets::text[], @names::text[], @data::bytea[], @was::bytea[]) AS e (bucket, name, data, was)),
put AS (
  INSERT INTO %[1]s SELECT bucket, name, data, clock_timestamp() FROM edits WHERE data IS NOT NULL
  ON CONFLICT (bucket, name) DO UPDATE SET data = excluded.data, written = excluded.written),
gone AS (DELETE FROM %[1]s t USING edits e WHERE e.data IS NULL AND t.bucket = e.bucket AND t.name = e.name AND t.data = coalesce(e.was, t.data))
SELECT CASE WHEN @notice <> '' THEN pg_notify(@channel, @notice) END FROM guard`

	noGuard      = `SELECT`
	holdRecord   = `SELECT FROM %s WHERE bucket = @records AND name = @group AND data = @is::bytea FOR UPDATE`
	swapRecord   = `UPDATE %s SET data = @becomes::bytea, written = clock_timestamp() WHERE bucket = @records AND name = @group AND data = @is::bytea RETURNING 1`
	createRecord = `INSERT INTO %s VALUES (@records, @group, @becomes::bytea, clock_timestamp()) ON CONFLICT DO NOTHING RETURNING 1`
)

type conn struct {
	*backend
	address string
	server  *pgx.Conn
	table   string
	// timeline is zero if the server hides it.
	timeline int64
	// scratch is set if the table is an examination's own.
	scratch bool
	// warning is the server's last.
	warning string
}

func closeConn(server *pgx.Conn, lastWords string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if lastWords != "" {
		_, _ = server.Exec(ctx, lastWords)
	}
	_ = server.Close(ctx)
}

func (c *conn) Close() {
	if c.scratch {
		closeConn(c.server, "DROP TABLE IF EXISTS "+c.table)
	} else {
		closeConn(c.server, "")
	}
}

func (c *conn) channel() string { return "baton." + c.schema }

// collect takes a missing table for an empty one.
func collect[T any](ctx context.Context, c *conn, scan pgx.RowToFunc[T], query string, args ...any) ([]T, error) {
	rows, _ := c.server.Query(ctx, fmt.Sprintf(query, c.table), args...) // The rows have the error.
	found, err := pgx.CollectRows(rows, scan)
	if stateOf(err) == noTable {
		// A missing schema has the same error, but is more likely mistyped than new.
		_, err = c.server.Exec(ctx, `SELECT $1::regnamespace`, pgx.Identifier{c.schema}.Sanitize())
	}
	return found, explain(err)
}

func (c *conn) Read(ctx context.Context, bucket string, keys []string) ([]kvstore.Entry, error) {
	return collect(ctx, c, func(row pgx.CollectableRow) (entry kvstore.Entry, err error) {
		return entry, row.Scan(&entry.Key, &entry.Data, (*int64)(&entry.Age))
	}, `SELECT name, data, (extract(epoch FROM now() - written) * 1e9)::bigint FROM %s WHERE bucket = $1 AND ($2::text[] IS NULL OR name = ANY ($2::text[]))`, bucket, keys)
}

func (c *conn) Keys(ctx context.Context, bucket string) ([]string, error) {
	return collect(ctx, c, pgx.RowTo[string], `SELECT name FROM %s WHERE bucket = $1`, bucket)
}

func (c *conn) Write(ctx context.Context, write kvstore.Write) (bool, error) {
	script, args := c.script(ctx, write)
	for created := false; ; {
		c.warning = ""
		done, err := c.server.Exec(ctx, script, args)
		switch {
		case stateOf(err) == deadlock:
		case stateOf(err) == noTable && !created:
			if _, err := c.server.Exec(ctx, fmt.Sprintf(createTable, c.table)); err != nil {
				return false, explain(err)
			}
			created = true
		case stateOf(err) == readOnly:
			role, _ := c.Role(ctx) // It can only improve the message.
			return false, cmp.Or(role.Standby, err)
		case err == nil && c.warning != "":
			// A commit whose wait for the standbys is cancelled succeeds, with no more than a warning.
			return false, errors.New("the write may not have been confirmed: " + c.warning)
		default:
			return done.RowsAffected() == 1, explain(err)
		}
	}
}

func (c *conn) script(ctx context.Context, write kvstore.Write) (string, pgx.NamedArgs) {
	var buckets, names []string
	var data, was [][]byte
	for _, edit := range write.Edits {
		buckets, names, data, was = append(buckets, edit.Bucket), append(names, edit.Key), append(data, edit.Data), append(was, edit.Was)
	}
	args := pgx.NamedArgs{"buckets": buckets, "names": names, "data": data, "was": was, "channel": c.channel(), "notice": write.Notice}
	args["marks"], args["replaced"] = kvstore.ReplacedEntry(c.timeline)
	guard := noGuard
	if g := write.Guard; g != nil {
		args["records"], args["group"], args["is"], args["becomes"] = kvstore.Records, g.Group, g.Is, g.Becomes
		switch {
		case g.Is == nil:
			guard = createRecord
		case g.Becomes == nil:
			guard = holdRecord
		default:
			guard = swapRecord
		}
		guard = fmt.Sprintf(guard, c.table)
	}
	commit := "off"
	if write.Durable {
		commit = "on"
	}
	// Without a limit, each client that gives up would leave a server process waiting.
	deadline, _ := ctx.Deadline()
	settings := fmt.Sprintf("SET LOCAL synchronous_commit = %s; SET LOCAL lock_timeout = %d;", commit, max(time.Until(deadline).Milliseconds(), 1))
	// The warning of a cancelled wait must reach this client, whatever the default is.
	return settings + "SET LOCAL client_min_messages = warning;" + fmt.Sprintf(writeEntries, c.table, guard), args
}

func (c *conn) Listen(ctx context.Context, ready func(), hear func(string)) error {
	listener, err := pgx.ConnectConfig(ctx, c.configOf(c.address))
	if err != nil {
		return err
	}
	defer closeConn(listener, "")
	if _, err := listener.Exec(ctx, "LISTEN "+pgx.Identifier{c.channel()}.Sanitize()); err != nil {
		return err
	}
	for ready(); ; {
		notice, err := listener.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		hear(notice.Payload)
	}
}
