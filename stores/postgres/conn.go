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

	// A primary that is marked as replaced fails the write.
	checkReplaced = `SELECT set_config('transaction_read_only', 'on', true) FROM %s WHERE bucket = $1 AND name = $2`

	// Each entry has a subquery of its own, which keeps the planner from scanning a bucket that it takes for small.
	getEntries  = `SELECT e.* FROM unnest($1::text[], $2::text[]) AS k (b, n), LATERAL (` + selectEntries + ` WHERE bucket = b AND name = n LIMIT 1) e`
	getUnlocked = `SELECT e.* FROM unnest($1::text[], $2::text[]) AS k (b, n), LATERAL (` + selectKeys + ` WHERE bucket = b AND name = n FOR UPDATE SKIP LOCKED) e`
	lockEntries = `SELECT count(*) FROM unnest($1::text[], $2::text[]) AS k (b, n), LATERAL (SELECT FROM %s WHERE bucket = b AND name = n FOR UPDATE) e`

	selectEntries = `SELECT bucket, name, data, (extract(epoch FROM now() - written) * 1e9)::bigint FROM %s`
	selectKeys    = `SELECT bucket, name, NULL::bytea, 0::bigint FROM %s`
	// A semicolon is the byte after a colon.
	selectBuckets = `SELECT DISTINCT bucket, '', NULL::bytea, 0::bigint FROM %s WHERE bucket > $1::text || ':' AND bucket < $1::text || ';'`

	// This locks the records that exist, creates those that must not, and only then changes
	// anything, each in the order of names. So two batches do not deadlock. Its result is one
	// small row, because a server that is sending to a frozen client keeps its locks.
	writeEntries = `WITH writes AS (
  SELECT * FROM unnest(@groups::text[], @is::bytea[], @becomes::bytea[], @notifications::text[])
  WITH ORDINALITY AS w (name, was, data, notification, number) ORDER BY name),
created AS (
  INSERT INTO %[1]s SELECT @records, name, data, clock_timestamp() FROM writes WHERE name <> '' AND was IS NULL
  ON CONFLICT DO NOTHING RETURNING name),
passed AS (
  SELECT * FROM writes w WHERE name = '' OR EXISTS (SELECT FROM %[1]s WHERE bucket = @records AND name = w.name AND data = w.was FOR UPDATE)
  UNION ALL SELECT * FROM writes WHERE name IN (SELECT name FROM created)),
edits AS (
  SELECT * FROM unnest(@writes::int[], @buckets::text[], @names::text[], @data::bytea[], @was::bytea[]) AS e (number, bucket, name, data, was)
  WHERE number = ANY (ARRAY(SELECT number FROM passed))
  UNION ALL SELECT number, @records, name, data, NULL FROM passed WHERE was IS NOT NULL AND data IS NOT NULL),
put AS (
  INSERT INTO %[1]s AS t SELECT bucket, name, data, clock_timestamp() FROM edits WHERE data IS NOT NULL
  ON CONFLICT (bucket, name) DO UPDATE SET data = excluded.data,
  written = CASE WHEN t.bucket = @records AND NOT @swaps::bool THEN t.written ELSE excluded.written END),
gone AS (DELETE FROM %[1]s t USING edits e WHERE e.data IS NULL AND t.bucket = e.bucket AND t.name = e.name AND t.data = coalesce(e.was, t.data))
SELECT array_agg(number), count(CASE WHEN notification <> '' THEN pg_notify(@channel, notification) END) FROM passed`
)

type conn struct {
	host
	server *pgx.Conn
	table  string
	// timeline is zero if the server hides it.
	timeline int64
	// scratch is set if the table is an examination's own.
	scratch bool
	// warning is the server's last.
	warning string
}

func (c *conn) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if c.scratch {
		_, _ = c.server.Exec(ctx, "DROP TABLE IF EXISTS "+c.table)
	}
	_ = c.server.Close(ctx)
}

func (c *conn) channel() string { return "baton." + c.schema }

// read takes a missing table for an empty one.
func (c *conn) read(ctx context.Context, query string, args ...any) ([]kvstore.Entry, error) {
	rows, _ := c.server.Query(ctx, fmt.Sprintf(query, c.table), args...) // The rows have the error.
	found, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (entry kvstore.Entry, err error) {
		return entry, row.Scan(&entry.Bucket, &entry.Name, &entry.Data, (*int64)(&entry.Age))
	})
	if stateOf(err) == noTable {
		// A missing schema has the same error, but is more likely mistyped than new.
		_, err = c.server.Exec(ctx, `SELECT $1::regnamespace`, pgx.Identifier{c.schema}.Sanitize())
	}
	return found, explain(err)
}

func (c *conn) readKeys(ctx context.Context, query string, keys []kvstore.Key) ([]kvstore.Entry, error) {
	var buckets, names []string
	for _, key := range keys {
		buckets, names = append(buckets, key.Bucket), append(names, key.Name)
	}
	return c.read(ctx, query, buckets, names)
}

func (c *conn) Get(ctx context.Context, keys []kvstore.Key) ([]kvstore.Entry, error) {
	return c.readKeys(ctx, getEntries, keys)
}

func (c *conn) Unlocked(ctx context.Context, keys []kvstore.Key) ([]kvstore.Entry, error) {
	return c.readKeys(ctx, getUnlocked, keys)
}

func (c *conn) List(ctx context.Context, buckets []string, withData bool) ([]kvstore.Entry, error) {
	query := selectKeys
	if withData {
		query = selectEntries
	}
	return c.read(ctx, query+` WHERE bucket = ANY ($1::text[])`, buckets)
}

func (c *conn) Buckets(ctx context.Context, group string, _ uint64) ([]string, uint64, error) {
	entries, err := c.read(ctx, selectBuckets, group)
	return kvstore.BucketNames(entries, group), 0, err
}

func (c *conn) Commit(ctx context.Context, batch kvstore.Batch) ([]bool, error) {
	for created := false; ; {
		var passed []int
		c.warning = ""
		err := c.server.SendBatch(ctx, c.script(ctx, batch, &passed)).Close()
		switch {
		case stateOf(err) == deadlock:
		case stateOf(err) == lockTimeout && batch.ShortLockWait:
			return nil, kvstore.ErrLockWait
		case stateOf(err) == noTable && !created:
			if _, err := c.server.Exec(ctx, fmt.Sprintf(createTable, c.table)); err != nil {
				return nil, explain(err)
			}
			created = true
		case stateOf(err) == readOnly:
			server, _ := c.Probe(ctx) // It can only improve the message.
			return nil, cmp.Or(server.Standby, err)
		case err != nil:
			return nil, explain(err)
		case c.warning != "":
			// A commit whose wait for the standbys is cancelled succeeds, with no more than a warning.
			return nil, errors.New("the write may not have been confirmed: " + c.warning)
		default:
			applied := make([]bool, len(batch.Writes))
			for _, number := range passed {
				applied[number-1] = true
			}
			return applied, nil
		}
	}
}

// script returns one transaction, which sets passed to the numbers of the writes that it has applied.
func (c *conn) script(ctx context.Context, batch kvstore.Batch, passed *[]int) *pgx.Batch {
	var groups, notifications, buckets, names []string
	var is, becomes, data, was [][]byte
	var numbers []int
	for _, w := range batch.Writes {
		groups, is, becomes, notifications = append(groups, w.Group), append(is, w.Is), append(becomes, w.Becomes), append(notifications, w.Notification)
	}
	for _, e := range batch.Edits() {
		numbers, buckets, names = append(numbers, e.Write), append(buckets, e.Bucket), append(names, e.Name)
		data, was = append(data, e.Data), append(was, e.Was)
	}
	script := new(pgx.Batch)
	// A stricter isolation would turn lost races into errors.
	script.Queue("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
	script.Queue(fmt.Sprintf("SET LOCAL synchronous_commit = %t", batch.Durable))
	// Without a limit, each client that gives up would leave a server process waiting.
	deadline, _ := ctx.Deadline()
	wait := time.Until(deadline)
	if batch.ShortLockWait {
		wait /= 4
	}
	script.Queue(fmt.Sprintf("SET LOCAL lock_timeout = %d", max(wait.Milliseconds(), 1)))
	// The warning of a cancelled wait must reach this client, whatever the default is.
	script.Queue("SET LOCAL client_min_messages = warning")
	replaced := kvstore.ReplacedEntry(c.timeline)
	script.Queue(fmt.Sprintf(checkReplaced, c.table), replaced.Bucket, replaced.Name)
	if batch.LocksEntriesFirst() {
		script.Queue(fmt.Sprintf(lockEntries, c.table), buckets, names)
	}
	script.Queue(fmt.Sprintf(writeEntries, c.table), pgx.NamedArgs{
		"records": kvstore.Records, "channel": c.channel(), "swaps": batch.Swaps,
		"groups": groups, "is": is, "becomes": becomes, "notifications": notifications,
		"writes": numbers, "buckets": buckets, "names": names, "data": data, "was": was,
	}).QueryRow(func(row pgx.Row) error { return row.Scan(passed, nil) })
	return script
}

func (c *conn) Listen(ctx context.Context, ready func(), notify func(string)) error {
	server, err := pgx.ConnectConfig(ctx, c.config)
	if err != nil {
		return err
	}
	listener := &conn{server: server}
	defer listener.Close()
	if _, err := server.Exec(ctx, "LISTEN "+pgx.Identifier{c.channel()}.Sanitize()); err != nil {
		return err
	}
	for ready(); ; {
		notification, err := server.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		notify(notification.Payload)
	}
}
